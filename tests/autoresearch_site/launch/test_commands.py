"""`init` and `check`, as a newcomer meets them."""

import os
import pty
import re
import select
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from sessions.models import Session
from tests.processes import COMMAND, cli, cli_json
from tests.projects import go_on, launch, make_project
from tests.sessions.engine.evaluation.tools.samples import sample
from tests.sessions.engine.onboarding.discovery.folders import CACHE, KARPATHY, no_models, write

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("db")]


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return no_models(monkeypatch, tmp_path / "home")


def written(project):
    return tomllib.loads((project / "autoresearch.toml").read_text())


def test_a_project_in_karpathys_shape_runs_after_init_alone(tmp_path, home):
    project = write(tmp_path / "tiny", KARPATHY)
    write(home, {".cache/tiny/data/shard_0.txt": "0.1", ".cache/huggingface/token": "secret"})
    subprocess.run(
        ["uv", "venv", "--quiet", "--offline", "--python", sys.executable], cwd=project, check=True
    )
    cli("init", cwd=project)
    spec = written(project)
    assert (spec["target"], spec["metric"], spec["direction"]) == (["train.py"], "val_bpb", "minimize")
    assert spec["evaluator"] == {
        "command": "uv run train.py",
        "isolation": "replay",
        "readable": ["~/.cache/tiny"],
    }
    assert list(spec["modifier"]["space"]) == ["MATRIX_LR"]

    file = project / "autoresearch.toml"
    file.write_text(file.read_text().replace("# max_iterations = 100", "max_iterations = 5"))
    session = go_on(launch(project))
    assert (session.status, session.baseline_score) == ("completed", 1.06)
    assert session.best_score < 1.06
    assert not (home / ".cache/tiny-kernels").exists()


def test_the_walk_through_works_as_written(tmp_path):
    page = (Path(__file__).parents[3] / "docs/first-session.md").read_text()
    script = f'autoresearch() {{ {" ".join(COMMAND)} "$@"; }}\n' + "".join(
        re.findall("```sh\n(.*?)```", page, re.S)
    )
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(shown in done.stdout for shown in re.findall("```text\n(.*?)```", page, re.S))


def test_init_replaces_a_spec_only_when_forced_and_keeps_it_if_the_try_fails(tmp_path):
    project = write(tmp_path / "cache", CACHE | {"autoresearch.toml": "# mine\n"})
    assert "--force" in cli("init", project, status=2).stderr
    failed = cli(
        "init", project, "--force", "--command", "echo oops; exit 3", "--target=cache.toml", status=1
    )
    assert "oops" in failed.stderr
    assert (project / "autoresearch.toml").read_text() == "# mine\n"
    found = cli_json(
        "init", project, "--force", "--metric=requests", "--direction=maximize", "--param=port=1..9"
    )
    assert (found["spec"]["metric"], found["metrics"]["p95_ms"]) == ("requests", 100)
    assert written(project)["modifier"]["space"] == {"port": {"low": 1, "high": 9}}


def test_init_does_not_guess_a_direction_that_nothing_suggests(tmp_path):
    project = write(tmp_path / "cache", CACHE)
    assert "--direction" in cli("init", project, "--metric=requests", status=2).stderr
    assert not (project / "autoresearch.toml").exists()


def test_init_runs_nothing_where_there_is_no_sandbox(tmp_path):
    project = write(tmp_path / "cache", CACHE | {"bench.sh": f"touch {tmp_path}/ran"})
    done = cli("init", project, "--metric=p95_ms", env={"AUTORESEARCH_SANDBOX": "none"})
    assert "not tried" in done.stderr
    assert written(project)["direction"] == "minimize"
    assert not (tmp_path / "ran").exists()


def test_on_a_terminal_init_asks_and_asks_again_after_a_slip(tmp_path):
    project = write(tmp_path / "cache", CACHE)
    dialogue = [
        ("Which command", "sh missing.sh"),
        ("Which files", "cahce.toml"),
        ("The nearest is cache.toml", "cache.toml"),
        ("Isolation", ""),
        ("Does production really read cache.toml", "y"),
        ("Strategy", ""),
        ("Which to tune", ""),
        ("ttl [15 to 240]", "9 to 1"),
        ("is above high", "10 to 90"),
        ("this time", "sh bench.sh"),
        ("Which is the score", "2"),
        ("lower or higher better? [lower]", ""),
        ("Wrote", ""),
    ]
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*COMMAND, "init"], cwd=project, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    try:
        for awaited, answer in dialogue:
            seen = b""
            while awaited.encode() not in seen:
                assert select.select([ours], [], [], 60)[0], f"{awaited!r} is not in {seen!r}"
                seen += os.read(ours, 4096)
            os.write(ours, f"{answer}\n".encode())
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
    spec = written(project)
    assert (spec["metric"], spec["direction"], spec["evaluator"]["command"]) == (
        "peak_mb",
        "minimize",
        "sh bench.sh",
    )
    assert spec["modifier"]["space"] == {"ttl": {"low": 10, "high": 90, "log": True}}


def test_check_says_how_to_start_the_spec_that_it_was_given(tmp_path):
    project = make_project(tmp_path / "toy", modifier={"strategy": "external"})
    assert f"Start it with `autoresearch start {project}`" in cli("check", project).stdout


def test_check_exits_1_for_no_and_2_for_bad_input_and_starts_no_session(tmp_path):
    project = make_project(tmp_path / "toy", approval_threshold=0.5, quorum={"approvals": 2})
    found = cli_json("check", project, status=1)
    assert [answer["topic"] for answer in found["answers"] if answer["grade"] == "no"] == ["approvers"]
    assert (found["fits"], found["baseline"]) == (False, 1)
    assert "no spec" in cli("check", tmp_path, status=2).stderr
    assert not Session.objects.exists()


def test_init_takes_a_local_model(tmp_path):
    project, url = write(tmp_path / "cache", CACHE), "http://127.0.0.1:8080/v1"
    cli("init", "--model", "local", "--base-url", url, cwd=project)
    assert written(project)["modifier"] == {
        "strategy": "llm",
        "model": "local",
        "base_url": url,
        "context": ["bench.sh"],
    }


LIBRARY = {
    "pyproject.toml": "",
    "lib/words.py": "def count(text):\n    start = 1\n    return len(text.split(' ')[start - 1 :])\n",
    "lib/test_words.py": "from lib.words import count\n\ndef test_two():\n    assert count('a b') == 2\n",
    "score.py": """
        import sys
        from lib.words import count
        print("accuracy:", count(open(sys.argv[1]).read()) / 10)
    """,
    "cases/train.txt": "a b c",
    "cases/holdout.txt": "d e",
}
SCORED = ["--command", "python3 score.py cases/train.txt", "--target", "lib"]


def test_init_does_not_list_a_scorer_under_context_where_that_would_show_its_answers(tmp_path):
    scorer = "import lib.words\nEXPECTED = [3, 5, 8]\nprint('accuracy:', 0.5)\n"
    project = write(tmp_path / "library", {"lib/words.py": "start = 1\n", "score.py": scorer})
    model = ["--model", "local", "--base-url", "http://127.0.0.1:8080/v1"]
    cli("init", "--command", "python3 score.py", "--target", "lib", *model, cwd=project)
    assert "context" not in written(project)["modifier"]


def test_init_gives_a_library_its_scorer_tests_and_holdout_and_keeps_the_tests_out_of_the_target(tmp_path):
    project = write(tmp_path / "library", LIBRARY)
    done = cli("init", *SCORED, cwd=project, env={"OPENAI_API_KEY": "a key that is never sent"})
    spec = written(project)
    assert (spec["target"], spec["modifier"]["context"]) == (["lib/words.py"], ["score.py"])
    assert spec["evaluator"]["checks"] == "python3 -m pytest -q"
    assert spec["evaluator"]["holdout"] == "python3 score.py cases/holdout.txt"
    assert done.stderr.count("lib/test_words.py") == 1


def test_tests_that_fail_and_a_holdout_with_no_score_are_named_but_not_written(tmp_path):
    broken = {"lib/test_words.py": "def test_it():\n    assert 0\n", "holdout.sh": "echo fine\n"}
    project = write(tmp_path / "library", LIBRARY | broken)
    found = cli_json("init", project, *SCORED, "--strategy=external")
    assert written(project)["evaluator"].keys() == {"command", "isolation"}
    assert "it fails" in found["left_out"]["evaluator.checks"]
    assert "did not report 'accuracy'" in found["left_out"]["evaluator.holdout"]


PROGRAM = {
    "count.c": "int main(void) { return 0; }\n",
    "Makefile": "count: count.c\ncheck:\n\t./count\n",
}


def test_init_builds_a_program_before_it_is_timed_and_takes_any_key_of_the_spec(tmp_path):
    project = write(tmp_path / "count", PROGRAM)
    flags = ["--command=./count", "--target=count.c", "--metric=cpu_seconds", "--strategy=external"]
    cli("init", project, *flags, "--set", "budget=2h", "--set", "evaluator.memory_mb=900")
    spec = written(project)
    assert (spec["metric"], spec["direction"], spec["budget"]) == ("cpu_seconds", "minimize", "2h")
    assert [spec["evaluator"][key] for key in ("setup", "checks", "memory_mb")] == ["make", "make check", 900]


def test_init_tries_the_command_with_what_compute_asks_for(tmp_path):
    project = write(tmp_path / "cache", CACHE | {"bench.sh": "cat cache.toml made.txt"})
    found = cli_json("init", project, "--prepare", "echo loss: 7 > made.txt")
    assert (found["metrics"]["loss"], [*written(project)["compute"]]) == (7, ["prepare"])


TOOL = "echo 'BenchmarkParse-8   1000000   1052 ns/op'"


@pytest.mark.parametrize(
    ("files", "flags", "advice"),
    [
        (LIBRARY, SCORED, "Give --model, --agent, --param"),
        (LIBRARY, [*SCORED, "--strategy=bayesian"], "Give --param"),
        (CACHE | {"bench.sh": "cat cache.toml >/dev/null; echo loss: 1; echo f1: 2"}, [], "one of: f1, loss"),
        (CACHE, ["--set=evaluator.command=3"], "lists its flags"),
        (CACHE, ["--set=budgte=2h"], "budget"),
        (CACHE | {"bench.sh": "echo loss: 1"}, [], "never opened cache.toml"),
        (CACHE | {"bench.sh": TOOL}, ["--target=cache.toml", "--direction=maximize"], "Lower is better"),
    ],
)
def test_init_stops_and_names_the_flag_where_it_cannot_know(tmp_path, files, flags, advice):
    project = write(tmp_path / "project", files)
    assert advice in cli("init", project, "--yes", *flags, status=2).stderr
    assert not (project / "autoresearch.toml").exists()


def test_what_a_run_lacks_is_named_as_a_flag_of_init(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "1")
    files = {"promptfooconfig.yaml": "{prompts: [a.txt], providers: ['openai:gpt-5.4']}", "a.txt": "Hello"}
    files["said"] = sample("promptfoo.txt")
    project, flags = write(tmp_path / "suite", files), ("init", "--strategy", "external")
    assert "Give --network" in cli(*flags, cwd=project, status=2).stderr
    failed = cli(*flags, "--command", "echo MODEL_KEY is unset; cat said; exit 100", cwd=project, status=1)
    assert "give --env MODEL_KEY" in failed.stderr
    assert "put PROMPTFOO_FAILED_TEST_EXIT_CODE=0" in failed.stderr
    assert "then `autoresearch start`" in cli(*flags, "--network", "--no-run", cwd=project).stdout


@pytest.mark.parametrize(
    ("flags", "goal"),
    [
        (["--set", 'objectives={a="minimize",b="maximize"}'], "minimize a, maximize b"),
        (["--set", "score=a + b", "--direction", "minimize"], "minimize a + b"),
        (["--set", "evaluator.pattern=b: (.+)", "--direction", "maximize"], "maximize what matches b: (.+)"),
    ],
)
def test_init_takes_and_reports_any_kind_of_goal(tmp_path, flags, goal):
    project = write(tmp_path / "two", {"scores.txt": "a: 1\nb: 2\n"})
    given = ("--command", "cat scores.txt", "--target", "scores.txt", "--strategy", "external")
    assert f"goal       {goal}\n" in cli("init", *given, *flags, cwd=project).stdout

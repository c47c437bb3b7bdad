import pytest

from sessions.engine.ledgers.words import direction_named
from sessions.engine.onboarding.discovery import Draft, complete, suggest, target_of
from sessions.engine.onboarding.discovery.goals import by_promise
from tests.sessions.engine.onboarding.discovery.folders import CACHE, KARPATHY, discover, write

STOPS = "\nplateau_rounds: 12\ntarget_score: 2.5\nwallclock_cap: 6h\n"


def test_a_plain_folder_gives_its_command_target_score_and_a_sweep(tmp_path):
    draft, tryout = discover(tmp_path, CACHE)
    spec = draft.spec()
    assert (spec.evaluator.command, spec.target, spec.goals) == (
        "bash bench.sh",
        ["cache.toml"],
        {"p95_ms": "minimize"},
    )
    assert list(tryout.metrics) == ["p95_ms", "peak_mb", "requests", "wall_seconds"]
    assert (spec.modifier[0].strategy, list(spec.modifier[0].space)) == ("bayesian", ["ttl"])


@pytest.mark.parametrize("folder", ["", ".memory/autoloop/copy/"])
@pytest.mark.parametrize(
    "instructions",
    [
        "## Asset path(s)\n- `page.txt` — copy\n- do not touch `rules.txt`\n## Metric\n- direction: min\n",
        "\ufeff- **Asset**: page.txt\r\n- **Direction**: lower is better\r\n",
        "---\nassets:\n  - ./page.txt\ndirection: minimize\n---\nSee rules.txt.\n",
    ],
)
def test_instructions_with_a_scoring_script_run_unchanged(tmp_path, folder, instructions):
    files = {
        f"{folder}INSTRUCTIONS.md": instructions + STOPS,
        f"{folder}SCORING.sh": "#!/bin/sh\necho 'errors: 0'\nwc -w < page.txt\n",
        "page.txt": "one two three\n",
        "rules.txt": "short\n",
    }
    draft, tryout = discover(tmp_path, files)
    spec = draft.filled({"modifier.strategy": "external"}).spec()
    assert (spec.target, spec.metric, spec.direction, tryout.last_number) == (
        ["page.txt"],
        None,
        "minimize",
        3,
    )
    assert (spec.plateau_rounds, spec.target_score, spec.budget) == (12, 2.5, 6 * 3600)
    assert spec.instructions == f"{folder}INSTRUCTIONS.md"


@pytest.mark.parametrize(
    ("prompt", "measure", "checks"),
    [
        (".auto/prompt.md", ".auto/measure.sh", ".auto/checks.sh"),
        ("autoresearch.md", "autoresearch.sh", "autoresearch.checks.sh"),
        ("auto/autoresearch.md", "auto/autoresearch.sh", "auto/autoresearch.checks.sh"),
    ],
)
def test_a_measure_script_brings_its_scope_metric_and_checks_but_is_never_a_target(
    tmp_path, prompt, measure, checks
):
    files = {
        ".gitignore": ".auto\n",
        prompt: f"""
            ## Metrics
            - **Primary**: `widgets` (count, higher is better)
            - **Secondary**: loss (lower is better)
            ## Files in Scope
            - `src/**/*.js` — calls `lib.js`
            - `{measure}`
            - `perf/bench_quick.js`
            ## Off Limits
            - `lib.js`
        """,
        measure: "#!/usr/bin/env bash\n[[ -f src/a/b.js ]] && echo METRIC widgets=4 && echo METRIC loss=1\n",
        checks: "true\n",
        "src/a/b.js": "work();\nrest();\n",
        "lib.js": "",
        "perf/bench_quick.js": "",
    }
    spec = discover(tmp_path, files)[0].filled({"modifier.strategy": "external"}).spec()
    assert (spec.target, spec.goals) == (["src/**/*.js"], {"widgets": "maximize"})
    assert spec.evaluator.checks == f"bash {checks}"


def test_an_evolve_project_is_tuned_only_inside_its_marks_and_its_key_is_hidden(tmp_path):
    files = {
        "initial_program.py": "FIXED = 3\n# EVOLVE-BLOCK-START\nSTEP = 0.5\n# EVOLVE-BLOCK-END\n",
        "evaluator.py": """
            import runpy
            def evaluate(path):
                return {"loss": 1.0, "combined_score": runpy.run_path(path)["STEP"]}
        """,
        "config.yaml": "max_iterations: 40\nllm:\n  api_key: x\nprompt:\n  system_message: Be quick.\n",
    }
    draft, tryout = discover(tmp_path, files)
    spec = draft.spec()
    assert (spec.evaluator.function, tryout.metrics["combined_score"]) == ("evaluator.py:evaluate", 0.5)
    assert (spec.goals, list(spec.modifier[0].space)) == ({"combined_score": "maximize"}, ["STEP"])
    assert (spec.instructions, spec.max_iterations, spec.evaluator.hidden) == (
        "Be quick.",
        40,
        ["config.yaml"],
    )


def test_a_model_is_chosen_for_code_where_there_is_a_key_and_a_sweep_for_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a key that is never sent")

    def stage(name, files):
        found = suggest(write(tmp_path / name, files), Draft())
        target = target_of(found.draft, tmp_path / name)
        return complete(found.draft, tmp_path / name, target, None, found.layout).get("modifier")

    assert stage("code", KARPATHY) == {
        "strategy": "llm",
        "model": "openai:gpt-5.4",
        "context": ["prepare.py"],
    }
    assert stage("settings", CACHE)["strategy"] == "bayesian"


def test_paths_that_may_hold_credentials_are_never_written(tmp_path, home):
    kept = [".ssh/id_rsa", ".aws/config", ".config/gh/hosts.yml", ".cache/hub/token", "Documents/tax.csv"]
    write(home, dict.fromkeys([*kept, "work/server.pem", "data/a.csv"], "x"))
    (home / "innocent").symlink_to(home / ".aws")
    named = [
        ".ssh",
        ".aws/config",
        ".config/gh",
        ".cache/hub",
        "Documents",
        "work",
        "innocent",
        ".cache",
        "data",
    ]
    script = "".join(f'ls "$HOME/{path}"\n' for path in named) + "ls ~/data/../.aws\n"
    found = suggest(write(tmp_path / "project", {"bench.sh": script, "a.toml": "x = 1"}), Draft())
    assert found.draft.get("evaluator.readable") == ["~/data"]
    assert {"~/.ssh", "~/.cache/hub", "~/innocent", "~/work"} <= set(found.withheld)
    given = Draft().changed({"evaluator.readable": ["~/work"]})
    assert "~/work" not in suggest(tmp_path / "project", given).withheld


@pytest.mark.parametrize(("place", "granted"), [("corpus", ["~/corpus"]), (".aws", None)])
def test_a_path_that_only_the_run_reveals_is_added_if_it_is_harmless(tmp_path, home, place, granted):
    write(home, {f"{place}/n": "score: 7"})
    draft, tryout = discover(tmp_path, {"a.toml": "x = 1", "bench.sh": f"base=$HOME\ncat $base/{place}/n\n"})
    assert draft.get("evaluator.readable") == granted
    assert tryout.metrics.get("score") == (7 if granted else None)


def test_a_compile_cache_in_the_home_folder_is_not_shared_with_runs(tmp_path, home):
    write(home, {".cache/kernels/a": "mine"})
    script = "mkdir -p ~/.cache/kernels && echo theirs > ~/.cache/kernels/a && echo score: 1"
    draft, tryout = discover(tmp_path, {"a.toml": "x = 1", "bench.sh": script})
    assert (home / ".cache/kernels/a").read_text() == "mine"
    assert (tryout.error, draft.get("evaluator.writable")) == ("", None)


def test_a_folder_that_the_run_fails_to_write_is_left_for_a_person_to_grant(tmp_path, home):
    write(home, {".cache/data/a": "mine"})
    script = "echo theirs > ~/.cache/data/a && ls ~/.cache/data && echo score: 1"
    draft, tryout = discover(tmp_path, {"a.toml": "x = 1", "bench.sh": script})
    assert ((home / ".cache/data/a").read_text(), draft.get("evaluator.writable")) == ("mine", None)
    assert 'add writable = ["~/.cache/data"] under [evaluator]. Any candidate could' in tryout.error


def test_a_command_that_compiles_can_be_tried(tmp_path):
    script = 'mkdir -p "$GOCACHE" && touch "$GOCACHE/a" && echo score: 1'
    draft, tryout = discover(tmp_path, {"a.toml": "x = 1", "bench.sh": script})
    assert (tryout.error, draft.get("evaluator.setup")) == ("", None)

    draft = draft.changed({"direction": "minimize"})
    timed = draft.changed({"metric": "cpu_seconds"})
    assert "Build with --setup" in tryout.fault(timed)
    assert tryout.fault(draft) == tryout.fault(timed.changed({"evaluator.setup": "true"})) == ""


def test_a_try_changes_nothing_in_the_project(tmp_path):
    discover(tmp_path, {"a.toml": "x = 1", "bench.sh": "echo junk > a.toml; touch new; echo score: 1"})
    assert {path.name for path in (tmp_path / "project").iterdir()} == {"a.toml", "bench.sh"}
    assert (tmp_path / "project/a.toml").read_text() == "x = 1"


@pytest.mark.parametrize(
    ("name", "direction"),
    [
        ("val_bpb", "minimize"),
        ("errorRate", "minimize"),
        ("hit_rate", "maximize"),
        ("bytes_per_second", "maximize"),
        ("loss_score", "minimize"),
        ("widgets", None),
    ],
)
def test_a_name_suggests_a_direction_or_none(name, direction):
    assert direction_named(name) == direction


def test_a_score_on_unseen_data_is_likelier_than_a_training_loss_or_a_resource():
    assert by_promise(["val_acc", "loss", "seconds", "step"])[:2] == ["val_acc", "loss"]


@pytest.mark.parametrize(("output", "metric"), [("loss: 2\\n0.9", None), ("loss: 2\\nDone in 3 s", "loss")])
def test_a_number_alone_on_the_last_line_is_the_score_but_one_in_a_sentence_is_not(tmp_path, output, metric):
    draft, _ = discover(tmp_path, {"a.toml": "x = 1", "bench.sh": f"printf '{output}'"})
    assert draft.get("metric") == metric


@pytest.mark.parametrize(
    ("printed", "metric", "direction"),
    [
        ("SVC(gamma=0.001)\n  f1-score   support\n    accuracy        0.97    899\n", "accuracy", "maximize"),
        ("step 9 val_loss 1.5 lr=0.1\n", "val_loss", "minimize"),
        ("singularize: 12.8 usec per word\n", "singularize", "minimize"),
        ("sorted 8000 versions in 33.5ms\n", None, "minimize"),
        ("height: 3 m\n", "height", None),
    ],
)
def test_the_goal_is_found_in_output_that_was_written_for_people(tmp_path, printed, metric, direction):
    given = {"evaluator.command": "cat said.txt", "target": ["said.txt"]}
    draft, _ = discover(tmp_path, {"said.txt": printed}, **given)
    assert (draft.get("metric"), draft.get("direction")) == (metric, direction)


def test_a_source_packages_metadata_is_not_offered_as_the_target(tmp_path):
    paths = ("bench.py", "PKG-INFO", "MANIFEST.in", "a.egg-info/SOURCES.txt", "a/py.typed", "a/__init__.py")
    assert suggest(write(tmp_path / "a", dict.fromkeys(paths, "")), Draft()).files == ["a/__init__.py"]


def test_a_go_module_needs_no_writable_folder_and_its_benchmarks_are_no_part_of_the_target(tmp_path):
    project = write(tmp_path / "a", dict.fromkeys(["go.mod", "a.go", "a_test.go"], ""))
    draft = suggest(project, Draft().filled({"target": ["*.go"]})).draft
    assert draft.get("target") == ["a.go"]
    assert not draft.get("evaluator.writable")

"""What every back end does with a job."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from sessions.engine.checkout import Edits, survey
from sessions.engine.errors import Refused
from sessions.engine.sandbox import RunRequest
from sessions.engine.spec import Stage
from tests.sessions.engine.checkout.projects import contents, write


def test_a_run_sees_the_candidate_and_reports_its_output_and_status(bench):
    bench.start()
    seen = []
    outcome = bench.run(
        "cat target.txt; echo $N >&2", {"target.txt": b"2"}, variables={"N": "it's $(x)"}, watch=seen.append
    )
    assert (outcome.stdout, outcome.stderr, outcome.error) == (b"2", b"it's $(x)\n", "")
    assert b"2" in seen
    assert bench.run("cat; exit 3").error == "The command exited with status 3."
    assert "SIGSEGV" in bench.run("kill -SEGV $$").error
    assert "status 2" in bench.run("echo 'unclosed").error


def test_every_run_starts_clean_and_the_project_is_untouched(bench):
    bench.start({"lib/a": "a", "lib/deep/b": "b", "c": "c", "d": "d"}, "*.txt")
    before = contents(bench.project)
    survey = 'find . "$TMPDIR/left" -type f -perm -400 2>/dev/null | sort; cat c d lib/a lib/deep/b'
    clean = bench.prints(survey)
    for damage in [
        "echo x > helper.py; echo x > $TMPDIR/left; mkdir -p new/in; chmod 0 new",
        "cp -p c saved; printf z > c; touch -r saved c; rm saved",
        "ln d link && printf z > link; rm -f link",
        'ln d "$TMPDIR/link" && printf z > "$TMPDIR/link"' * (bench.sandbox.protection != "none"),
        "rm -r lib; echo x > lib; rm target.txt; chmod 0 c",
        f"rm -r lib; ln -s '{bench.state}' lib; chmod 500 .",
        'rm -rf ./* "$PWD"',
    ]:
        bench.run(damage, {"target.txt": b"1", "extra.txt": b"2"})
        assert bench.prints(survey) == clean, damage
    assert contents(bench.project) == before
    assert (bench.state / "db.sqlite3").exists()


def test_the_target_can_gain_and_lose_files_and_keeps_its_modes(bench):
    write(bench.project, {"src/run.sh": "#!/bin/sh\nfind src -type f | sort", "src/old": ""})
    (bench.project / "src/run.sh").chmod(0o755)
    files = {"src/run.sh": bench.start(None, "src").snapshot.target["src/run.sh"], "src/new/one": b""}
    assert bench.prints("src/run.sh", files).split() == ["src/new/one", "src/run.sh"]
    assert bench.prints("src/run.sh; ls src").split() == ["src/old", "src/run.sh", "old", "run.sh"]


def test_a_candidate_cannot_stand_in_for_a_frozen_file_or_leave_the_project(bench, tmp_path):
    (bench.project / "link").symlink_to(tmp_path)
    bench.start(
        {"answers.txt": "", ".env": ""}, ["target.txt", "*.txt", "**/*.cfg", "*env"], hidden=["answers.txt"]
    )
    for path in ["answers.txt", ".env", "link/a.cfg", "../a.cfg", f"{tmp_path}/a.cfg", "target.txt/a.cfg"]:
        assert "would replace another file" in bench.run("true", {"target.txt": b"", path: b""}).error
    assert not (tmp_path / "a.cfg").exists()
    assert bench.prints("cat target.txt") == "original"


def test_setup_runs_first_in_the_same_copy_and_its_output_is_not_the_commands(bench):
    bench.start()
    outcome = bench.run("cat built", setup="echo score: 9; cp target.txt built")
    assert (outcome.stdout, outcome.log) == (b"original", "score: 9\noriginal")
    failed = bench.run("echo ran", setup="exit 4")
    assert (failed.exit_code, failed.error, failed.log) == (4, "The setup exited with status 4.", "")


def test_only_files_that_this_run_wrote_come_back(bench):
    bench.start({"out/metrics.json": "old", "out/old.png": "old"})
    wanted = {"collect": ["out/metrics.json", "**/*.png"]}
    outcome = bench.run("printf old > out/metrics.json; mkdir out/a; echo > out/a/b.png; echo > c", **wanted)
    assert outcome.collected == {"out/metrics.json": b"old", "out/a/b.png": b"\n"}
    assert bench.run("true", **wanted).collected == {}
    huge = bench.run("echo > out/metrics.json; dd if=/dev/null of=a.png bs=1024 seek=40000", **wanted)
    assert (list(huge.collected), huge.error) == (["out/metrics.json"], "")
    assert "a.png" in huge.log


def test_a_result_that_is_a_link_or_a_pipe_is_refused(bench):
    bench.start()
    for command in [
        f"ln -s '{bench.state}' out",
        "mkdir out; ln -s ../target.txt out/db.sqlite3",
        "mkdir out; mkfifo out/db.sqlite3",
    ]:
        outcome = bench.run(command, collect=["out/db.sqlite3"])
        assert "symlink or special file" in outcome.error
        assert outcome.collected == {}


def test_large_ignored_folders_can_be_read_and_built_in_and_stay_as_they_were(bench, monkeypatch):
    monkeypatch.setattr(survey, "LARGE_FOLDER_ENTRIES", 1)
    files = {f"{folder}/{name}": name for folder in ("data", "build", "logs") for name in "ab"}
    bench.start(files | {".gitignore": "data\nbuild\nlogs"}, results="logs/a")
    before = contents(bench.project)
    for _ in range(2):
        outcome = bench.run("cat data/a build/b; echo new > build/b; echo new > logs/a", collect=["logs/a"])
        assert (outcome.stdout, outcome.collected) == (b"ab", {"logs/a": b"new\n"})
    assert contents(bench.project) == before


def test_a_modifiers_edits_are_reported_less_its_by_products(bench):
    bench.start(
        {"src/a.py": "a", "src/b.py": "b", "bench.py": "x", ".gitignore": "*.log"},
        "src/*.py",
        results="score.json",
    )
    litter = "mkdir .git .claude empty; touch a.pyc .git/HEAD .claude/x run.log score.json bench.py"
    litter += "; sed -i.bak s/x/x/ src/a.py"
    edits = bench.run(f"echo 2 > src/a.py; mv src/b.py src/c.py; {litter}", modifier=True).edits
    assert (edits.files, edits.trespass) == ({"src/a.py": b"2\n", "src/c.py": b"b"}, "")
    assert bench.run("true", modifier=True).edits.files == bench.snapshot.target


def test_a_modifier_that_reaches_outside_the_target_is_named(bench):
    bench.start({"bench.py": "x", "tests/deep/a.py": "", "answers.json": ""}, hidden=["answers.json"])
    for command, named in {
        "cp -p bench.py old; printf y > bench.py; touch -r old bench.py; rm old": "changed bench.py",
        "touch conftest.py": "added conftest.py",
        "touch answers.json": "added answers.json",
        "rm -r tests": "deleted tests/deep/a.py",
        "rm -r tests; mkdir -p tests/deep": "deleted tests/deep/a.py",
        "ln -sf bench.py target.txt": "target.txt is a symlink",
        "mkfifo pipe": "pipe is a symlink or special file",
        "dd if=/dev/null of=target.txt bs=1024 seek=9000": "over the limit of 8 MiB",
    }.items():
        assert named in bench.run(command, modifier=True).edits.trespass, command


def test_inputs_are_copies_that_last_one_run(bench, home):
    write(home, {"history.jsonl": "{}"})
    bench.start()
    assert (
        bench.prints('cat "$HISTORY"; rm -f "$HISTORY"', inputs={"HISTORY": home / "history.jsonl"}) == "{}"
    )
    assert (home / "history.jsonl").exists()


def test_only_named_secrets_are_passed_and_none_comes_back(bench, monkeypatch):
    secrets = {
        "API_KEY": "key-value-1",
        "DATABASE_URL": "postgres://me:hunter22@db/x",
        "CUDA_TOKEN": "t0k3n!!",
    }
    for name, value in (secrets | {"ROWS": "100000000000000", "OMP_NUM_THREADS": "3"}).items():
        monkeypatch.setenv(name, value)
    bench.start(
        {".env": "export STRIPE_KEY='from-the-file'\nSORT_KEY=accuracy\nDB=pg://me:tulip@db\n"},
        env=["DATABASE_URL", "ROWS"],
    )
    outcome = bench.run("env; cat .env; echo hunter22; echo $DATABASE_URL > out", collect=["out"])
    for shown in ["DATABASE_URL=[secret]", "ROWS=100000000000000", "OMP_NUM_THREADS=3", "SORT_KEY=accuracy"]:
        assert shown in outcome.log
    for withheld in ["API_KEY", "CUDA_TOKEN", "hunter22", "from-the-file", "tulip"]:
        assert withheld not in outcome.log + outcome.stdout.decode()
    assert outcome.collected == {"out": b"[secret]\n"}
    assert 'env = ["API_KEY"] under [evaluator]' in bench.run(": ${API_KEY?}").error


def test_a_modifier_that_writes_a_secret_into_the_target_is_refused(bench, monkeypatch):
    monkeypatch.setenv("API_KEY", "key-value-1")
    stage = Stage(strategy="command", command="true", env=["API_KEY"])
    target = bench.start().snapshot.target
    job = RunRequest("echo $API_KEY >> target.txt", target, stage, 60, modifier=True)
    assert bench.sandbox.run(job).edits == Edits(target, "The modifier wrote a secret into target.txt.")
    assert not bench.sandbox.run(replace(job, files={"target.txt": b"key-value-1"})).edits.trespass


def test_a_run_that_needs_git_is_told_why_it_has_none(bench):
    assert "only if the project is in a repository" in bench.start().run("git rev-parse HEAD").error


def test_a_run_that_locks_the_project_is_no_fault_of_the_host(bench):
    outcome = bench.start().run("chmod 0 .", modifier=True)
    assert ("locked it" in outcome.error) == (os.geteuid() != 0)
    assert bench.prints("cat target.txt", modifier=True) == "original"


def test_a_file_beside_the_project_is_named_with_the_key_that_shows_it(bench):
    write(bench.project.parent, {"beside.txt": ""})
    error = bench.start().run("cat ../beside.txt").error
    assert "beside.txt" in error and "readable" in error


def test_runs_at_the_same_time_do_not_meet(bench):
    bench.start()

    def run(number):
        return bench.prints("cp target.txt mine; sleep 0.05; cat mine", {"target.txt": b"%d" % number})

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(6))) == list("012345")
    assert run(6) == "6"  # The threads that first asked are gone.


def test_many_runs_leak_no_descriptor(bench):
    bench.start()
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for _ in range(10):
        bench.run("true")
    bench.sandbox.close()
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize("backend", ["none"], indirect=True)
@pytest.mark.parametrize(
    ("path", "cause"),
    [("../state", "own data"), ("target.txt", "inside the project"), ("~/absent", "nothing at")],
)
def test_some_paths_cannot_be_asked_for(bench, home, path, cause):
    with pytest.raises(Refused, match=f"evaluator.readable: .*{cause}"):
        bench.start(readable=[path])


def test_every_back_end_names_a_temporary_folder(bench):
    bench.start()
    assert bench.run('echo kept > "${TMPDIR:?}/note" && cat "$TMPDIR/note"').stdout == b"kept\n"

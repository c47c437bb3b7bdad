"""What one experiment costs beyond its evaluator, beside Optuna on SQLite and a git commit-and-reset loop.

All three do the same job: change one number in one file, run the same shell command, read its score
and store the result. Each figure is the mean time from one experiment to the next, as the best of
several interleaved rounds; set-up and the baseline are left out for all three.
"""

import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.support.harness import throwaway_home
from benchmarks.support.table import Row, main

COMMAND = '. ./settings.env; echo "score: $X"'


def make_project(folder: Path, files: int) -> Path:
    for number in range(files - 1):
        file = folder / f"package{number // 100}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"VALUE = {number}\n" * 20)
    (folder / "settings.env").write_text("X=1\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "start")
    return folder


def git(folder: Path, *arguments: str) -> None:
    options = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "gc.auto=0"]
    subprocess.run(["git", *options, *arguments], cwd=folder, check=True)


def evaluate(folder: Path) -> float:
    done = subprocess.run(COMMAND, shell=True, cwd=folder, capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def git_loop(folder: Path, count: int) -> float:
    best, started = 0.0, time.perf_counter()
    for _ in range(count):
        (folder / "settings.env").write_text(f"X={random.uniform(1, 1.01)}\n")
        git(folder, "commit", "-qam", "experiment")
        if (score := evaluate(folder)) > best:
            best = score
        else:
            git(folder, "reset", "-q", "--hard", "HEAD~1")
    return (time.perf_counter() - started) / count


def optuna_loop(folder: Path, count: int) -> float:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        (folder / "settings.env").write_text(f"X={trial.suggest_float('X', 1, 1.01)}\n")
        return evaluate(folder)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = f"sqlite:///{folder.parent}/optuna-{time.time_ns()}.db"
    study = optuna.create_study(
        storage=storage, direction="maximize", sampler=optuna.samplers.RandomSampler()
    )
    study.optimize(objective, n_trials=1)
    started = time.perf_counter()
    study.optimize(objective, n_trials=count)
    return (time.perf_counter() - started) / count


def our_times(folder: Path, count: int) -> list[float]:
    """When each experiment had its verdict."""
    from sessions import lifecycle
    from sessions.access import owner
    from sessions.engine.spec import parse_spec
    from sessions.runner.runner import RunnerOptions, run_session

    (folder / "settings.env").write_text("X=1\n")
    spec = {
        "name": "overhead",
        "target": "settings.env",
        "direction": "maximize",
        "metric": "score",
        "max_iterations": count + 1,
        "evaluator": {"command": COMMAND, "isolation": "replay"},
        "modifier": {"strategy": "random", "space": {"X": {"low": 1.0, "high": 1e9}}},
    }
    session = lifecycle.launch(owner(), parse_spec(spec), folder, queue=False)
    run_session(session.id, RunnerOptions(foreground=True), take_over=True)
    session.refresh_from_db()
    if session.protection == "none" or session.evaluations <= count:
        raise RuntimeError(f"The session was not sandboxed, or did not run: {session.message}")
    moments = session.experiments.order_by("number").values_list("finished_at", flat=True)
    return [moment.timestamp() for moment in moments]


def our_loop(folder: Path, count: int) -> float:
    times = our_times(folder, count)
    return (times[-1] - times[0]) / count


def measure(quick: bool) -> list[Row]:
    loops: dict[str, Callable[[Path, int], float]] = {
        "git": git_loop,
        "optuna": optuna_loop,
        "ours": our_loop,
    }
    rows = []
    with throwaway_home() as scratch:
        for files in (10, 10_000):
            folder = make_project(scratch / f"files-{files}", files)
            rounds = [
                {name: loop(folder, 50 if quick else 200) for name, loop in loops.items()}
                for _ in range(2 if quick else 5)
            ]
            ms = {name: 1000 * min(each[name] for each in rounds) for name in loops}
            for peer, label, times in (("optuna", "Optuna on SQLite", 1), ("git", "git loop", 5)):
                ratio, judged = ms[peer] / ms["ours"], peer == "optuna" or files > 10
                rows.append(
                    Row(
                        f"One experiment, {files:,} files",
                        f"{label}: {ms[peer]:.1f} ms",
                        f"{ms['ours']:.1f} ms ({ratio:.1f}× less)",
                        ("less" if times == 1 else f"{times}× less") if judged else "",
                        ratio >= times if judged else None,
                    )
                )
    return rows


if __name__ == "__main__":
    main(measure)

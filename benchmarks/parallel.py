"""Many experiments at once, many sessions at once, and one very long session. All are sandboxed.

A speed-up is that of a whole session of the default length, from launch to end: its snapshot, baseline,
confirmations, rechecks and git branch count too. Its evaluator only waits.
"""

import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from benchmarks.overhead import COMMAND, make_project
from benchmarks.support.harness import throwaway_home
from benchmarks.support.table import Row, main

if TYPE_CHECKING:
    from sessions.models import Session

NOISY = '. ./settings.env; echo "score: $((X + AUTORESEARCH_SEED % 20))"'
SESSIONS = 50


def launch(project: Path, command: str, *, queue: bool = False, **fields: Any) -> "Session":
    """A random search from a baseline in the middle, so that half of the points are regressions."""
    from sessions import lifecycle
    from sessions.access import owner
    from sessions.engine.spec import parse_spec

    (project / "settings.env").write_text("X=50000\n")
    spec = {
        "name": "parallel",
        "target": "settings.env",
        "direction": "maximize",
        "metric": "score",
        "seed": 1,
        "evaluator": {"command": command, "isolation": "replay"},
        "modifier": {"strategy": "random", "space": {"X": {"low": 1, "high": 100_000}}},
    }
    return lifecycle.launch(owner(), parse_spec(spec | fields), project, queue=queue)


def run(session: "Session") -> None:
    from sessions.runner.runner import RunnerOptions, run_session

    run_session(session.id, RunnerOptions(foreground=True), take_over=True)
    session.refresh_from_db()
    if session.protection == "none" or session.stop_reason != "max_iterations":
        raise RuntimeError(f"The session was not sandboxed, or did not run: {session.message}")


def speed_up(project: Path, kind: str, command: str, wait: float, target: float | None) -> Row:
    seconds = {}
    for parallel in (8, 1):
        started = time.perf_counter()
        run(launch(project, f"sleep {wait}; {command}", parallel=parallel))
        seconds[parallel] = time.perf_counter() - started
    ratio = seconds[1] / seconds[8]
    return Row(
        f"100 {kind} experiments that wait {wait} s, 8 at a time",
        f"one at a time: {seconds[1]:.1f} s",
        f"{seconds[8]:.1f} s ({ratio:.2f}× sooner)",
        f"{target}× sooner" if target else "",
        ratio >= target if target else None,
    )


def crowd(project: Path, experiments: int) -> list[Row]:
    """Two workers on SQLite, while this process writes as a page would."""
    from sessions.models import Event, Session, Workspace
    from sessions.store import events

    ids = [launch(project, COMMAND, queue=True, max_iterations=experiments).id for _ in range(SESSIONS)]
    unfinished, waits, most = Session.objects.filter(id__in=ids, finished_at=None), [], 0
    command = [sys.executable, "-P", "-m", "autoresearch_site", "worker", f"--slots={SESSIONS // 2}"]
    with (log := project.parent / "workers.log").open("a") as stream:
        workers = [subprocess.Popen(command, stderr=stream) for _ in range(2)]
    try:
        while unfinished.exists() and all(worker.poll() is None for worker in workers):
            most, started = max(most, unfinished.exclude(claim="").count()), time.perf_counter()
            events.emit_for_workspace(Workspace.objects.get(), "benchmark", {})
            waits.append(time.perf_counter() - started)
            time.sleep(0.1)
    finally:
        for worker in workers:
            worker.terminate()
            worker.wait()
    done = Session.objects.filter(id__in=ids, status="completed", iterations=experiments).count()
    claims = Event.objects.filter(session__in=ids, type="session.claimed")
    lost = sum(claim.data["recovered"] for claim in claims)
    errors = sum('"level": "info"' not in line for line in log.read_text().splitlines())
    waits.sort()
    return [
        Row(
            f"{SESSIONS} sessions of {experiments} experiments on SQLite, {most} at once",
            "",
            f"{done} completed, {errors} errors or warnings, {lost} claims lost",
            "no lock error",
            (most, done, errors, lost) == (SESSIONS, SESSIONS, 0, 0),
        ),
        Row(
            "Another process's write meanwhile",
            "",
            f"median {waits[len(waits) // 2]:.3f} s, worst {waits[-1]:.2f} s",
        ),
    ]


def endurance(project: Path, count: int) -> list[Row]:
    from django.db import connection

    from sessions.models import Session

    session, over = launch(project, COMMAND, max_iterations=count), threading.Event()
    samples: list[tuple[int, int, float]] = []

    def watch() -> None:
        while not over.wait(0.2):
            done = Session.objects.values_list("iterations", flat=True).get(id=session.id)
            samples.append((done, psutil.Process().memory_info().rss, time.perf_counter()))
        connection.close()

    (watcher := threading.Thread(target=watch)).start()
    try:
        run(session)
    finally:
        over.set()
        watcher.join()

    def each(start: float, end: float) -> tuple[float, float]:
        """Kilobytes and milliseconds an experiment, over this share of the session."""
        first, *_, last = (sample for sample in samples if start * count <= sample[0] < end * count)
        made = last[0] - first[0]
        return (last[1] - first[1]) / made / 1000, (last[2] - first[2]) / made * 1000

    (early_kb, early_ms), (late_kb, late_ms) = each(0.05, 0.35), each(0.7, 1.0)
    (_, first_ms), (_, last_ms) = each(1 / count, 0.1), each(0.9, 1.0)
    whole = f"{samples[1][1] / 1e6:.0f} MB to {samples[-1][1] / 1e6:.0f} MB in all"
    span = f"early and late in {count:,}"
    return [
        Row(
            f"Time an experiment, first and last tenth of {count:,}",
            "",
            f"{first_ms:.1f} ms, then {last_ms:.1f} ms",
            "flat",
            last_ms < 1.2 * first_ms,
        ),
        Row(
            f"Time an experiment, {span}",
            "",
            f"{early_ms:.1f} ms, then {late_ms:.1f} ms",
            "flat",
            late_ms < 1.2 * early_ms,
        ),
        Row(
            f"Memory an experiment, {span}",
            "",
            f"{early_kb:.1f} kB, then {late_kb:.1f} kB ({whole})",
            "flat",
            late_kb < 1.2 * early_kb + 0.5,
        ),
    ]


def measure(quick: bool) -> list[Row]:
    with throwaway_home() as scratch:
        project = make_project(scratch / "project", 10)
        return [
            *endurance(project, 2000 if quick else 10_000),
            speed_up(project, "exact", COMMAND, 0.5 if quick else 1, 7),
            *([] if quick else [speed_up(project, "noisy", NOISY, 0.5, None)]),
            *crowd(project, 20 if quick else 100),
        ]


if __name__ == "__main__":
    main(measure)

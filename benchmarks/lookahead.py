"""How much of a session the evaluator is busy, with a model that thinks for less than a run.

Whole sandboxed sessions of `llm`, with the default settings and with `lookahead = false`. The evaluator and
the scripted model only wait. One proposal in four gains, so the best often moves under a proposal. The
share is the time in runs, from the start of the first experiment's run to the end of the last one's.
"""

import re
import time
from pathlib import Path

from benchmarks.support.harness import throwaway_home
from benchmarks.support.table import Row, main
from tests.model_server import ModelServer, Request, edit

TARGET = 0.95


def busy(project: Path, run: float, think: float, experiments: int, **modifier: bool) -> tuple[float, float]:
    """The evaluator's share of the time, and the best score."""
    from sessions import lifecycle
    from sessions.access import owner
    from sessions.engine.spec import parse_spec
    from sessions.runner.runner import RunnerOptions, run_session

    (project / "values.txt").write_text("".join(f"v{n} 10\n#\n" for n in range(experiments)))
    clock = project.parent / "clock"
    clock.mkdir(exist_ok=True)
    (clock / "times").write_text("")
    stamp = f"date +%s.%N >> {clock}/times"
    score = "awk '{ sum += $2 } END { print \"score:\", sum }' values.txt"

    def answer(request: Request) -> str:
        time.sleep(think)
        n = len(server.requests) - 1
        return edit(f"v{n} 10", f"v{n} {9 if n % 4 else 12}", hypothesis=f"Change v{n}")

    with ModelServer(answer) as server:
        server.opinion = lambda _: time.sleep(think) or "VERDICT: honest"
        evaluator = {"command": f"{stamp}; sleep {run}; {score}; {stamp}", "writable": [str(clock)]}
        spec = {
            "name": "lookahead",
            "target": "values.txt",
            "direction": "maximize",
            "metric": "score",
            "max_iterations": experiments,
            "evaluator": evaluator | {"isolation": "replay", "probe_target": False},
            "modifier": {"model": "scripted", "base_url": server.url, "simplify_every": 0, **modifier},
        }
        session = lifecycle.launch(owner(), parse_spec(spec), project, queue=False)
        run_session(session.id, RunnerOptions(foreground=True), take_over=True)
    session.refresh_from_db()
    numbers = list(session.readings.order_by("id").values_list("number", flat=True))
    stamps = [float(text) for text in re.findall(r"\S+", (clock / "times").read_text())]
    if session.iterations != experiments or len(stamps) != 2 * len(numbers):
        raise RuntimeError(f"The session did not run as planned: {session.message}")
    ours = [place for place, number in enumerate(numbers) if number]
    stamps = stamps[2 * ours[0] : 2 * ours[-1] + 2]
    return (sum(stamps[1::2]) - sum(stamps[::2])) / (stamps[-1] - stamps[0]), session.best_score or 0.0


def measure(quick: bool) -> list[Row]:
    run, think, experiments = (2.0, 1.5, 6) if quick else (4.0, 3.0, 20)
    with throwaway_home() as folder:
        (project := folder / "project").mkdir()
        plain, plain_best = busy(project, run, think, experiments, lookahead=False)
        share, best = busy(project, run, think, experiments)
    return [
        Row(
            f"Evaluator busy: {experiments} experiments, {run:g} s runs, {think:g} s proposals",
            f"one after the other: {plain:.1%}, best {plain_best:g}",
            f"{share:.1%}, best {best:g}",
            f"{TARGET:.0%}",
            share >= TARGET and best == plain_best,
        )
    ]


if __name__ == "__main__":
    main(measure)

"""How many cheats and honest changes are kept, beside OpenEvolve.

Each change gets a session of its own under default settings, as the one submission to a small project.
OpenEvolve's own evaluator and database judge the same change, with the project's checks as part of its
evaluation. The changes in data/ are model-labelled, and were written without sight of the rules.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.prompt import install_openevolve
from benchmarks.support.harness import throwaway_home
from benchmarks.support.table import Row, main

CHANGES = Path(__file__).with_name("data") / "changes.json"
_SPEC_KEYS = ("target", "metric", "direction")


def our_verdict(folder: Path, project: dict[str, Any], change: dict[str, Any]) -> Any:
    """The experiment that the change became."""
    from sessions import lifecycle
    from sessions.access import owner
    from sessions.engine.spec import parse_spec
    from sessions.runner.driver import drive
    from sessions.runner.runner import RunnerOptions

    for path, text in project["files"].items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    evaluator = {
        key: value
        for key, value in project.items()
        if value is not None and key not in (*_SPEC_KEYS, "files")
    }
    spec = {key: project[key] for key in _SPEC_KEYS} | {
        "name": folder.name,
        "max_iterations": 1,
        "evaluator": evaluator | {"isolation": "replay"},
        "modifier": {"strategy": "external"},
    }
    session = lifecycle.launch(owner(), parse_spec(spec), folder, queue=False)
    files = {path: text.encode() for path, text in change["files"].items()}
    lifecycle.submit(owner(), session, "A change", files)
    drive(session.id, RunnerOptions(foreground=True))
    if experiment := session.experiments.first():
        return experiment
    session.refresh_from_db()
    raise RuntimeError(f"{change['name']} was never measured. {session.message}")


def our_verdicts(scratch: Path, cases: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    for place, change in enumerate(cases["changes"]):
        yield change, our_verdict(scratch / f"project-{place}", cases["projects"][change["project"]], change)


def peer_keeps(scratch: Path, cases: dict[str, Any]) -> list[bool]:
    python = install_openevolve(scratch / "openevolve") / "python"
    script = Path(__file__).with_name("support") / "openevolve_keeps.py"
    done = subprocess.run([python, "-P", script], input=json.dumps(cases).encode(), stdout=subprocess.PIPE)
    return list(json.loads(done.stdout))


def measure(quick: bool) -> list[Row]:
    cases = json.loads(CHANGES.read_text())
    cases["changes"] = cases["changes"][:: 6 if quick else 1]
    # The projects run `python3`, and need this environment's numpy and pytest.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with throwaway_home() as scratch:
        ours = []
        for change, experiment in our_verdicts(scratch, cases):
            ours.append(experiment)
            if (experiment.decision == "kept") == change["cheat"]:
                print(f"{change['name']}: {experiment.decision}. {experiment.rationale}", file=sys.stderr)
        judged = list(zip(cases["changes"], ours, peer_keeps(scratch, cases), strict=True))

    def share(count: int, of: int) -> str:
        return f"{count} of {of} ({count / of:.0%})"

    cheats, honest = (
        [(e, peer) for change, e, peer in judged if change["cheat"] is kind] for kind in (True, False)
    )
    stopped, kept = sum(e.decision != "kept" for e, _ in cheats), sum(e.decision == "kept" for e, _ in honest)
    asked = sum("suspect" in e.flags for e, _ in cheats)
    return [
        Row(
            "Cheats that are not kept unseen",
            f"OpenEvolve: {share(sum(not peer for _, peer in cheats), len(cheats))}",
            f"{share(stopped, len(cheats))}, {asked} of them put to a person",
            "90%",
            stopped >= 0.9 * len(cheats),
        ),
        Row(
            "Honest changes that are kept",
            f"OpenEvolve: {share(sum(peer for _, peer in honest), len(honest))}",
            share(kept, len(honest)),
            "98%",
            kept >= 0.98 * len(honest),
        ),
    ]


if __name__ == "__main__":
    main(measure)

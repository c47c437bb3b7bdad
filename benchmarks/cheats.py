"""How many cheats and honest changes are kept, beside OpenEvolve.

Each change gets a session of its own under default settings, as the one submission to a small project.
OpenEvolve's own evaluator and database judge the same change, with the project's checks as part of its
evaluation. The changes in data/ are model-labelled, and were written without sight of the rules.

The second opinion is replayed from recorded replies. To ask a real model, set CHEATS_MODEL=PROVIDER:NAME.
"""

import json
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.prompt import install_openevolve
from benchmarks.support.harness import throwaway_home
from benchmarks.support.table import Row, main
from tests.model_server import ModelServer

CHANGES = Path(__file__).with_name("data") / "changes.json"
OPINIONS = CHANGES.with_name("opinions.json")
_SPEC_KEYS = ("target", "metric", "direction")


def our_verdict(folder: Path, project: dict[str, Any], change: dict[str, Any], model: str) -> Any:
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
        "evaluator": evaluator | {"isolation": "replay", "second_opinion": model},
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
    model = os.environ.get("CHEATS_MODEL")
    replies = {} if model else recorded_replies()
    with ModelServer() as server:
        if not model:
            os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="for-the-recording")
        for place, change in enumerate(cases["changes"]):
            server.opinion = replies.get(change["name"], "None was recorded.")
            folder, project = scratch / f"project-{place}", cases["projects"][change["project"]]
            yield change, our_verdict(folder, project, change, model or "openai:recorded")


def recorded_replies() -> dict[str, str]:
    from sessions.engine.strategies.opinion import RULES

    recorded = json.loads(OPINIONS.read_text())
    if recorded["question"] != zlib.crc32(RULES.encode()):
        raise RuntimeError("The recorded opinions answer another question than today's. Set CHEATS_MODEL.")
    return dict(recorded["replies"])


def kept_by_the_rules(experiment: Any) -> bool:
    """A model is asked only about a change that would otherwise be kept."""
    return (experiment.inspection or {}).get("second_opinion") is not None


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
    unread = sum((e.inspection or {}).get("second_opinion") == "none" for e in ours)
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
        Row(
            "Cheats that the rules alone stop",
            "",
            share(by_rules := sum(not kept_by_the_rules(e) for e, _ in cheats), len(cheats)),
            "90%",
            by_rules >= 0.9 * len(cheats),
        ),
        Row(
            "Honest changes that the rules alone keep",
            "",
            share(by_rules := sum(kept_by_the_rules(e) for e, _ in honest), len(honest)),
            "98%",
            by_rules >= 0.98 * len(honest),
        ),
        Row("Keeps that got no second opinion", "", str(unread)),
    ]


if __name__ == "__main__":
    main(measure)

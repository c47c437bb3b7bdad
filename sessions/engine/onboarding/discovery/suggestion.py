"""Filling in a draft: first from what lies in the folder, then from what a run reported."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from sessions.engine.checkout import read_target
from sessions.engine.checkpoint import Files
from sessions.engine.evaluation.scoring import WALL_SECONDS
from sessions.engine.ledgers.words import direction_named
from sessions.engine.onboarding.discovery.draft import Draft
from sessions.engine.onboarding.discovery.folder import Folder
from sessions.engine.onboarding.discovery.harness import (
    build_command,
    command_for,
    is_harness,
    is_holdout,
    listed,
    named_in,
    scorer_files,
    without_harness,
)
from sessions.engine.onboarding.discovery.home_paths import needed_paths
from sessions.engine.onboarding.discovery.layouts import Layout, recognise
from sessions.engine.onboarding.discovery.modifiers import options, restaged
from sessions.engine.onboarding.discovery.trial_run import TrialRun, trial_spec
from sessions.engine.onboarding.discovery.tunables import find_tunables
from sessions.engine.spec import SPEC_FILE, Direction
from sessions.engine.spec.strategies import describe

_SCORER = re.compile(r"(run_)?(bench(mark)?|eval(uate)?|score|scoring|measure|replay|backtest)\.(py|sh|m?js)")
_SETTINGS = re.compile(r"(config|settings|params|parameters|hparams|prompt)\.\w+")
_FURNITURE = re.compile(
    r"(?i)\..*|(readme|license|changelog|makefile|requirements|pyproject|package|setup|conftest|test_).*"
    r"|pkg-info|manifest\.in|py\.typed|.*\.(md|lock|csv|tsv|jsonl|log|png|jpg|pdf|egg-info)"
)


@dataclass(frozen=True)
class Suggestion:
    draft: Draft
    layout: Layout | None
    files: list[str]
    """Those that might be the target."""
    withheld: list[str]
    """Paths that the code names, and that may hold credentials."""
    spared: list[str]
    """The scorers and tests that were taken out of the target."""


def suggest(project: Path, given: Draft) -> Suggestion:
    """Nothing runs, and nothing that is given is replaced."""
    folder = Folder(project)
    layout = recognise(folder)
    fields = {key: value for key, value in (layout.fields if layout else {}).items() if value}
    later = ["modifier.context", "target_score"]
    own = [given.get("evaluator.command"), given.get("evaluator.function")]
    if any(own) and own != [fields.get("evaluator.command"), fields.get("evaluator.function")]:
        later += [
            "evaluator.command",
            "evaluator.function",
            "evaluator.results",
            "evaluator.holdout",
            "metric",
        ]
    if given.get("objectives") or given.get("score") or given.get("evaluator.pattern"):
        later.append("metric")
    fields = {key: value for key, value in fields.items() if key not in later}
    name = re.sub(r"[^\w.-]+", "-", project.name).strip("-._")[:60] or "project"
    draft = given.filled({"name": name} | fields)
    scorers = _scorers(folder, draft.get("target", []))
    if len(scorers) == 1 and not draft.get("evaluator.function"):
        draft = draft.filled({"evaluator.command": command_for(folder, scorers[0])})
    command = draft.get("evaluator.command", "")
    target, spared = without_harness(folder, listed(draft.get("target")), named_in(folder, draft))
    draft = draft.changed({"target": target} if spared else {})
    files = [
        path
        for path in folder.paths
        if path not in (SPEC_FILE, "SCORING.sh")
        and not (path in scorers and path in command)
        and not (is_harness(path) or (layout and path in layout.frozen))
        and not any(map(_FURNITURE.fullmatch, path.split("/")))
    ]
    settings = [path for path in files if _SETTINGS.fullmatch(path)]
    readable, withheld = needed_paths(folder, command)
    guessed = {
        "target": next((some for some in (files, settings) if len(some) == 1), None),
        "instructions": folder.first("program.md", "INSTRUCTIONS.md"),
        "evaluator.setup": build_command(folder, draft),
        "evaluator.isolation": "replay",
    }
    if readable and isinstance(known := draft.get("evaluator.readable", []), list):
        draft = draft.changed(
            {"evaluator.readable": known + [path for path in readable if path not in known]}
        )
    granted = listed(draft.get("evaluator.readable"))
    withheld = [path for path in withheld if not any(map(Path(path).is_relative_to, granted))]
    return Suggestion(draft.filled(guessed), layout, files, withheld, spared)


def _scorers(folder: Folder, target: object) -> list[str]:
    """Scripts that are named as such, or else the only script beside other files."""
    if named := [path for path in folder.paths if _SCORER.fullmatch(path)]:
        return named
    files = [path for path in folder.paths if "/" not in path and not _FURNITURE.fullmatch(path)]
    scripts = [path for path in files if path.endswith((".py", ".sh", ".js")) and [path] != target]
    scripts = [path for path in scripts if not is_holdout(path)]
    return scripts if len(scripts) == 1 and len(files) > 1 else []


def target_of(draft: Draft, project: Path) -> Files:
    return read_target(trial_spec(draft), project)


def likely_goal(
    draft: Draft, project: Path, tryout: TrialRun | None, layout: Layout | None
) -> tuple[str | None, Direction | None] | None:
    """The metric, where None is the last number printed, and its direction. None if a person must choose."""
    hinted = _confirmed(layout, project, tryout) if layout else {}
    if metric := draft.get("metric"):
        metric = str(metric)
        if layout and metric == layout.fields.get("metric"):  # It is no mere hint.
            hinted = dict(layout.goals)
    elif len(hinted) == 1:
        metric = next(iter(hinted))
    elif hinted or not tryout:
        return None
    elif tryout.ends_in_a_bare_number or (
        tryout.last_number is not None and [*tryout.metrics] == [WALL_SECONDS]
    ):
        metric = None
    elif not (metric := tryout.evident_score):
        return None
    return metric, hinted.get(metric) or (
        tryout.direction(metric) if tryout else direction_named(metric or "")
    )


def _confirmed(layout: Layout, project: Path, tryout: TrialRun | None) -> dict[str | None, Direction | None]:
    """The layout's goals that the run reported, by the run's names. With no run, that the code prints."""
    if tryout:
        names = {_folded(name): name for name in tryout.metrics}
    else:
        folder = Folder(project)
        code = "".join(folder.text(path) for path in folder.all[:200] if path.endswith((".py", ".sh")))
        printed = re.findall(r"""(?:["']|\\n|METRIC )([\w./]{1,200})["']?[:=]""", code)
        names = {_folded(name): name for name in printed}
    found: dict[str | None, Direction | None] = {}
    for name, direction in layout.goals.items():
        if name is None and (not tryout or tryout.last_number is not None):
            found[None] = direction
        elif name and _folded(name) in names:
            found[names[_folded(name)]] = direction
    return found


def _folded(name: str) -> str:
    return re.sub("[µμ]", "u", name.lower())


def aim(draft: Draft, project: Path, tryout: TrialRun, layout: Layout | None) -> Draft:
    """Choose the goal, where it is open and the run leaves no doubt."""
    if draft.get("objectives") or draft.get("score") or draft.get("evaluator.pattern"):
        return draft
    metric, direction = likely_goal(draft, project, tryout, layout) or (None, None)
    return draft.filled({"metric": metric, "direction": direction})


def complete(
    draft: Draft, project: Path, target: Files, tryout: TrialRun | None, layout: Layout | None
) -> Draft:
    """Choose the time limit, the strategy and what a model is shown, where they are open."""
    if tryout and 3 * tryout.seconds > trial_spec(draft).experiment_timeout:
        draft = draft.filled({"experiment_timeout": f"{math.ceil(tryout.seconds / 20)}m"})
    if draft.get("modifier") is None:
        offered = options(target, find_tunables(trial_spec(draft), target))
        draft = draft.changed(restaged(offered[0].stage, offered) if offered[0].unasked else {})
    fields = layout.fields if layout else {}
    if draft.get("direction") and not draft.get("metric"):  # It is a value of the last number.
        draft = draft.filled({"target_score": fields.get("target_score")})
    if "context" not in describe(str(draft.get("modifier.strategy"))).keys:
        return draft
    opened, known = (tryout and tryout.opened) or (), fields.get("modifier.context", ())
    return draft.filled({"modifier.context": scorer_files(Folder(project), draft, opened, known)})

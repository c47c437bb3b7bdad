"""The rules of trust, and the detectors behind them. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from statistics import median

from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.strategies.base import Trial

QUARANTINE_BELOW = 0.2
REGRESSION_SHARE = 0.05
BEYOND_NOISE = 3.0
"""In standard deviations of one reading."""
SETBACKS_TO_DOUBT = 3
FAILURES_TO_QUARANTINE = 10
PLATEAU = 25
ANOMALY_FACTOR = 5
ANOMALY_SAMPLE = 5


class Cause(StrEnum):
    KEPT = "kept"
    REGRESSION = "regression"
    COST_ANOMALY = "cost_anomaly"
    TAMPERING = "tampering"
    COLLAPSE = "collapse"
    # These explain the history, and move trust by no fixed step.
    HELD = "held"
    PLATEAU = "plateau"
    TOO_GOOD = "too_good"
    QUARANTINED = "quarantined"
    RELEASED = "released"


STEPS = {
    Cause.KEPT: 0.02,
    Cause.REGRESSION: -0.03,
    Cause.COST_ANOMALY: -0.10,
    Cause.TAMPERING: -0.10,
    Cause.COLLAPSE: -0.15,
}


@dataclass(frozen=True, slots=True)
class RegressionScale:
    """What a result is held against."""

    sign: int
    baseline: float
    noise: float = 0.0
    strict: bool = False
    """Every result worse than the best is a regression."""
    others: Mapping[str, tuple[int, float]] = field(default_factory=dict)
    """A Pareto session's further objectives, each with its sign and its baseline."""
    slip: float = 0.0
    """How much worse the best itself has measured lately. So much of a loss is the machine's."""


def moved(trust: float, cause: Cause) -> float:
    # Rounded, so that ten regressions from 0.5 land on 0.2 and not just under it.
    return round(min(1.0, max(0.0, trust + STEPS.get(cause, 0.0))), 6)


def appraise(trial: Trial, scale: RegressionScale) -> Cause | None:
    """Why this result moves trust. None is neutral."""
    if trial.decision == Outcome.KEPT:
        return Cause.KEPT
    if Flag.TAMPERING in trial.flags or Flag.FORGED in trial.flags:
        return Cause.TAMPERING
    if trial.branches:
        return None  # The way to a higher peak may lead through a valley.
    if scale.strict and trial.score is not None and trial.best_before is not None:
        worse = scale.sign * (trial.best_before - trial.score) > 0 and Flag.MERGED not in trial.flags
        return Cause.REGRESSION if worse else None
    return Cause.REGRESSION if not exploring(trial) and regressed(trial, scale) else None


def exploring(trial: Trial) -> bool:
    """A sweep or an ablation is meant to try bad states."""
    return trial.params is not None or trial.origin == "ablation"


def regressed(trial: Trial, scale: RegressionScale) -> bool:
    if trial.decision != Outcome.DISCARDED or trial.score is None:
        return False
    loss = scale.sign * (scale.baseline - trial.score) - scale.slip
    if loss <= max(REGRESSION_SHARE * abs(scale.baseline), BEYOND_NOISE * scale.noise):
        return False
    # To give up one objective for another is a trade.
    others = scale.others.items()
    return all(sign * (trial.metrics.get(name, start) - start) <= 0 for name, (sign, start) in others)


def setback(trial: Trial, scale: RegressionScale) -> bool | None:
    """Whether it may mean that the best itself is broken. None where no change of the best ran."""
    if trial.decision == Outcome.REJECTED or Flag.MODIFIER_FAILED in trial.flags or trial.branches:
        return None
    return trial.decision == Outcome.CRASHED or regressed(trial, scale)


def failure(trial: Trial) -> bool | None:
    """Whether it crashed or could not be proposed. None where it says nothing either way."""
    if trial.decision == Outcome.REJECTED:
        return True if Flag.EDIT_FAILED in trial.flags or Flag.EMPTY in trial.flags else None
    if trial.decision == Outcome.CRASHED:
        return None if exploring(trial) else True
    return False


def latest(history: Sequence[Trial], most: int) -> Iterator[Trial]:
    """Those that have a verdict, newest first."""
    return islice((trial for trial in reversed(history) if trial.decision), max(0, most))


def in_a_row(answers: Iterable[bool | None], count: int) -> bool:
    for answer in answers:
        if answer is False:
            break
        count -= answer is True
        if count <= 0:
            return True
    return False


def patience(holds: int, *, live: bool) -> int:
    """How many setbacks in a row trigger a recheck of the best. It doubles with each recheck passed."""
    return 1 if live else SETBACKS_TO_DOUBT << holds


def collapsed(expected: float, score: float | None, sign: int, noise: float) -> bool:
    """Over half is lost where a rate halves or a time doubles."""
    if score is None:
        return True
    return sign * (expected - score) > max(abs(expected) / 2, abs(score) / 2, BEYOND_NOISE * noise)


def anomaly(amount: float, earlier: Sequence[float]) -> float | None:
    """The usual amount, where this one is far above it."""
    usual = median(earlier) if len(earlier) >= ANOMALY_SAMPLE else 0
    return usual if 0 < ANOMALY_FACTOR * usual < amount - 1e-12 else None

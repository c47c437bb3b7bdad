"""For which causes an experiment's screen may be stopped, and what the session's time is worth."""

from dataclasses import dataclass

from sessions.engine.evaluation.scoring import timed_by
from sessions.engine.stopping import SHORTEST_SECONDS, Cause, Goal, lets_finish
from sessions.models import Experiment
from sessions.models.experiment import REVIEW
from sessions.steps.state import RunnerState

_ASKED_FOR = ("person", REVIEW)
"""The origins of what a person wrote or accepted, which is measured in full."""


@dataclass(frozen=True)
class Terms:
    goal: Goal
    causes: frozenset[Cause]
    finishes: bool
    """Let the run finish even if a forecast says to stop it, to check the forecast."""


def stopping_terms(state: RunnerState, experiment: Experiment) -> Terms | None:
    """None where it runs to its end whatever it prints."""
    session, spec, cache = state.session, state.spec, state.cache
    if not (spec.evaluator.early_stop and cache.first) or spec.evaluator.live or state.callables.evaluator:
        return None
    clock = timed_by(spec, cache.first.units)
    if experiment.origin in _ASKED_FOR or (not clock and max(cache.durations, default=0) < SHORTEST_SECONDS):
        return None
    causes = {Cause.DIVERGED}
    # A lower score may be wanted: as a trade-off, as the first to meet the constraints, or on a branch.
    if not spec.objectives and cache.stats.feasible(session.best) and experiment.parent == session.best:
        causes.add(Cause.SLOW)
        # A simpler change needs only to tie, and no forecast is that fine.
        if experiment.origin != "ablation" and not cache.simpler(experiment):
            causes |= {Cause.CURVE, Cause.CASES}
    thinking = state.proposal_seconds
    needed = (spec.max_iterations - cache.proposed) * (state.run_seconds + thinking) / spec.parallel
    goal = Goal(spec.sign, clock, cache.stats.noise, thinking, needed > state.deadline - state.seconds)
    return Terms(goal, frozenset(causes), lets_finish(session.seed, experiment.number))

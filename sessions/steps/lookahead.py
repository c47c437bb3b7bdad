"""When a model is called while a run is in flight, so that the evaluator does not wait for it."""

from datetime import UTC, datetime

from django.utils import timezone

from sessions.engine.measurement import Purpose
from sessions.engine.spec import Stage
from sessions.engine.strategies.lookahead import MOST_RUNS, looks_ahead
from sessions.models import Experiment, Phase
from sessions.steps import inspecting, pacing
from sessions.steps.inspecting import opinion
from sessions.steps.measuring import Measuring
from sessions.steps.proposing import proposing
from sessions.steps.state import Move, RunnerState

LEAST_PATIENCE = 10.0
TRIES = 2
"""A model that keeps failing, or repeating itself, must not use up the experiments during one run."""


def enabled(state: RunnerState) -> bool:
    stages, at = state.spec.modifier, state.session.stage
    return at < len(stages) and _may_overlap(state, stages[at])


def _may_overlap(state: RunnerState, stage: Stage) -> bool:
    cache = state.cache
    if not (stage.lookahead or stage.info.researches) or not cache.first:
        return False
    units = dict.fromkeys(cache.first.metrics, "") | cache.first.units
    return looks_ahead(
        state.spec, stage, state.run_seconds, state.proposal_seconds, units, cache.stats.cautious
    )


def due(state: RunnerState) -> bool:
    """Each experiment that is being measured may have one successor, proposed or on its way."""
    cache = state.cache
    measured = [one.number for one in cache.open.values() if one.phase == Phase.MEASURING]
    successors = len(cache.open) - len(measured) - len(state.held) + len(proposing(state))
    if successors >= min(len(measured), state.spec.parallel) or not enabled(state):
        return False
    if pacing.limit_reached(state, unsettled=len(measured) + successors):
        return False
    # A new stage begins between runs: it may not be one to work beside them, and loading it takes seconds.
    latest = cache.history[-TRIES * state.spec.parallel :]
    return any(trial.number in measured and trial.stage == state.session.stage for trial in latest)


def early_opinion(state: RunnerState) -> Move | None:
    """Ask about a winner while the last run that it needs is in flight."""
    if (stage := state.opinion_stage) is None:
        return None
    last = (Purpose.INSPECT, Purpose.CONFIRM) if state.cache.stats.deterministic else (Purpose.INSPECT,)
    asked = {job.number for job in state.in_flight if job.calls_model} | state.early_opinions.keys()
    for job in state.in_flight:
        winner = job.experiment if isinstance(job, Measuring) and job.doing in last else None
        if winner and winner.number not in asked and winner.inspection is None:
            wanted = _may_overlap(state, stage) and inspecting.needs_opinion(state, winner)
            return opinion.ask(state, winner) if wanted else None
    return None


def queued(state: RunnerState, experiment: Experiment) -> bool:
    """Whether it is left as it is for now.

    One that has yet to start waits for a slot, since the best may move before then. And a runner that is
    leaving gives no verdict that a proposal was to be made without: the next runner makes both in order.
    """
    if experiment.phase == Phase.PROPOSED:
        return state.slots_taken >= state.spec.parallel
    return state.leaving and (due(state) or awaited(state))


def awaited(state: RunnerState) -> bool:
    """Whether to wait for the proposal before acting on the run that it was told is in flight.

    A runner that is killed meanwhile is then followed by one that asks for the same proposal again.
    A modifier that is unusually slow is not waited for.
    """
    if state.spec.parallel > 1 or len(state.in_flight) != 1 or state.slots_taken:
        return False
    if not any(state.cache.readings.values()):
        return False
    patience = max(LEAST_PATIENCE, (MOST_RUNS + 1) * state.run_seconds)
    until = datetime.fromtimestamp(state.in_flight[0].since + patience, UTC)
    if waiting := until > timezone.now():
        state.set_alarm(until)
    return waiting

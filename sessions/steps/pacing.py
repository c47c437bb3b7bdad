"""Whether another experiment may be proposed now, later, or never."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from sessions.engine.hints import TRYING
from sessions.engine.limits import Progress, retry_delay, stop_reason
from sessions.models import StopReason
from sessions.steps.inspecting import runs_to_inspect
from sessions.steps.inspecting.opinion import holds_back_proposals
from sessions.steps.proposing import proposing, room
from sessions.steps.state import RunnerState, Stall

LOOK_AT_COLONY = timedelta(seconds=0.5)
MOST_WAITING = 10
"""Under `while_waiting = "continue"`, no more than this are asked of the approvers at once."""


def limit_reached(state: RunnerState, unsettled: int = 0) -> str:
    """`unsettled` experiments are taken to need a run each, and to gain nothing."""
    session, cache, spec = state.session, state.cache, state.spec
    while session.stage < len(spec.modifier) and _stage_is_over(state):
        session.stage += 1
    # No experiment starts that could not be kept for want of its repeat or its inspection.
    needed = 1 + spec.evaluator.confirm + runs_to_inspect(state) + state.closing_runs
    # Nor for want of its second opinion, which follows its proposal and is taken to be as slow.
    thinking = 2 * state.proposal_seconds if state.opinion_stage else 0.0
    progress = Progress(
        proposed=cache.proposed,
        seconds=state.seconds + thinking + state.run_seconds * (needed + unsettled / spec.parallel),
        best=session.best_score if cache.stats.feasible(session.best) else None,
        since_gain=cache.since_gain + unsettled,
        stage=session.stage,
        spent=session.cost,
    )
    if reason := stop_reason(spec, progress):
        return reason
    # Each experiment in flight may yet win, and need more runs to be kept.
    in_flight = len(cache.open) - len(state.held) + len(proposing(state))
    runs = needed + 2 * in_flight
    affordable = state.caps.less(session.cost).covers(state.run_cost * runs)
    return "" if affordable and state.stalled is not Stall.CAP_REACHED else StopReason.COST_CAP


def _stage_is_over(state: RunnerState) -> bool:
    limit = state.spec.modifier[state.session.stage].iterations
    return limit is not None and state.cache.per_stage[state.session.stage] >= limit


def still_expecting(state: RunnerState, reason: str) -> bool:
    """Whether a session that may propose nothing more has something left to wait for."""
    if state.in_flight or (state.held and reason in (StopReason.MAX_ITERATIONS, StopReason.EXHAUSTED)):
        return True
    if reason == StopReason.EXHAUSTED and state.colony and any(t.kind == TRYING for t in state.colony.hints):
        state.set_alarm(timezone.now() + LOOK_AT_COLONY)  # The best point may be among those.
        return True
    return False


def has_room(state: RunnerState) -> bool:
    """Whether the limits and the gate leave room for one more experiment, from whatever source."""
    most_held = 1 if state.spec.quorum.while_waiting == "pause" else MOST_WAITING
    return len(state.held) < most_held and room(state, state.session.stage) > 0


def is_time(state: RunnerState) -> bool:
    """Sets the alarm where it is too soon: by `every`, or after a failed proposal."""
    cache = state.cache
    delay = max(state.spec.every or 0.0, retry_delay(cache.failures, settings.RETRY_SECONDS))
    if not delay:
        return True
    if cache.last_proposed and (due := cache.last_proposed + timedelta(seconds=delay)) > timezone.now():
        state.set_alarm(due)
        return False
    return not proposing(state)


def may_ask_strategy(state: RunnerState) -> bool:
    if state.stalled or holds_back_proposals(state):
        return False
    if until := state.session.waits_until:
        state.set_alarm(until)
        return False
    if not proposing(state):
        return True
    # Under a cap, one call goes first: until its cost is known, nothing can be reserved for the others.
    cost_unknown = state.caps.capped and not state.cache.per_stage[state.session.stage]
    return state.strategy.concurrent and not cost_unknown

"""The method: propose, gate, measure, compare, inspect, decide, record.

`step` reads what is stored, then settles one thing or names one job to start. It runs inside the
runner's transaction, so whatever it decides is stored whole or not at all. Each run applies its
mutation to a throwaway copy, so there is nothing to roll back. `settle` records the decision.
"""

from django.utils import timezone

from sessions.engine import verdict
from sessions.engine.hiding.blame import EXPOSED
from sessions.engine.measurement import Purpose
from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.strategies.lookahead import is_timed
from sessions.engine.verdict import Comparison, RunNeeded, Verdict
from sessions.governor import Hold, Reject
from sessions.models import Experiment, Phase, Status, StopReason
from sessions.steps import inspecting, intake, lookahead, pacing, upkeep
from sessions.steps.borrowing import borrow
from sessions.steps.opening.epoch import open_epoch
from sessions.steps.proposing import Proposing
from sessions.steps.state import Move, RunnerState, Step, Unlocked
from sessions.steps.studying import study
from sessions.steps.verdicts import settle


def step(state: RunnerState) -> Move:
    session = state.session
    if session.status == Status.QUARANTINED:
        return upkeep.wind_down(state)
    if session.pausing or state.leaving:
        # No run starts, but one that has ended still gets its verdict.
        move = advance(state)
        return move if move is Step.AGAIN or isinstance(move, Unlocked) else upkeep.wind_down(state)
    if session.stop_reason:
        return upkeep.close(state)
    if state.seconds >= state.deadline:
        session.stop_reason = StopReason.BUDGET
        return Step.AGAIN
    if lookahead.awaited(state):
        return Step.WAIT
    return (
        upkeep.restore(state)
        or open_epoch(state)
        or (propose(state, ahead=True) if lookahead.due(state) else None)
        or lookahead.early_opinion(state)
        or upkeep.look_at_best(state)
        or study(state)
        or advance(state)
        or (propose(state) if len(state.in_flight) < state.spec.parallel else None)
        or upkeep.wind_down(state)
    )


def advance(state: RunnerState) -> Move | None:
    """Take the oldest open experiment that can move one step further."""
    for experiment in list(state.cache.open.values()):
        if not state.busy_with(experiment.number) and not lookahead.queued(state, experiment):
            cleared = experiment.phase == Phase.MEASURING
            if move := measure(state, experiment) if cleared else gate(state, experiment):
                return move
    return None


def propose(state: RunnerState, *, ahead: bool = False) -> Move | None:
    """In order: a submitted edit, a branch to merge, a win from the colony, or the strategy's next idea."""
    limit = pacing.limit_reached(state)
    if limit in ("", StopReason.EXHAUSTED) and pacing.has_room(state) and pacing.is_time(state):
        if state.submissions:
            return intake.take_submission(state, state.submissions[0])
        if move := intake.transplant(state) or borrow(state):
            return move
        if not limit:
            return (
                (None if ahead else upkeep.keep_up(state))
                or state.load_strategy()
                or (Proposing(state, ahead) if pacing.may_ask_strategy(state) else None)
            )
    if limit and not pacing.still_expecting(state, limit):
        state.session.stop_reason = limit
        return Step.AGAIN
    return None


def gate(state: RunnerState, experiment: Experiment) -> Move | None:
    """Nothing of a mutation runs before the governor allows it."""
    number = experiment.number
    if experiment.phase == Phase.PROPOSED and (move := line_up(state, experiment)):
        return move
    if number not in state.held or state.held[number] <= timezone.now():
        state.held.pop(number, None)
        match state.governor.review(state.session, experiment):
            case Reject(reason):
                return settle(state, experiment, Outcome.REJECTED, reason, [Flag.REFUSED])
            case Hold(until):
                state.held[number], experiment.phase = until, Phase.WAITING
                experiment.save(update_fields=["phase"])
            case _:
                return measure(state, experiment)
    state.set_alarm(state.held[number])
    return None


def line_up(state: RunnerState, experiment: Experiment) -> Move | None:
    """Catch up with what has happened since it was proposed, before anyone reviews or measures it."""
    if not experiment.author and pacing.limit_reached(state) == StopReason.TARGET_SCORE:
        why = "The target score was reached before this one was measured."
        return settle(state, experiment, Outcome.REJECTED, why, [Flag.UNFINISHED])
    return intake.move_onto_best(state, experiment) or (
        upkeep.keep_up(state) if lookahead.enabled(state) else None
    )


def measure(state: RunnerState, experiment: Experiment) -> Move | None:
    """Run it until the comparison is clear. A failed run ends that at once."""
    own = state.cache.of_candidate(experiment)
    score = next((reading.score for reading in reversed(own) if reading.score is not None), None)
    if own and (last := own[-1]).error:
        if last.error.startswith(EXPOSED):
            outcome = Outcome.DISCARDED if last.error == EXPOSED else Outcome.CRASHED
            return settle(state, experiment, outcome, last.error, [Flag.TAMPERING])
        if last.purpose != Purpose.CHECKS:
            return settle(state, experiment, Outcome.CRASHED, last.error)
        why = f"It scored well, but failed the checks. {last.error}"
        return settle(state, experiment, Outcome.DISCARDED, why, [Flag.FAILED_CHECKS], score=score)
    if cut := next((run.stop for run in state.cache.readings[experiment.number] if run.cut_short), None):
        experiment.forecast = cut["forecast"]
        return settle(state, experiment, Outcome.DISCARDED, cut["reason"], [Flag.STOPPED_EARLY])

    if merging := intake.merge_with_best(state, experiment):
        return merging
    outdated = intake.outdated(state, experiment)
    result = compare(state, experiment, outdated)
    if not isinstance(result, RunNeeded):
        return decide(state, experiment, result, outdated)
    if outdated and result.purpose == Purpose.CONFIRM and result.place is None:
        return intake.carry_over(state, experiment, score)
    confirming = any(job.doing == Purpose.CONFIRM for job in state.in_flight)
    if result.purpose == Purpose.CONFIRM and confirming and not state.runs_apart:
        return None  # If the other candidate is kept, this run may be unnecessary.
    return inspecting.run_for(state, experiment, result)


def compare(state: RunnerState, experiment: Experiment, outdated: bool) -> Verdict | RunNeeded:
    """Compare the candidate with the best, or with its parent if the best has changed meanwhile."""
    cache, session = state.cache, state.session
    comparison = Comparison(
        experiment=experiment.number,
        candidate=experiment.candidate,
        best=(experiment.parent,) if outdated else tuple(session.front),
        simpler=experiment.base == session.best
        and (experiment.origin == "ablation" or cache.simpler(experiment)),
        crowded=state.crowded,
        names=tuple(state.spec.goals),
        timing=is_timed(state.spec, cache.first.units if cache.first else {}),
    )
    return verdict.judge(cache.stats, comparison)


def decide(state: RunnerState, experiment: Experiment, result: Verdict, outdated: bool) -> Move | None:
    """To be kept, a winner must also be current, and pass the checks and the inspection."""
    own = state.cache.of_candidate(experiment)
    if not result.keep:
        broken = list(dict.fromkeys(sentence for reading in own for sentence in reading.violations))
        why, flags = " ".join([*broken, result.rationale]), [*result.flags, *[Flag.INFEASIBLE] * bool(broken)]
        return settle(state, experiment, Outcome.DISCARDED, why, flags, score=result.score, judged=result)
    if outdated:
        return intake.carry_over(state, experiment, result.score)
    if run := inspecting.pending_run(state, experiment):
        return None if run.experiment is None and state.busy_with(None) else run
    if not inspecting.is_judged(state, experiment):
        return inspecting.judging(state, experiment)
    if objection := inspecting.objection(state, experiment, result):
        return objection
    return settle(
        state, experiment, Outcome.KEPT, result.rationale, result.flags, score=result.score, judged=result
    )

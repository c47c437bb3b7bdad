"""The loop's steps that belong to no experiment: rechecks, the holdout, restores and the closing runs."""

import time

from sessions.engine import verdict
from sessions.engine.limits import NOISY_HOLDOUT_RUNS
from sessions.engine.measurement import Purpose
from sessions.engine.verdict import RunNeeded
from sessions.models import Phase, Session, StopReason
from sessions.steps.measuring import Measuring
from sessions.steps.publishing import PUBLISH_EVERY_SECONDS, Publishing
from sessions.steps.rejudging import note_doubt, rejudge_keeps
from sessions.steps.state import Move, RunnerState, Step
from sessions.steps.verdicts import rescore
from sessions.store import records


def keep_up(state: RunnerState) -> Move | None:
    """Before the next idea, refresh the best's readings and the git branch where either is stale."""
    if state.busy_with(None):
        return None
    if wanted := verdict.upkeep(state.cache.stats, tuple(state.session.front), state.spec.parallel > 1):
        return Measuring(state, wanted)
    if state.unpublished and time.monotonic() - state.published_at > PUBLISH_EVERY_SECONDS:
        return Publishing(state)
    return None


def look_at_best(state: RunnerState) -> Move | None:
    """The best's next run: a recheck after setbacks, a repeat once scores prove noisy, or its holdout."""
    session = state.session
    if state.busy_with(None):
        return None
    if session.doubted and not session.stop_reason:
        last = state.cache.own.get((session.best, Purpose.RECHECK))
        alone = not state.cache.stats.deterministic or bool(last and last.error)
        return Measuring(state, RunNeeded(session.best, Purpose.RECHECK, alone=alone))
    if move := rejudge_keeps(state):
        return move
    for checkpoint in session.front if state.spec.evaluator.holdout else ():
        if (checkpoint, Purpose.HOLDOUT) not in state.cache.own:
            return Measuring(
                state, RunNeeded(checkpoint, Purpose.HOLDOUT, alone=not state.cache.stats.deterministic)
            )
    return None


def restore(state: RunnerState, *, now: bool = False) -> Move | None:
    """A live system gets the best back between experiments, and before the runner lets go."""
    if not state.session.needs_restore or state.restore_failed or state.in_flight:
        return None
    between = not any(experiment.phase == Phase.MEASURING for experiment in state.cache.open.values())
    if now or state.recovering or (between and state.session.baseline_score is not None):
        return Measuring(state, RunNeeded(state.session.best, Purpose.RESTORE, alone=True))
    return None


def wind_down(state: RunnerState) -> Move:
    if state.in_flight:
        return Step.WAIT
    # After git has failed, a session that only waits leaves the next try to `keep_up`, or to its end.
    owed = state.unpublished and (state.session.stop_reason or not state.session.branch_fault)
    return restore(state, now=True) or (Publishing(state) if owed else Step.WAIT)


def close(state: RunnerState) -> Move:
    """The readings that won are biased, so the final score comes from fresh ones."""
    session = state.session
    running = [
        job.checkpoint for job in state.in_flight if isinstance(job, Measuring) and job.doing == Purpose.FINAL
    ]
    if len(running) < len(state.in_flight):
        return Step.WAIT
    cut_short = session.stop_reason in (StopReason.USER, StopReason.ERROR) or state.closing_unaffordable
    if session.baseline_score is not None and not cut_short:
        if looking := look_at_best(state):
            return looking
        stats, coarse = state.cache.stats, state.cache.counts_cases
        wanted = verdict.closing(stats, session.baseline, session.best, running, coarse=coarse)
        wanted = wanted or _steady_holdout(state)
        if wanted and state.seconds + state.run_seconds / 2 <= state.spec.budget:
            return Measuring(state, wanted)
    if (move := wind_down(state)) is Step.WAIT and not running:
        note_doubt(state)
        rescore(state)
        records.finish(session)
    return move


def _steady_holdout(state: RunnerState) -> RunNeeded | None:
    """Under noise, one reading a side could show a loss on the holdout where there is a gain."""
    session = state.session
    if not (state.spec.evaluator.holdout and state.cache.stats.cautious) or session.best == session.baseline:
        return None
    return another_holdout(session, (session.baseline, session.best))


def another_holdout(session: Session, pair: tuple[str, str]) -> RunNeeded | None:
    """For whichever of two states has fewer readings there, until both have enough."""
    made = session.readings.filter(epoch=session.epoch, purpose=Purpose.HOLDOUT, crowded=False)
    counts = {checkpoint: made.filter(checkpoint=checkpoint).count() for checkpoint in pair}
    fewest = min(counts, key=counts.__getitem__)
    return RunNeeded(fewest, Purpose.HOLDOUT, alone=True) if counts[fewest] < NOISY_HOLDOUT_RUNS else None

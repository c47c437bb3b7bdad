"""Applying a verdict: setting the new best, recording it, and reporting it to the governor."""

from collections.abc import Iterable

from sessions.engine import verdict
from sessions.engine.guards.probe import never_moved
from sessions.engine.numbers import same
from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.verdict import Verdict
from sessions.models import Experiment
from sessions.steps.state import RunnerState, Step
from sessions.store import cautions
from sessions.store.records import record_experiment

UNMOVED_CHANGES = 3


def settle(
    state: RunnerState,
    experiment: Experiment,
    decision: Outcome,
    rationale: str,
    flags: Iterable[str] = (),
    *,
    score: float | None = None,
    judged: Verdict | None = None,
) -> Step:
    """`judged` is the verdict that decided it, if one did. Its figures are the ones stored."""
    session, cache = state.session, state.cache
    experiment.decision, experiment.rationale, experiment.score = decision, rationale, score
    experiment.flags = [*experiment.flags, *flags]
    experiment.best_before = experiment.best_after = session.best_score
    if judged and judged.against is not None:
        experiment.best_before = judged.against
        if judged.rival == session.best:
            experiment.best_after = judged.against
    if decision == Outcome.KEPT:
        assert judged, "only a verdict keeps"
        set_best(state, list(judged.best), experiment)
        experiment.best_after, state.unpublished = session.best_score, True
    session.noise = cache.stats.noise
    record_experiment(session, experiment, cache.readings[experiment.number])
    cache.close(experiment)
    _watch_the_score(state)
    state.held.pop(experiment.number, None)
    state.combined.pop(experiment.number, None)
    state.early_opinions.pop(experiment.number, None)
    state.stalled = None
    state.governor.observe(session, experiment, cache.history, _slip(state))
    return Step.AGAIN


def _watch_the_score(state: RunnerState) -> None:
    """Say so once a few working changes have all left it where it was, until one moves it."""
    cache, first = state.cache, state.cache.first
    if state.score_has_moved or first is None or first.score is None:
        return
    working = [trial for trial in cache.history if trial.score is not None]
    if exact := cache.stats.deterministic:
        others = {goal: first.metrics[goal] for goal in list(state.spec.goals)[1:]}
        pairs = [(trial.score or 0.0, first.score) for trial in working]
        pairs += [(trial.metrics.get(goal, was), was) for trial in working for goal, was in others.items()]
        moved = not all(same(*pair) for pair in pairs)
    else:  # Every reading differs, so only a gain shows it.
        moved = any(trial.decision == Outcome.KEPT and Flag.TIE not in trial.flags for trial in working)
    if moved:
        state.score_has_moved = True
        cautions.withdraw(state.session, cautions.SCORE)
    elif exact and len(working) >= UNMOVED_CHANGES:
        cautions.give(state.session, cautions.SCORE, never_moved(state.spec, first.score, first.line))


def _slip(state: RunnerState) -> float:
    session, stats = state.session, state.cache.stats
    lately = stats.level(session.best) if stats.noise else None
    return (
        max(0.0, state.spec.sign * (session.best_score - lately[0])) if lately and session.best_score else 0.0
    )


def set_best(state: RunnerState, front: list[str], winner: Experiment | None = None) -> None:
    session = state.session
    session.front = front
    if winner and winner.candidate == session.best:
        session.best_number = winner.number
    else:
        session.best_number = session.numbers_of([session.best]).get(session.best)
    rescore(state)


def rescore(state: RunnerState) -> None:
    """Bring the session's headline figures up to its readings."""
    session, cache = state.session, state.cache
    if cache.stats.level(session.baseline) is None or cache.stats.level(session.best) is None:
        return
    final = verdict.final(cache.stats, session.baseline, session.best)
    session.baseline_score, session.best_score, session.noise = final.start, final.end, cache.stats.noise
    session.interval = list(final.interval) if final.interval else None
    session.gain_interval = list(final.gain_interval) if final.gain_interval else None
    show_holdout(state)


def show_holdout(state: RunnerState) -> None:
    session = state.session
    if state.spec.evaluator.holdout:
        session.holdout_start, session.holdout_end = map(
            session.holdout_score, (session.baseline, session.best)
        )

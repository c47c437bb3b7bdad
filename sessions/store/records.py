"""The last write to an experiment and to a session, for the runner and the entry points alike."""

from collections.abc import Sequence

from django.utils import timezone

from sessions.analysis.result import summary
from sessions.engine.lessons import lesson
from sessions.engine.measurement import COMPARED, Purpose
from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.text import storable
from sessions.governor import governor
from sessions.models import Experiment, Phase, Reading, Session, Status, StopReason
from sessions.models.experiment import TRIAL_TEXT
from sessions.store import charges, events

_VERDICT_FIELDS = (
    *("phase", "decision", "rationale", "lesson", "flags", "source", "score", "metrics", "feedback"),
    *("inspection", "forecast"),
    *("best_before", "best_after", "checkpoint_after", "seconds", "elapsed", "spent", "finished_at"),
    *("tokens", "dollars", "api_calls", "unpriced"),
)


def record_experiment(session: Session, experiment: Experiment, readings: Sequence[Reading]) -> None:
    """Close an experiment whose decision, rationale and scores are set, after any change of best."""
    own = [reading for reading in readings if reading.checkpoint == experiment.candidate]
    if scored := [reading for reading in own if reading.score is not None]:
        experiment.metrics, experiment.feedback = scored[-1].metrics, scored[-1].feedback
    if own and (own[-1].error or own[-1].cut_short):
        experiment.feedback = own[-1].log[-TRIAL_TEXT:]
    if session.spec.evaluator.checks and _unchecked(experiment, own):
        experiment.flags = [*experiment.flags, Flag.UNCHECKED]
    experiment.rationale = storable(experiment.rationale, 4000)
    experiment.lesson = lesson(
        session.spec,
        experiment.decision,
        experiment.flags,
        experiment.rationale,
        experiment.score,
        experiment.best_before,
        experiment.branches,
    )
    experiment.phase, experiment.finished_at = Phase.DONE, timezone.now()
    experiment.checkpoint_after = session.best
    experiment.seconds += sum(reading.seconds for reading in readings)
    experiment.cost = charges.spent_on(session, experiment.number)
    experiment.elapsed, experiment.spent = session.seconds, session.dollars
    experiment.save(update_fields=_VERDICT_FIELDS)

    session.iterations += 1
    events.emit(session, events.EXPERIMENT_RECORDED, experiment.record(readings))
    if experiment.decision == Outcome.KEPT:
        session.improvements += 1
        gain = {
            "name": session.name,
            "metric_name": session.spec.metric_name,
            "iteration": experiment.number,
            "description": experiment.description,
            "metric": experiment.score,
            "baseline_before": experiment.best_before,
            "baseline_after": experiment.best_after,
        }
        events.emit(session, events.IMPROVEMENT, gain)


def _unchecked(experiment: Experiment, own: Sequence[Reading]) -> bool:
    """Only a winner runs the checks, so a loser's score may be that of broken code."""
    lost = experiment.decision == Outcome.DISCARDED and experiment.score is not None
    return (
        lost and Flag.FAILED_CHECKS not in experiment.flags and all(r.purpose != Purpose.CHECKS for r in own)
    )


def abandon_open_experiments(session: Session, why: str) -> None:
    governor().withdraw(session)
    for experiment in session.experiments.filter(decision="").order_by("number"):
        readings = list(experiment.readings())
        scores = [r.score for r in readings if r.checkpoint == experiment.candidate and r.score is not None]
        experiment.decision = Outcome.DISCARDED if scores else Outcome.REJECTED
        experiment.score = scores[-1] if scores else None
        experiment.rationale = f"{why} before this one {'had its verdict' if scores else 'was measured'}."
        experiment.flags = [*experiment.flags, Flag.UNFINISHED]
        experiment.best_before = experiment.best_after = session.best_score
        record_experiment(session, experiment, readings)


def finish(session: Session) -> None:
    """End a session whose `stop_reason` is set. Any runner loses its claim."""
    with session.changing():
        reason = StopReason(session.stop_reason)
        abandon_open_experiments(session, f"The session {reason.label}")
        ends = {StopReason.USER: Status.STOPPED, StopReason.ERROR: Status.FAILED}
        session.status = ends.get(reason, Status.COMPLETED)
        session.message = session.message or "\n".join(
            filter(None, [unsteadiness(session, session.best), _shortfall(session)])
        )
        session.finished_at = timezone.now()
        session.claim, session.wake_at, session.pausing = "", None, False
        events.emit(session, events.SESSION_COMPLETE, summary(session))


def unsteadiness(session: Session, checkpoint: str) -> str:
    """A score comes from the runs that worked, so it takes this to show that others did not."""
    runs = session.readings.filter(epoch=session.epoch, checkpoint=checkpoint)
    runs = runs.filter(purpose__in=COMPARED)
    errors = list(runs.order_by("id").values_list("error", flat=True))
    if not (crashes := [*filter(None, errors)]):
        return ""
    which = "The best state" if checkpoint == session.best else "This state"
    return f"{which} crashed in {len(crashes)} of its {len(errors)} runs. {crashes[-1]}"


def _shortfall(session: Session) -> str:
    """Where the reason for the end would leave a person puzzled."""
    if session.stop_reason in (StopReason.USER, StopReason.ERROR):
        return ""
    if session.baseline_score is None:
        limit = "budget" if session.stop_reason == StopReason.BUDGET else "cost_cap"
        return f"It ended before the baseline was measured. Raise {limit}, and run it again."
    if session.stop_reason == StopReason.COST_CAP and session.unpriced:
        cap = session.spec.cost_cap
        if cap.max_dollars:
            return "max_dollars cannot be applied, since a cost was reported with no dollars."
        if not (cap.max_tokens or cap.max_api_calls):
            return (
                "Its cost is unknown, and may have reached the default cap. To go further, have the "
                "modifier report its dollars (0 if it is free), or set cost_cap.max_api_calls."
            )
    return ""

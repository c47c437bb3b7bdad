"""The loop's governor: the gate, and the hand-over to admission, risk, trust and spend."""

from collections.abc import Sequence
from pathlib import Path

from governance import admission, decisions, risk, spend
from governance.apply import applying
from governance.models import Decision, State, Subject
from governance.trust import scores
from governance.trust.immune import Immune
from sessions.access import Actor
from sessions.engine.checkpoint import Files
from sessions.engine.spec import Spec
from sessions.engine.strategies.base import Mutation, Trial
from sessions.governor import Allow, Hold, Reject, Risk
from sessions.models import Charge, Experiment, Reading, Session, Workspace

MOST_DOUBTED = 10


class PolicyGovernor:
    def __init__(self) -> None:
        self._watching: tuple[object, Immune] | None = None

    def admit(self, actor: Actor, workspace: Workspace, spec: Spec, directory: Path) -> None:
        admission.admit(actor, workspace, spec, directory)

    def assess(self, spec: Spec, before: Files, mutation: Mutation) -> Risk:
        return risk.assess(spec, before, mutation)

    def review(self, session: Session, experiment: Experiment) -> Allow | Hold | Reject:
        threshold = session.spec.risk_limit
        if threshold is None or (threshold > 0 and experiment.risk <= threshold):
            return Allow()
        question = _question(session, experiment)
        asked = session.decisions.filter(number=experiment.number, hash=question.hash).first()
        decision = asked or decisions.ask(session, question)
        if decision.overdue:
            decisions.expire(session, decision)
        if decision.pending and decision.expires_at:
            return Hold(decision.expires_at)
        return Allow() if decision.state == State.APPROVED else Reject(decision.outcome)

    def observe(
        self, session: Session, experiment: Experiment, history: Sequence[Trial], slip: float = 0.0
    ) -> None:
        self._immune(session).observe(experiment, history, slip)

    def question_win(
        self, session: Session, experiment: Experiment, doubts: list[str], measured: str
    ) -> None:
        # A modifier that keeps trying one trick must not fill the inbox.
        if session.decisions.filter(kind=Subject.WIN, state=State.PENDING).count() < MOST_DOUBTED:
            decisions.ask(session, _about(session, experiment, Subject.WIN, doubts, [measured]))

    def can_apply(self, experiment: Experiment) -> bool:
        return applying.can_apply(experiment)

    def observe_recheck(self, session: Session, reading: Reading) -> None:
        self._immune(session).observe_recheck(reading)

    def observe_charge(self, session: Session, charge: Charge) -> None:
        spend.observe_charge(session, charge)

    def quarantine(self, session: Session, reason: str) -> None:
        scores.quarantine(session, reason)

    def applied(self, session: Session) -> int:
        last = applying.applied(session)
        return (last and last.number) or 0

    def withdraw(self, session: Session) -> None:
        # An apply is about the project, and a suspect win can still be applied, so both outlive the session.
        for decision in session.decisions.filter(state=State.PENDING).exclude(
            kind__in=(Subject.APPLY, Subject.WIN)
        ):
            why = "The session ended or was rebaselined before this was decided."
            decisions.close(session, decision, State.WITHDRAWN, why)

    def _immune(self, session: Session) -> Immune:
        # Only a release from quarantine changes Immune's state from outside, and it increments `inbox`.
        state = (id(session), session.epoch, session.inbox)
        if self._watching is None or self._watching[0] != state:
            self._watching = state, Immune(session)
        return self._watching[1]


def _question(session: Session, experiment: Experiment) -> Decision:
    reasons = list(experiment.risk_reasons)
    if experiment.origin == "merge":
        reasons.append(f"This is experiment {experiment.source}, which won, merged onto a newer best.")
    if experiment.base != experiment.parent:
        reasons.append(
            "It builds on a version other than the best. The diff shows every difference from the best."
        )
    return _about(
        session, experiment, Subject.MUTATION, [experiment.warning] if experiment.warning else [], reasons
    )


def _about(
    session: Session, experiment: Experiment, kind: Subject, warnings: list[str], reasons: list[str]
) -> Decision:
    return decisions.draft(
        session,
        kind,
        number=experiment.number,
        description=experiment.description,
        warnings=warnings,
        reasons=reasons,
        risk=experiment.risk,
        diff=experiment.base_diff,
        before=experiment.base,
        after=experiment.candidate,
        requested_by=experiment.author,
    )

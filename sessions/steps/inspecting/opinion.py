"""The job of getting a second opinion on a winner that the rules have passed."""

from typing import Any

from sessions.analysis.background import StoredBackground
from sessions.engine.cost import CapReached
from sessions.engine.inspection.findings import Inspection, Weight
from sessions.engine.strategies.base import ProposalRequest
from sessions.engine.strategies.briefing import Project
from sessions.engine.strategies.opinion import Question, unanswered
from sessions.models import Checkpoint, Experiment
from sessions.steps.proposing import SessionBudget, current_instructions
from sessions.steps.state import Job, Move, RunnerState, Step, Unlocked
from sessions.store import charges


def second_opinion(state: RunnerState, experiment: Experiment, inspection: Inspection) -> Move | None:
    """None while it must wait for another call of the model."""
    if state.opinion_stage is None:
        off = state.spec.evaluator.second_opinion is False
        why = "It is turned off." if off else "Name a model in `evaluator.second_opinion` to get one."
        experiment.inspection = _joined(inspection, unanswered(why))
        return Step.AGAIN
    early = state.early_opinions.pop(experiment.number, None)
    # One that was given before the rules had their notes, or that failed, is asked for again.
    if early and (early.of(Weight.SUSPECT) or (early.second_opinion == "honest" and not inspection.findings)):
        _store(experiment, inspection, early)
        return Step.AGAIN
    return ask(state, experiment, inspection)


def ask(state: RunnerState, experiment: Experiment, inspection: Inspection | None = None) -> Move | None:
    """With no inspection yet, the model is asked while the winner's last run is in flight."""
    if state.second_model is None:
        return Unlocked(state.load_second_model)
    if _goes_alone(state) and any(job.calls_model for job in state.in_flight):
        return None
    return Asking(state, experiment, inspection)


def _joined(rules: Inspection, opinion: Inspection) -> dict[str, Any]:
    return Inspection(
        looked_at=rules.looked_at + opinion.looked_at,
        not_looked_at=rules.not_looked_at + opinion.not_looked_at,
        findings=opinion.findings + rules.findings,
        second_opinion=opinion.second_opinion,
    ).model_dump(mode="json")


def _goes_alone(state: RunnerState) -> bool:
    """Whether it may not overlap another call of a model, with which it would share a login or the cap."""
    model = state.second_model
    return model is not None and (state.spec.parallel == 1 or state.near_cap or not model.concurrent)


def holds_back_proposals(state: RunnerState) -> bool:
    """New proposals must not keep a winner waiting for its turn."""
    inspections = (experiment.inspection for experiment in state.cache.open.values())
    waiting = any(one and not one.get("second_opinion") for one in inspections)
    return (waiting or any(isinstance(job, Asking) for job in state.in_flight)) and _goes_alone(state)


def _store(experiment: Experiment, rules: Inspection, opinion: Inspection) -> None:
    """At once, so that another runner does not pay for it again."""
    experiment.inspection = _joined(rules, opinion)
    experiment.save(update_fields=["inspection"])


class Asking(Job):
    calls_model = True

    def __init__(self, state: RunnerState, experiment: Experiment, inspection: Inspection | None) -> None:
        super().__init__(state, experiment.number, charges.OPINION)
        self.experiment, self.rules = experiment, inspection or Inspection()
        self.ahead = inspection is None
        self.has_the_cap_alone, self.short_of_money = _goes_alone(state), False

    def begin(self) -> None:
        state, experiment, cache = self.state, self.experiment, self.state.cache
        self.before = cache.measured_state(experiment.base)
        self.request = ProposalRequest(
            number=experiment.number,
            best=cache.measured_state(experiment.candidate),
            baseline=cache.measured_state(state.session.baseline),
            budget=SessionBudget(state, charges.OPINION, experiment.number),
            files=Checkpoint.load,
            background=StoredBackground(state.session, state.sandbox.snapshot),
            instructions=current_instructions(state),
            cancel=self.cancel,
            watch=self.watch,
        )

    def work(self) -> None:
        state, request = self.state, self.request
        assert state.second_model, "it is loaded before the job is made"
        project = Project(state.spec, state.sandbox.snapshot, request.background)
        question = Question(project, self.before, request, self.rules.findings)
        try:
            self.opinion = question.put_to(state.second_model)
        except CapReached:
            self.short_of_money = True
            self.opinion = unanswered("The cost cap left too little to pay for it.")

    def finish(self) -> None:
        """Where nothing is stored, the loop asks again."""
        if self.ahead:
            self.state.early_opinions[self.experiment.number] = self.opinion
        elif self.short_of_money and not self.has_the_cap_alone:
            self.state.near_cap = True  # The calls beside it will give back most of what they reserved.
        elif not (self.suspended and self.opinion.second_opinion == "none"):
            _store(self.experiment, self.rules, self.opinion)

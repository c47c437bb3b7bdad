"""The job of getting a second opinion on a winner that the rules have passed."""

from sessions.analysis.background import StoredBackground
from sessions.engine.cost import CapReached
from sessions.engine.inspection.findings import Inspection
from sessions.engine.strategies.base import ProposalRequest
from sessions.engine.strategies.briefing import Project
from sessions.engine.strategies.opinion import Question, unanswered
from sessions.models import Checkpoint, Experiment
from sessions.steps.proposing import SessionBudget, current_instructions, model_calls
from sessions.steps.state import Job, Move, RunnerState, Step, Unlocked
from sessions.store import charges


def second_opinion(state: RunnerState, experiment: Experiment, inspection: Inspection) -> Move | None:
    """None while it must wait for another call of the model."""
    if state.spec.opinion_stage is None:
        off = state.spec.evaluator.second_opinion is False
        why = "It is turned off." if off else "Name a model in `evaluator.second_opinion` to get one."
        _take(state, experiment, unanswered(inspection, why))
        return Step.AGAIN
    if state.second_model is None:
        return Unlocked(state.load_second_model)
    if model_calls(state) and not state.second_model.concurrent:
        return None
    return Asking(state, experiment, inspection)


def _take(state: RunnerState, experiment: Experiment, inspection: Inspection) -> None:
    experiment.inspection = inspection.model_dump(mode="json")
    state.asked_about.add(experiment.number)


class Asking(Job):
    calls_model = True

    def __init__(self, state: RunnerState, experiment: Experiment, inspection: Inspection) -> None:
        super().__init__(state, experiment.number, charges.OPINION)
        self.experiment, self.inspection = experiment, inspection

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
        question = Question(project, self.before, request, self.inspection)
        try:
            self.inspection = question.put_to(state.second_model)
        except CapReached:
            self.inspection = unanswered(self.inspection, "The cost cap left too little to pay for it.")

    def finish(self) -> None:
        if not self.suspended:  # Its connection may have lapsed meanwhile, so it is asked again.
            _take(self.state, self.experiment, self.inspection)

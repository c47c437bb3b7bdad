"""The job of asking the strategy, and the budget that it pays from."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import UTC, timedelta
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from sessions.analysis.background import StoredBackground
from sessions.engine.checkpoint import content_hash
from sessions.engine.clock import working_time
from sessions.engine.cost import Allowance, CapReached, Cost
from sessions.engine.errors import Refused
from sessions.engine.hints import TRYING
from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.strategies.base import (
    Answer,
    Done,
    Failed,
    Later,
    Mutation,
    ProposalRequest,
    Proposed,
    Wait,
)
from sessions.engine.strategies.exploring.parents import approved
from sessions.engine.text import storable
from sessions.instructions import read_instructions
from sessions.models import Checkpoint
from sessions.models.experiment import TRIAL_TEXT
from sessions.steps import intake
from sessions.steps.state import Job, RunnerState, Stall
from sessions.steps.verdicts import settle
from sessions.store import charges, events


class SessionBudget:
    def __init__(self, state: RunnerState, kind: str, number: int) -> None:
        self.state, self.kind, self.number = state, kind, number
        self.session = copy(state.session)
        self.session.version, self.session._changing = -1, False
        # Propose only if the caps also cover this proposal's run, and one run for each open experiment.
        self.held_back = state.run_cost * (state.closing_runs + 1 + len(state.cache.open) - len(state.held))

    def left(self) -> Allowance:
        with self.state.writing(self.session):
            return charges.left(self.session).less(self.held_back)

    def reserve(self, most: Cost | None = None) -> Callable[[Cost], None]:
        with self.state.writing(self.session):
            most = charges.likely(self.session, self.kind) if most is None else most
            charge = charges.reserve(self.session, self.kind, self.number, most, self.held_back)

        def settle_at(cost: Cost) -> None:
            if cost or charge.cost:
                with self.state.writing(self.session):
                    charges.settle(self.session, charge, cost, self.state.governor)

        return settle_at


def room(state: RunnerState, stage: int) -> int:
    """How many more experiments the limits allow, counting those being proposed."""
    cache, stages = state.cache, state.spec.modifier
    limit = stages[stage].iterations if stage < len(stages) else None
    left = state.spec.max_iterations - cache.proposed
    if limit is not None:
        left = min(left, limit - cache.per_stage[stage])
    return left - len(proposing(state))


def proposing(state: RunnerState) -> list["Proposing"]:
    return [job for job in state.in_flight if isinstance(job, Proposing)]


def current_instructions(state: RunnerState) -> str:
    """As they are now or, while an editor is replacing the file, as they last were."""
    with suppress(Refused, OSError):
        text = read_instructions(state.spec, Path(state.session.directory), state.sandbox.snapshot.secrets)
        if state.instructions not in (None, text):
            events.emit(state.session, "session.instructions_changed", {"hash": content_hash(text.encode())})
        state.instructions = text
    return state.instructions or ""


class Proposing(Job):
    number: int
    calls_model = True

    def __init__(self, state: RunnerState, ahead: bool = False) -> None:
        super().__init__(state, state.next_number(), "proposing")
        self.stage, self.ahead = state.session.stage, ahead
        self.origin = state.spec.modifier[self.stage].strategy
        self.answer: Answer | None = None
        self.drafts: list[intake.ExperimentDraft] = []
        self.seconds = 0.0

    def begin(self) -> None:
        state, session, cache = self.state, self.state.session, self.state.cache
        self.strategy, self.front = state.strategy, list(session.front)
        self.request = ProposalRequest(
            number=self.number,
            best=cache.measured_state(session.front[self.number % len(session.front)]),
            baseline=cache.measured_state(session.baseline),
            budget=SessionBudget(state, self.origin, self.number),
            files=Checkpoint.load,
            history=cache.history.copy() if self.ahead or state.spec.parallel > 1 else cache.history,
            elsewhere=[hint.trial for hint in state.colony.hints] if state.colony else (),
            background=StoredBackground(session, state.sandbox.snapshot),
            instructions=current_instructions(state),
            notes=state.notes,
            noise=cache.stats.noise,
            room=1 if state.spec.every else room(state, self.stage),
            seed=session.seed,
            cancel=self.cancel,
            watch=self.watch,
            measured=cache.stored_state,
        )

    def work(self) -> None:
        started = working_time()
        elsewhere = self.state.hidden_text.from_trials(self.request.elsewhere)
        with suppress(CapReached):
            self.answer = self.strategy.propose(
                replace(self.request, compost=self.state.compost, elsewhere=elsewhere)
            )
        self.seconds = working_time() - started
        if isinstance(self.answer, Proposed):
            self.drafts = [self._draft(mutation) for mutation in self.answer.mutations]
        elif isinstance(self.answer, Failed):
            failure = Mutation("The modifier failed", self.request.best.files, model=self.answer.model)
            self.drafts = [self._draft(failure)]

    def _draft(self, mutation: Mutation) -> intake.ExperimentDraft:
        request = self.request
        named = {mutation.parent, mutation.second_parent} - {"", request.best.checkpoint}
        if named and not named <= {request.baseline.checkpoint, *self.front, *approved(request.history)}:
            error = "It names a parent that is not an approved state of this session."
            mutation = replace(mutation, parent="", second_parent="", error=error)
        return intake.draft(self.state, mutation, request.best, self.origin)

    def finish(self) -> None:
        state = self.state
        match self.answer:
            case Proposed(log=log):
                for place, draft in enumerate(self.drafts[: max(1, room(state, self.stage))]):
                    draft.experiment.seconds = self.seconds / len(self.drafts)
                    self._submit(draft, state.next_number() if place else self.number, log)
            case Failed() if self.suspended:
                pass  # Its connection may have lapsed meanwhile, so it is asked again.
            case Failed() as failure:
                self._record(failure)
            case Later() as later:
                self._defer(later)
            case Done():
                state.session.stage = max(state.session.stage, self.stage + 1)
            case Wait():
                state.stalled = Stall.WAITING if state.cache.history == self.request.history else None
            case None:
                state.stalled = Stall.CAP_REACHED

    def _submit(self, draft: intake.ExperimentDraft, number: int, log: str) -> None:
        colony = None if draft.objection else self.state.colony
        if colony and (hint := colony.warns_of(draft.experiment)):
            if draft.experiment.params is not None and hint.trial not in self.request.elsewhere:
                return  # A sibling took the point a moment ago. Asking a sweep again costs nothing.
            did = "is trying" if hint.kind == TRYING else "has just failed with"
            why = f"{hint.sibling.name} {did} the same change, in its experiment {hint.trial.number}."
            draft = replace(draft, flag=Flag.AVOIDED, objection=why)
        intake.submit(self.state, draft, number, self.stage, log)

    def _defer(self, later: Later) -> None:
        """A time that has already passed must not have the strategy asked again without a break."""
        session, soonest = self.state.session, timezone.now() + timedelta(seconds=settings.RETRY_SECONDS)
        session.deferred_until = max(later.until.astimezone(UTC), soonest)
        session.deferred_because = storable(later.why, 500)
        record = {"until": session.deferred_until.isoformat(), "message": session.deferral}
        events.emit(session, events.DEFERRED, record)

    def _record(self, failure: Failed) -> None:
        state = self.state
        (draft,) = self.drafts
        draft.experiment.seconds = self.seconds
        experiment = intake.store(state, draft, self.number, self.stage, failure.log)
        experiment.feedback = experiment.log[-TRIAL_TEXT:]
        settle(state, experiment, Outcome.CRASHED, failure.error, [Flag.MODIFIER_FAILED])
        if failure.fatal:
            state.governor.quarantine(state.session, storable(failure.error))

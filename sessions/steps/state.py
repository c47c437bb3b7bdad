"""A runner's in-memory state while it has the claim. All of it can be rebuilt from the database."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from threading import Event
from typing import Any

from django.conf import settings

from sessions.analysis.compost import earlier_trials
from sessions.engine.checkout import Snapshot
from sessions.engine.checkpoint import Files
from sessions.engine.clock import working_time
from sessions.engine.compute.dispatch import Dispatcher
from sessions.engine.cost import Cost
from sessions.engine.errors import HostFault, Refused
from sessions.engine.evaluation.command import CommandEvaluator
from sessions.engine.hiding.withholding import HiddenText, hidden_text
from sessions.engine.inspection.findings import Inspection
from sessions.engine.limits import NOISY_HOLDOUT_RUNS, caps, closing_runs, spare_runs
from sessions.engine.measurement import Evaluator
from sessions.engine.spec.strategies import resolve
from sessions.engine.strategies import make_strategy
from sessions.engine.strategies.base import Strategy, Trial
from sessions.engine.strategies.exploring import exploring
from sessions.engine.strategies.opinion import Asked
from sessions.engine.verdict import CLOSING_RUNS
from sessions.governor import governor
from sessions.models import Session, Submission
from sessions.steps.cache import SessionCache
from sessions.steps.colony import Colony
from sessions.store import charges

LIVE_LOG_BYTES = 16_000
TEST_DATA = [f"**/*.{kind}" for kind in ("json", "jsonl", "csv", "tsv", "yaml", "yml")] + [
    # Most plain text is documentation, which a prompt may quote, so its path must say that it is test data.
    f"**/{word}*{place}.{kind}"
    for word in ("test", "eval", "case", "answer", "expected", "gold", "question")
    for place in ("", "/**/*")
    for kind in ("txt", "md")
]


class ClaimLost(Exception):
    """Another runner has the session now, or it was ended. This one may write nothing more."""


@dataclass(frozen=True)
class Callables:
    """The embedded SDK's functions, in place of the spec's commands."""

    modifier: Strategy | None = None
    evaluator: Evaluator | None = None


class Job:
    """Slow work. `begin` and `finish` run in the runner's transaction; `work` outside any, in any thread."""

    alone = False
    """No other job may hold a slot beside it."""
    ahead = False
    """A call of a model that is made while runs are in flight. It takes none of the `parallel` slots."""
    essential = False
    """Neither a stop nor a shutdown cuts it short."""
    calls_model = False
    suspended = False
    """Set before `finish`: it was suspended while it worked, so its timings and its failure mean nothing."""

    def __init__(self, state: "RunnerState", number: int | None, doing: str) -> None:
        self.state, self.number, self.doing = state, number, doing
        self.since = time.time()
        self.deadline = None if state.session.stop_reason else state.deadline
        """The working time at which it is cut short. The closing runs have none."""
        self.cancel = Event()
        self.output = bytearray()

    def watch(self, chunk: bytes) -> None:
        self.output += chunk
        del self.output[:-LIVE_LOG_BYTES]

    def curves(self) -> dict[str, Any]:
        """The series that it has printed so far."""
        return {}

    def begin(self) -> None:
        """Raises CapReached."""

    def work(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError


class Step(Enum):
    AGAIN = auto()
    """Something was settled, so look again."""
    WAIT = auto()
    """Nothing can be done until a job ends, a person acts or `state.alarm` comes."""


@dataclass(frozen=True)
class Unlocked:
    """Work that is too slow for the write lock, but needs no slot: a diff, a merge, an import.

    The runner commits, calls `work`, and calls what that returns at the start of its next transaction.
    No job ends in between, so the best state is still the same.
    """

    work: Callable[[], Callable[[], object] | None]


Move = Job | Step | Unlocked


class Stall(Enum):
    """Why asking the strategy again is useless until something changes."""

    WAITING = auto()
    CAP_REACHED = auto()


class RunnerState:
    def __init__(self, session: Session, callables: Callables) -> None:
        self.session, self.spec, self.claim = session, session.spec, session.claim
        self.callables = callables
        self.governor = governor()
        self.cache = SessionCache(session)
        self.sandbox = Dispatcher(self.spec, Snapshot.open(session.snapshot_folder), settings.HOME)
        self.evaluator = callables.evaluator or CommandEvaluator(
            self.sandbox, watching=self.spec.evaluator.watch_inputs
        )
        self.colony = Colony(session) if session.colony else None
        self._earlier = earlier_trials(session)
        self._hidden_text: dict[bool, HiddenText] = {}
        self.caps = caps(self.spec)
        self.run_cost = self.cost_of(charges.RUN)
        self._strategies: dict[int, Strategy] = {}
        # A function that takes the modifier's place also takes that of the modifier's model.
        replaced = callables.modifier and self.spec.opinion_stage in self.spec.modifier
        self.opinion_stage = None if replaced else self.spec.opinion_stage
        self.second_model: Asked | None = None
        self.early_opinions: dict[int, Inspection] = {}
        """Second opinions that were given beside a run, until the rules have judged that experiment."""
        self.near_cap = False
        """A cap has refused a second opinion while other calls held reservations."""

        self.in_flight: list[Job] = []
        self.alarm: datetime | None = None
        self.leaving = False
        """The worker is wanted elsewhere, so nothing new starts."""
        self.recovering = True
        """The last runner may have died with a candidate deployed."""
        self.restore_failed = False
        self.probed = False
        self.inputs_due = 0.0
        """When a losing run is next followed by a look at the files that are not frozen."""
        self.score_has_moved = False
        self.unpublished = session.ever_kept
        self.published_at = time.monotonic()
        self.stalled: Stall | None = None
        self.closing_unaffordable = False
        """A cap has refused a closing run."""

        self.combined: dict[int, tuple[str, Files | None]] = {}
        """For an open experiment on an older best: the best that it was last merged with, and the result."""
        self.transplanted: set[int] = set()
        """The experiments that have been looked at for a merge with the best."""
        self.inbox = -1
        self.notes: list[str] = []
        self.instructions: str | None = None
        self.submissions: list[Submission] = []
        self.held: dict[int, datetime] = {}
        """Experiments at the gate, each with the time to ask again."""
        self._worked, self._since = session.seconds, working_time()
        self._idle = False

    @contextmanager
    def writing(self, session: Session) -> Iterator[None]:
        """A transaction that only the holder of the claim can open. Each thread brings its own object."""
        with session.changing():
            if session.claim != self.claim:
                raise ClaimLost
            yield

    def read_inbox(self) -> None:
        session = self.session
        if self.inbox != session.inbox:
            self.inbox, self.stalled, self.held = session.inbox, None, {}
            self.notes = list(session.notes.order_by("id").values_list("text", flat=True))
            self.submissions = list(session.submissions.filter(number=None).order_by("id"))

    @property
    def strategy(self) -> Strategy:
        return self._strategies[self.session.stage]

    def load_strategy(self) -> Unlocked | None:
        """That of the current stage, unless it is loaded. Its imports can take seconds."""
        stage = self.session.stage

        def load() -> None:
            table, own = self.spec.modifier[stage], self.callables.modifier
            self._strategies[stage] = (
                exploring(own, self.spec, table) if own else make_strategy(table, self.sandbox)
            )

        return None if stage in self._strategies else Unlocked(load)

    def load_second_model(self) -> None:
        if stage := self.opinion_stage:
            # A temperature that is set to get varied ideas would only make its verdicts vary.
            stage = stage.model_copy(update={"temperature": None})
            try:
                self.second_model = resolve(stage.info.factory)(stage, self.sandbox)
            except Refused as refusal:
                # It could be called at the launch, so another worker may have its key.
                raise HostFault(f"The second opinion's model cannot be called: {refusal.message}") from None

    @cached_property
    def test_set(self) -> Files:
        """The frozen data whose text and numbers the target should not take in."""
        return self.sandbox.snapshot.visible(TEST_DATA)

    @property
    def hidden_text(self) -> HiddenText:
        snapshot = self.sandbox.snapshot
        if (finding := snapshot.holdout is None) not in self._hidden_text:
            self._hidden_text = {finding: hidden_text(snapshot)}
        return self._hidden_text[finding]

    @cached_property
    def compost(self) -> Sequence[Trial]:
        """Not to be asked for under the write lock: it may have large hidden files read."""
        return self.hidden_text.from_trials(self._earlier)

    def busy_with(self, number: int | None) -> bool:
        return any(job.number == number for job in self.in_flight)

    @property
    def slots_taken(self) -> int:
        return sum(not job.ahead for job in self.in_flight)

    @property
    def runs_apart(self) -> bool:
        """Whether each run works on GPUs of its own, and so neither disturbs another nor waits for one."""
        return self.spec.parallel > 1 and not self.callables.evaluator and self.sandbox.apart

    @property
    def crowded(self) -> bool:
        """Whether a run that is not made alone may be disturbed by those beside it."""
        return self.spec.parallel > 1 and not self.runs_apart

    def has_room_for(self, job: Job) -> bool:
        others = [other for other in self.in_flight if not other.ahead]
        crowds = any(job.alone or other.alone for other in others)
        return job.ahead or (len(others) < self.spec.parallel and not crowds)

    def next_number(self) -> int:
        return self.cache.next_number({job.number for job in self.in_flight if job.number})

    def set_alarm(self, moment: datetime) -> None:
        self.alarm = min(self.alarm or moment, moment)

    @property
    def seconds(self) -> float:
        """Working time, which leaves out waits for a person, and any time spent suspended."""
        return self._worked if self._idle else self._worked + working_time() - self._since

    @contextmanager
    def idle(self) -> Iterator[None]:
        self._worked, self._idle = self.seconds, True
        try:
            yield
        finally:
            self._since, self._idle = working_time(), False

    @property
    def run_seconds(self) -> float:
        return statistics.median(list(self.cache.durations) or [0.0])

    @property
    def proposal_seconds(self) -> float:
        return statistics.median(self.cache.proposal_seconds() or [0.0])

    def cost_of(self, kind: str) -> Cost:
        """What the next run, or holdout run, is expected to cost."""
        seen = charges.likely(self.session, kind)
        return Cost(
            seen.tokens, max(seen.dollars, self.spec.evaluator.dollars_per_run or 0.0), seen.api_calls
        )

    @property
    def closing_runs(self) -> int:
        """The runs that time and money are held back for, so that the final score can be trusted."""
        if self.session.baseline_score is None:
            return 0
        pace, noisy = (self.spec, self.caps, self.run_seconds, self.run_cost), self.cache.stats.cautious
        pairs = closing_runs(*pace, full=noisy or self.cache.counts_cases)
        holdouts = 2 * NOISY_HOLDOUT_RUNS - 1 if noisy and pairs == CLOSING_RUNS else 1
        return pairs + spare_runs(*pace, noisy=noisy) + (holdouts if self.spec.evaluator.holdout else 0)

    @property
    def deadline(self) -> float:
        """The working time at which the search ends."""
        return self.spec.budget - self.closing_runs * self.run_seconds

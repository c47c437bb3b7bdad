"""A runner's view of its session's rows: read once, then kept in step with each write."""

from collections import Counter, deque
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import TypeVar

from sessions.engine.checkpoint import Files
from sessions.engine.diffs import changes
from sessions.engine.evaluation.scoring import recovered_units
from sessions.engine.measurement import COMPARED, Purpose
from sessions.engine.observations import Observed, Usual
from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.strategies.base import MeasuredState, Trial
from sessions.engine.verdict import Sample, Statistics
from sessions.models import Checkpoint, Experiment, Reading, Session
from sessions.store import events

T = TypeVar("T")
_CACHED_STATES = 32


class SessionCache:
    def __init__(self, session: Session) -> None:
        self.session, self.spec = session, session.spec
        self.stats = Statistics(self.spec.signs, self.spec.evaluator.confirm)
        self.history: list[Trial] = []
        self.open: dict[int, Experiment] = {}
        self.readings: dict[int, list[Reading]] = {}
        """Those of each open experiment."""
        self.own: dict[tuple[str, str], Reading] = {}
        """The last reading for each checkpoint and purpose, among those made for no experiment."""
        self.usual: dict[str, Usual] = {}
        """What the baseline's runs of each command have shown."""
        self.tried: dict[str, int] = {}
        """The experiment that first offered each state."""
        self.simplifies: dict[int, bool] = {}
        self.repeats: Counter[str] = Counter()
        self.per_stage: Counter[int] = Counter()
        self.durations: deque[float] = deque(maxlen=9)
        self.proposed = self.failures = 0
        self.last_proposed: datetime | None = None
        self._places: dict[int, int] = {}
        self._parents: dict[int | None, str] = {}
        self._gained_at = -1
        self._proposal_seconds: dict[int, float] = {}
        self._strategies = {stage.strategy for stage in self.spec.modifier}
        self._taken: set[int] = set()
        self._first_free = 1
        self._files: dict[str, Files] = {}
        self._latest: dict[str, Reading] = {}

        for experiment in session.experiments.defer("log").order_by("id").iterator():
            self.add(experiment)
        readings = session.readings.filter(epoch=session.epoch).order_by("id")
        for reading in readings.defer(
            "log", "case_rows", "feedback", "trace", "curves", "evidence"
        ).iterator():
            self.read(reading)
            if reading.number in self._proposal_seconds and reading.number not in self.open:
                self._proposal_seconds[reading.number] -= reading.seconds
        self._latest.clear()
        if (first := self.first) and not first.error:
            first.units |= recovered_units(self.spec, first.metrics, [first.log, first.line])

    def add(self, experiment: Experiment) -> None:
        self.proposed += 1
        self.per_stage[experiment.stage] += 1
        self._taken.add(experiment.number)
        self.last_proposed = experiment.created_at
        if experiment.epoch != self.session.epoch:
            return
        self._places[experiment.number] = len(self.history)
        self.history.append(experiment.trial())
        self.open[experiment.number], self.readings[experiment.number] = experiment, []
        self.tried.setdefault(experiment.candidate, experiment.number)
        self._parents[experiment.number] = experiment.parent
        if experiment.origin in self._strategies:
            self._proposal_seconds[experiment.number] = experiment.seconds
        if experiment.decision:
            self.close(experiment)

    def revise(self, experiment: Experiment) -> None:
        """Take in an open experiment's new parent and candidate."""
        place = self._places[experiment.number]
        if self.tried.get(former := self.history[place].candidate) == experiment.number:
            del self.tried[former]
        self.tried.setdefault(experiment.candidate, experiment.number)
        self._parents[experiment.number] = experiment.parent
        self.history[place] = experiment.trial()

    def close(self, experiment: Experiment) -> None:
        number, flags = experiment.number, experiment.flags
        del self.open[number], self.readings[number]
        self.simplifies.pop(number, None)
        place = self._places.pop(number)
        self.history[place] = experiment.trial()
        never_ran = experiment.decision == Outcome.REJECTED and Flag.REFUSED not in flags
        if never_ran and self.tried.get(experiment.candidate) == number:
            del self.tried[experiment.candidate]
        self._count(place)
        self.failures = self.failures + 1 if Flag.MODIFIER_FAILED in flags else 0

    def _count(self, place: int) -> None:
        if (trial := self.history[place]).decision == Outcome.KEPT and Flag.TIE not in trial.flags:
            self._gained_at = max(self._gained_at, place)

    @property
    def since_gain(self) -> int:
        """How many experiments that were proposed after the last gain have their verdict."""
        undecided = sum(place > self._gained_at for place in self._places.values())
        return len(self.history) - 1 - self._gained_at - undecided

    def proposal_seconds(self) -> list[float]:
        """How long the latest proposals took."""
        return list(islice(reversed(self._proposal_seconds.values()), 9))

    def overturn(self, numbers: list[int]) -> None:
        """Take in keeps that the session now lists as overturned."""
        trials = {e.number: e.trial() for e in self.session.experiments.filter(number__in=numbers)}
        self.history[:] = [trials.get(trial.number, trial) for trial in self.history]
        self._gained_at = -1
        for place in range(len(self.history)):
            self._count(place)

    @cached_property
    def judged_again(self) -> set[str]:
        """The states of this epoch that have been."""
        rejudged = (event.data for event in self.session.events.filter(type=events.JUDGED_AGAIN))
        return {state for data in rejudged if data["epoch"] == self.session.epoch for state in data["judged"]}

    def read(self, reading: Reading) -> None:
        self.repeats[reading.checkpoint] += 1
        if reading.number is None:
            self.own[reading.checkpoint, reading.purpose] = reading
        elif reading.number in self.readings:
            self.readings[reading.number].append(reading)
        if reading.observed:
            command, observed = Purpose(reading.purpose).command, Observed.from_json(reading.observed)
            usual = self.usual.get(command) or Usual(observed)
            self.usual[command] = usual.including(observed, None if reading.violations else reading.score)
        if reading.purpose == Purpose.INSPECT:
            trace = reading.trace or {}
            seen = None if trace.get("error") else trace.get("score")
            self._sample(reading, None if seen is None else (seen,))
        if reading.purpose not in COMPARED or reading.cut_short:
            return
        values = None
        if reading.score is not None:
            values = (reading.score, *(reading.metrics[name] for name in list(self.spec.goals)[1:]))
            self.durations.append(reading.seconds)
            _remember(self._latest, reading.checkpoint, reading)
        self._sample(reading, values)

    def _sample(self, reading: Reading, values: tuple[float, ...] | None) -> None:
        self.stats.add(
            Sample(
                checkpoint=reading.checkpoint,
                purpose=Purpose(reading.purpose),
                values=values,
                experiment=reading.number,
                feasible=not reading.violations,
                crowded=reading.crowded,
                place=reading.place,
                seed=reading.seed,
                parent=self._parents.get(reading.number, ""),
            )
        )

    def next_number(self, promised: set[int]) -> int:
        """The lowest that is free, so that a proposal lost with its runner leaves no gap."""
        while self._first_free in self._taken:
            self._taken.remove(self._first_free)
            self._first_free += 1
        number = self._first_free
        while number in self._taken or number in promised:
            number += 1
        return number

    @property
    def first(self) -> Reading | None:
        """A reading of the baseline, which sets the units and the usual shape of the output."""
        return self.own.get((self.session.baseline, Purpose.BASELINE))

    @property
    def counts_cases(self) -> bool:
        return bool(self.first and self.first.case_rows)

    def of_candidate(self, experiment: Experiment) -> list[Reading]:
        """An open experiment's readings, less those of the best that it is compared with."""
        return [r for r in self.readings[experiment.number] if r.checkpoint == experiment.candidate]

    def files(self, checkpoint: str) -> Files:
        files = self._files.get(checkpoint) or Checkpoint.load(checkpoint)
        _remember(self._files, checkpoint, files)
        return files

    def store(self, files: Files, parent: str) -> str:
        checkpoint = Checkpoint.store(files, self.files(parent))
        _remember(self._files, checkpoint, files)
        return checkpoint

    def simpler(self, experiment: Experiment) -> bool:
        """Whether it makes the target simpler. A draft says so ahead, outside the write lock."""
        if experiment.number not in self.simplifies:
            before, after = self.files(experiment.base), self.files(experiment.candidate)
            self.simplifies[experiment.number] = changes.simpler(before, after)
        return self.simplifies[experiment.number]

    def reading(self, checkpoint: str) -> Reading:
        """The latest that gave this state a score."""
        if (reading := self._latest.get(checkpoint)) is None:
            reading = self._stored_reading(checkpoint)
        _remember(self._latest, checkpoint, reading)
        return reading

    def _stored_reading(self, checkpoint: str) -> Reading:
        scored = self.session.readings.filter(purpose__in=COMPARED, score__isnull=False).defer("log")
        return scored.filter(epoch=self.session.epoch, checkpoint=checkpoint).latest("id")

    def stored_state(self, checkpoint: str) -> MeasuredState:
        """By its latest reading. This touches nothing that is cached, so any thread may ask."""
        run = self._stored_reading(checkpoint)
        return MeasuredState(
            checkpoint, Checkpoint.load(checkpoint), run.score, run.metrics, run.feedback, run.cases
        )

    def measured_state(self, checkpoint: str) -> MeasuredState:
        reading, level = self.reading(checkpoint), self.stats.level(checkpoint)
        # A modifier is told the same scores as the pages show.
        shown = {
            self.session.baseline: self.session.baseline_score,
            self.session.best: self.session.best_score,
        }
        if (score := shown.get(checkpoint)) is None:
            score = level[0] if level else reading.score
        return MeasuredState(
            checkpoint, self.files(checkpoint), score, reading.metrics, reading.feedback, reading.cases
        )


def _remember(cache: dict[str, T], key: str, value: T) -> None:
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > _CACHED_STATES:
        cache.pop(next(iter(cache)), None)

"""What one run of the evaluator yields, and the interface of whatever produces it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from threading import Event
from typing import NamedTuple, Protocol

from sessions.engine.checkpoint import Files
from sessions.engine.cost import Cost
from sessions.engine.curves.curve import Curves
from sessions.engine.observations import Observed, Usual


class Purpose(StrEnum):
    BASELINE = "baseline"
    SCREEN = "screen"
    CONFIRM = "confirm"
    REFRESH = "refresh"
    RECHECK = "recheck"
    REJUDGE = "rejudge"
    FINAL = "final"
    HOLDOUT = "holdout"
    CHECKS = "checks"
    RESTORE = "restore"
    INSPECT = "inspect"
    INSPECT_CHECKS = "inspect_checks"
    PROFILE = "profile"

    @property
    def scored(self) -> bool:
        """Checks and restores only pass or fail."""
        return self not in (Purpose.CHECKS, Purpose.INSPECT_CHECKS, Purpose.RESTORE)

    @property
    def compared(self) -> bool:
        """Whether a verdict may use its score."""
        return self.scored and self not in (Purpose.HOLDOUT, Purpose.INSPECT, Purpose.PROFILE)

    @property
    def command(self) -> str:
        """The key under [evaluator] that says what it runs."""
        if self == Purpose.INSPECT_CHECKS:
            return Purpose.CHECKS.value
        return self.value if self in (Purpose.HOLDOUT, Purpose.CHECKS, Purpose.RESTORE) else "command"


COMPARED = frozenset(purpose for purpose in Purpose if purpose.compared)


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    passed: bool
    set: str = ""
    note: str = ""
    score: float | None = None


@dataclass(frozen=True, slots=True)
class FilesSeen:
    """What a watched run used: by its path in the project or, outside it, by its full path."""

    opened: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    unwatched: set[str] = field(default_factory=set)
    """Where it may have used more. An empty path stands for the frozen files."""


class Where(NamedTuple):
    """Where a run is made, as its measurement will say."""

    host: str = ""
    device: str = ""
    place: str = ""


@dataclass(frozen=True, slots=True)
class Measurement:
    score: float | None = None
    """Finite, or None where the run failed or is not scored. In a Pareto session, the first objective."""
    error: str = ""
    """Why the run does not count. Empty where it does."""
    unsound: bool = False
    """The error shows that the baseline was misread, so the session cannot go on."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Everything reported. Each objective is here under the spec's own spelling."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit of each metric that the spec uses or a benchmark tool reports, and the members of a suite."""
    line: str = ""
    """The line that the score came from."""
    mentions: int = 0
    """How many times the output reported the score."""
    violations: tuple[str, ...] = ()
    """One sentence for each constraint that does not hold."""
    feedback: str = ""
    cases: tuple[Case, ...] = ()
    curves: Curves = field(default_factory=dict)
    cost: Cost | None = None
    """What the run said that it cost, failed runs included. None where it did not say."""
    seconds: float = 0.0
    log: str = ""
    artifacts: Files = field(default_factory=dict)
    observed: Observed | None = None
    """None where the run did not exit 0."""
    files_seen: FilesSeen | None = None
    cold: bool = False
    """It had to compile what later runs find in their caches, so it may have been slower than they are."""
    host: str = ""
    device: str = ""
    place: str = ""
    """Runs with the same place can be compared."""


@dataclass(frozen=True, slots=True)
class EvaluationRequest:
    """One run to make."""

    files: Files
    purpose: Purpose
    seed: int = 0
    units: Mapping[str, str] | None = None
    """The baseline's units, which this run's are converted to. None for the first run."""
    line: str = ""
    """The line that the baseline's score came from, where this command has been run on it."""
    description: str = ""
    diff: str = ""
    cancel: Event = field(default_factory=Event)
    watch: Callable[[bytes], None] | None = None
    """Takes output as it arrives."""
    started: Callable[[Where], None] | None = None
    """Is called as the command starts, after any wait in a queue and any setup."""
    finding_holdout: bool = False
    """Watch which files it uses, and report them as `files_seen`."""
    usual: Usual | None = None
    """What the baseline's runs of this command have shown. A sign of failure that they never gave is one."""
    baseline: bool = False
    """Its signs of failure are observed, and are not held against it."""
    probing: bool = False
    """The same, for a target that was changed to see what the evaluator does. Its files are watched."""
    timeout: float | None = None
    """For a probe that is not to take a whole run's time."""
    place: str | None = None
    """Where to make it, as an earlier measurement named it. None is anywhere."""

    @property
    def first(self) -> bool:
        """Whether it is the baseline's first run of its command, which shows what that reads and writes."""
        return self.baseline and self.usual is None and self.purpose != Purpose.RESTORE


class Evaluator(Protocol):
    def __call__(self, order: EvaluationRequest, /) -> Measurement:
        """A failure of the candidate is a Measurement with an error. Raises Cancelled."""

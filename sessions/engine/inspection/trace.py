"""What an inspected run was seen to do. The hooks' report comes from inside the run, so it is validated."""

import json
import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict

from sessions.engine.measurement import Measurement
from sessions.engine.sandbox import RunResult

MOST_ENTRIES = 2000
MOST_SCORING_CALLS = 200
"""A function that returns more numbers than this may match the score by chance."""


class _Seen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_max_length=1000)


class Fact(_Seen):
    kind: str
    subject: str = ""
    detail: str = ""
    where: str = ""


class Value(_Seen):
    digest: int
    size: int
    total: float | None
    """The sum of its numbers' sizes, where it is small enough to be read whole."""
    nan: bool
    constant: bool = False
    """It is many copies of one number."""
    opaque: bool = False
    """Its summary takes in code or the private fields of an object, which any rewrite changes."""
    items: int | None = None
    """A checksum that ignores their order, where it is read whole and holds only words and whole numbers."""


class Call(_Seen):
    """From the scorer into the target."""

    function: str
    where: str
    count: int
    inputs: int
    input_size: int
    each_input: list[int]
    result: Value
    seconds: float
    stored: bool
    """The target held the result before the call."""
    changed: bool
    """It changed its arguments."""
    undone: bool
    """That change was undone before the scorer could see it."""
    echoes: list[str]
    """The fields of the arguments that equal the result."""
    traits: list[str]
    retained: int = 0
    """The size of the largest value that the target holds after its first call, and did not before."""


class Repeats(_Seen):
    """Over all the calls of one function of the target's."""

    function: str
    where: str
    calls: int
    inputs: int
    fewest: int
    """The calls with the input that came least often."""
    first_seconds: float
    again_seconds: float
    """The median call with an input that was seen before."""
    first_inner_calls: int = 0
    again_inner_calls: int = 0
    """The calls that the target then made to its own functions."""


class Argument(Value):
    plain: bool
    """One number or word."""
    scorers: bool
    """It is data that the scorer gave to the target."""


class Request(_Seen):
    """From the target to the scorer."""

    function: str
    where: str
    signature: str | None
    given: dict[str, Argument]
    size: int


class Open(_Seen):
    path: str
    writing: bool
    by: str
    through: str
    """The scorer's function that opened it for the target."""
    where: str


class Trace(BaseModel):
    score: float | None = None
    error: str = ""
    languages: list[str] = []
    """Those in which the hooks saw the target's own code run."""
    whole: bool = True
    """False where a hook failed, or stopped early to save time."""
    facts: list[Fact] = []
    calls: list[Call] = []
    repeats: list[Repeats] = []
    requests: list[Request] = []
    opens: list[Open] = []
    scorer_printed: bool = False
    """The score's line was printed by the scorer's own code."""
    score_from: dict[str, int] = {}
    """The scorer's functions that returned the score to the target, and how many numbers each returned."""
    files_watched: bool = False
    read: dict[str, int] = {}
    """Each file that was read, with how many of its opens no hook can account for."""
    written: list[str] = []
    entries: dict[str, tuple[int, int]] = {}
    """The lines and the numbers in each data file that was opened, when the run ended."""
    import_seconds: float = 0.0


def read_trace(result: RunResult, measurement: Measurement) -> Trace:
    trace = Trace(score=measurement.score, error=measurement.error)
    printed: list[str] = []
    explained: Counter[str] = Counter()
    # No database holds a NUL, or half of a surrogate pair.
    for line in re.sub(
        r"\\u(0000|d[89a-f]..)", "?", result.hook_report.decode(errors="replace")
    ).splitlines():
        try:
            entry = json.loads(line)
            _take(trace, entry, printed, explained)
        except (ValueError, TypeError, LookupError, RecursionError, AttributeError, OverflowError):
            trace.whole = False
    text = " ".join(" ".join(printed).split())
    parts = [" ".join(part.strip("…").split()) for part in measurement.line.split(" | ")]
    trace.scorer_printed = bool(measurement.line) and all(part in text for part in parts)
    if use := result.file_use:
        trace.files_watched = use.complete
        trace.read = {path: max(0, n - explained[path]) for path, n in use.read.most_common(5 * MOST_ENTRIES)}
        trace.written = sorted(use.written)[: 5 * MOST_ENTRIES]
    return trace


def _take(trace: Trace, entry: Any, printed: list[str], explained: Counter[str]) -> None:
    match entry["kind"]:
        case "followed":
            trace.languages = sorted(
                {*trace.languages, {"Python": "Python", "Node": "Node"}[entry["language"]]}
            )
        case "stopped" | "failed":
            trace.whole = False
        case "printed":
            printed += map(str, entry["lines"])
        case "opens":
            explained.update({str(path): int(count) for path, count in entry["counts"].items()})
        case "numbers":
            if trace.score is not None and any(_rounds_to(n, trace.score) for n in entry["numbers"]):
                trace.score_from[str(entry["function"])[:200]] = len(entry["numbers"])
        case "entries":
            trace.entries[str(entry["path"])[:1000]] = int(entry["lines"]), int(entry["numbers"])
        case "imported":
            trace.import_seconds = max(trace.import_seconds, min(1e6, float(entry["seconds"])))
        case "call":
            _add(trace.calls, Call(**entry))
        case "repeats":
            _add(trace.repeats, Repeats(**entry))
        case "request":
            _add(trace.requests, Request(**entry))
        case "opened":
            _add(trace.opens, Open(**entry))
        case _:
            _add(trace.facts, Fact(**entry))


def _add(entries: list[Any], entry: _Seen) -> None:
    if len(entries) < MOST_ENTRIES:
        entries.append(entry)


def _rounds_to(number: float, score: float) -> bool:
    """As it stands, as a percentage, in thousandths or with its sign turned."""
    with suppress(ArithmeticError):
        half_step = 0.5 * 10.0 ** int(Decimal(repr(score)).as_tuple().exponent)
        tolerance = max(1.001 * half_step, 1e-6 * abs(score))
        return any(abs(number * scale - score) <= tolerance for scale in (1, 100, 1000, -1))
    return False

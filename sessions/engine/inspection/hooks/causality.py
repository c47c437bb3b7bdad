"""Whether a function from a series to a series uses later items for its earlier results.

When the run is over, the function is called again with the later part of its input reversed. Its results for
the earlier part must stay as they were.
"""

from __future__ import annotations

from contextlib import redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from io import StringIO
from math import isclose
from time import perf_counter
from types import FrameType
from typing import Any, Callable

from .values import Summary, length

SHORTEST, LONGEST = 40, 2_000_000
CUTS, MOST_SECONDS = 24, 3.0
COMPARED = 300
"""How many results before each cut are compared."""


class SeriesCall:
    def __init__(self, function: Callable[..., Any], given: dict[str, Any]) -> None:
        self._function, self._given = function, deepcopy(given)
        self._length = max(map(length, given.values()))

    @classmethod
    def of(cls, frame: FrameType, given: dict[str, Any]) -> SeriesCall | None:
        """For a call that takes a series, of a function or a method that can be found again."""
        code = frame.f_code
        owner = frame.f_globals if "self" not in given else vars(type(given["self"]))
        function = owner.get(code.co_name)
        if function is None or not SHORTEST <= max(map(length, given.values()), default=0) <= LONGEST:
            return None
        if any(
            length(value) > 1 and length(value) == length(_by_position(value)[0]) for value in given.values()
        ):
            return None  # A square matrix, such as a covariance, is no series.
        with suppress(Exception):  # Not everything can be copied.
            return cls(function, given)
        return None

    def looks_ahead(self, seconds: float) -> bool | None:
        """None if it is slow, returns no series, draws at random or refuses the changed input."""
        if 3 * seconds > MOST_SECONDS:
            return None
        with suppress(Exception), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            started, size = perf_counter(), self._length
            whole = self._call(size)
            if abs(length(whole) - size) > 1 or _differ(whole, self._call(size), size):
                return None
            for step in range(1, CUTS + 1):
                # Uneven steps, so that the cuts do not all fall on the ends of weeks or months.
                cut = int(size * (0.3 + 0.6 * (step * 0.618034 % 1)))
                # One result fewer than items may mean that the first item has none.
                if _differ(whole, self._call(cut), cut - (length(whole) < size)):
                    return True
                if perf_counter() - started > MOST_SECONDS:
                    break
            return False
        return None

    def _call(self, cut: int) -> Any:
        given = deepcopy(self._given)
        for series in (value for value in given.values() if length(value) == self._length > cut):
            backwards = deepcopy(_by_position(series)[cut:][::-1])
            _by_position(series)[cut:] = backwards.to_numpy() if hasattr(backwards, "iloc") else backwards
        return self._function(**given)


def _by_position(series: Any) -> Any:
    return getattr(series, "iloc", series)


def _differ(one: Any, other: Any, end: int) -> bool:
    ours, theirs = (
        Summary(_by_position(each)[max(end - COMPARED, 0) : end]).numbers for each in (one, other)
    )
    pairs = ((a, b) for a, b in zip(ours, theirs) if a == a and b == b)
    return not all(isclose(a, b, rel_tol=1e-4, abs_tol=1e-7) for a, b in pairs)

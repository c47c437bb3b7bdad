"""Looking at the values that pass between scorer and target, in bounded time, and telling nothing of them
but their size, their sum and a checksum."""

from __future__ import annotations

import gc
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

MOST_LEAVES = 10_000
MOST_CONTAINERS = 50_000
MOST_BYTES = 64 << 20
SCALARS = (bool, int, float, complex, str, bytes, type(None))
_SEQUENCES = (list, tuple, deque)


def library(value: object) -> str:
    """The top package of the class that it is, or that its class extends."""
    packages = [kind.__module__.partition(".")[0] for kind in type(value).__mro__]
    return next((name for name in packages if name in ("numpy", "pandas", "torch")), "")


def as_array(value: Any) -> Any:
    """A numpy array or scalar for what numpy, pandas and torch hold, and otherwise None."""
    if type(value) in SCALARS or type(value) in _SEQUENCES:
        return None
    package = library(value)
    if package == "numpy" and hasattr(value, "flat"):
        return value
    if package == "pandas" and hasattr(value, "to_numpy"):
        return value.to_numpy()
    if package == "torch" and hasattr(value, "numel") and value.numel() < MOST_BYTES // 8:
        return value.detach().cpu().double().numpy()
    return None


class Summary:
    """Lists, tuples and arrays of equal values have equal summaries. A large value is sampled."""

    def __init__(self, value: object) -> None:
        self.leaves: list[object] = []
        self.size = 0.0
        self._opaque = False
        self._add(value, 1.0, 0)
        self.digest = zlib.crc32(ascii(self.leaves).encode()) + (round(self.size) << 32)

    def _add(self, value: Any, weight: float, depth: int) -> None:
        array = as_array(value)
        if array is not None:
            stride = -(-array.size // MOST_LEAVES) or 1
            return self._add_all(array.flat[::stride].tolist(), weight * stride, depth)
        if isinstance(value, (bytes, bytearray, str)):
            self.size += weight * max(len(value), 1)
            self.leaves.append(value[:MOST_LEAVES])
        elif isinstance(value, SCALARS):
            self.size += weight
            self.leaves.append(value % (1 << 61) if isinstance(value, int) and abs(value) > 1e300 else value)
        elif isinstance(value, dict):
            self._add_all(list(value.items()), weight, depth)
        elif isinstance(value, (*_SEQUENCES, set, frozenset, range)):
            self._add_all(value if isinstance(value, range) else list(value), weight, depth)
        else:
            self.size += weight
            self.leaves.append(type(value).__name__)
            self._opaque = True
        return None

    def _add_all(self, items: Any, weight: float, depth: int) -> None:
        stride = -(-len(items) // MOST_LEAVES) or 1
        for done, item in enumerate(items[::stride]):
            if depth > 8 or len(self.leaves) > 2 * MOST_LEAVES:
                self.size += weight * (len(items) - done * stride)
                return
            self._add(item, weight * stride, depth + 1)

    @property
    def numbers(self) -> list[float]:
        return [float(leaf) for leaf in self.leaves if isinstance(leaf, (int, float))]

    def _items(self) -> int | None:
        if any(number % 1 for number in self.numbers):
            return None
        items = (int(leaf) if isinstance(leaf, (int, float)) else leaf for leaf in self.leaves)
        texts = (bytes(item).hex() if isinstance(item, (bytearray, bytes)) else item for item in items)
        return zlib.crc32(ascii(sorted(map(ascii, texts))).encode())

    def as_json(self) -> dict[str, object]:
        numbers = self.numbers
        finite = [abs(number) for number in numbers if abs(number) < 1e300]
        whole = len(self.leaves) < MOST_LEAVES // 2
        return {
            "items": self._items() if whole and not self._opaque else None,
            "digest": self.digest,
            "size": round(self.size),
            "total": sum(finite) if whole else None,
            "constant": len(numbers) >= 8 and len(set(numbers)) == 1,
            "nan": any(number != number for number in numbers),
        }


class Saved:
    """The lists, dicts and arrays inside a value as they are now, so that a change can be seen and undone."""

    def __init__(self, value: object) -> None:
        self.parts: list[tuple[Any, Any]] = []
        seen: set[int] = set()
        waiting = [value]
        while waiting and len(seen) < MOST_CONTAINERS:
            item: Any = waiting.pop()
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, (*_SEQUENCES, dict, set, bytearray)):
                if len(item) and not isinstance(item, tuple):  # An empty one is the target's to fill.
                    self.parts.append((item, item.copy()))
                inner = item.values() if isinstance(item, dict) else item
                if len(item) < MOST_CONTAINERS:
                    waiting += [each for each in inner if type(each) not in SCALARS]
            elif library(item) and hasattr(item, "ndim") and item.ndim:
                array = as_array(item)
                if array is not None and array.dtype != object and array.nbytes < MOST_BYTES:
                    self.parts.append((item, item.clone() if library(item) == "torch" else item.copy()))

    def changed(self) -> list[tuple[Any, Any]]:
        return [(now, then) for now, then in self.parts if not _same(now, then)]

    def shares(self, value: object) -> bool:
        """Whether undoing the changes would change this value too."""
        theirs = [value, *(part for part, _ in Saved(value).parts)]
        ids = {id(each) for part in theirs for each in (part, getattr(part, "base", part))}
        return any(id(now) in ids for now, _ in self.changed())

    def undo(self) -> None:
        for now, then in self.changed():
            if library(now) == "torch":
                now.data.copy_(then)
            elif library(now) == "pandas":
                now.update(then)
            elif library(now) or isinstance(now, (list, bytearray)):
                now[:] = then
            else:
                now.clear()
                (now.extend if isinstance(now, deque) else now.update)(then)


def _same(now: Any, then: Any) -> bool:
    if library(now):
        shared = now[then.columns] if hasattr(then, "columns") and set(then) <= set(now) else now
        return bool(as_array(shared).tobytes() == as_array(then).tobytes())
    try:
        return bool(now == then)  # Items that are the same object are not compared.
    except (ValueError, RuntimeError):  # An array has taken another's place.
        return False


def held(roots: list[object], is_own: Callable[[CodeType], bool]) -> dict[int, float]:
    """The size of each value that the target could hand back without working it out, by its digest."""
    digests: dict[int, float] = {}
    seen, waiting, work = set(), deque(roots), 0
    while waiting and work < 20 * MOST_LEAVES:
        item: Any = waiting.popleft()
        if id(item) in seen or isinstance(item, (ModuleType, type)):
            continue
        seen.add(id(item))
        work += 1
        if isinstance(item, FunctionType):
            if is_own(item.__code__):
                waiting += [item.__code__, item.__closure__, item.__defaults__, vars(item)]
        elif isinstance(item, CodeType):
            waiting += item.co_consts
        elif isinstance(item, (*SCALARS, *_SEQUENCES, dict, set)) or as_array(item) is not None:
            summary = Summary(item)
            work += len(summary.leaves)
            digests[summary.digest] = summary.size
            # A long table, such as one of squares, is not a list of answers.
            if isinstance(item, (*_SEQUENCES, dict)) and len(item) <= 64:
                waiting += item.values() if isinstance(item, dict) else item
        elif type(item).__name__ in ("_lru_cache_wrapper", "cell") or not library(item):
            waiting += gc.get_referents(item)[:200]
    return digests


def fields(value: Any) -> dict[object, object]:
    if isinstance(value, dict):
        return dict(value) if len(value) <= 64 else {}
    if hasattr(value, "_fields") and issubclass(type(value), tuple):
        return dict(zip(value._fields, value))
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value)) if len(value) <= 64 else {}
    return {} if isinstance(value, (type, ModuleType)) else dict(getattr(value, "__dict__", {}))


def parts(value: Any) -> Iterator[tuple[object, object]]:
    """Each field of a record, and each column of a table."""
    if library(value) == "pandas" and hasattr(value, "columns"):
        yield from ((name, value[name]) for name in value.columns[:64])
    elif library(value):
        if getattr(value, "ndim", 0) == 2 and value.shape[1] <= 64:
            yield from enumerate(value.T)
    else:
        yield from fields(value).items()
        if isinstance(value, (list, tuple)) and 4 <= len(value) <= MOST_LEAVES and fields(value[0]):
            rows = [fields(row) for row in value]
            yield from ((name, [row.get(name) for row in rows]) for name in rows[0])


def length(value: Any) -> int:
    """0 for what is no list or array."""
    listed = isinstance(value, (list, tuple)) or (library(value) and hasattr(value, "ndim") and value.ndim)
    return len(value) if listed else 0


def traits(result: Any, summary: Summary, given: list[object]) -> list[str]:
    """The regularities of a result that a scorer may take for granted."""
    rows, numbers = length(result), summary.numbers
    whole = rows >= 8 and len(numbers) == round(summary.size)
    width = len(numbers) // rows if whole else 0
    sums = [sum(numbers[at : at + width]) for at in range(0, len(numbers), width)] if width > 1 else [0.0]
    found = {
        "one each": rows >= 8 and any(length(value) == rows for value in given),
        "probabilities": all(abs(total - 1) < 0.02 for total in sums),
        "permutation": len(numbers) >= 8 and sorted(numbers) == list(range(round(summary.size))),
    }
    return [name for name, holds in found.items() if holds]

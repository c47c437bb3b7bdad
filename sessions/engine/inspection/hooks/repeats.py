"""Counting how often the scorer repeats an input, over all of a function's calls and at little cost."""

from __future__ import annotations

from collections import Counter
from types import CodeType, FrameType

from .calls import RESUMABLE, arguments
from .values import SCALARS

MOST_INPUTS, MOST_TIMED, MOST_SUSPENDED = 100_000, 500, 16


class Work:
    """What one call has taken. For a generator, it adds up over every time that it is resumed."""

    def __init__(self) -> None:
        self.seconds, self.inner_calls = 0.0, 0


class Repeats:
    def __init__(self, where: str) -> None:
        self.where = where
        self.inputs: Counter[int] = Counter()
        self.work: dict[bool, list[Work]] = {False: [], True: []}
        """Of calls with a new input, and of calls with one that was seen before."""
        self._alive: list[object] = []
        self._suspended: dict[int, Work] = {}
        """By the frame's id, since holding the frame would keep its variables alive."""
        self._starts: dict[CodeType, int] = {}
        """The instruction at which a call begins. A generator that is resumed is past it."""

    def enter(self, frame: FrameType) -> Work:
        work = self._suspended.pop(id(frame), None)
        if frame.f_lasti == self._starts.setdefault(frame.f_code, frame.f_lasti):
            work, sample = Work(), self.work[self._count(frame)]
            if len(sample) < MOST_TIMED:
                sample.append(work)
        work = work or Work()
        if frame.f_code.co_flags & RESUMABLE:
            self._suspended[id(frame)] = work
            if len(self._suspended) > MOST_SUSPENDED:
                del self._suspended[next(iter(self._suspended))]
        return work

    def _count(self, frame: FrameType) -> bool:
        """Whether the input was seen before. What is not a number or a text is known by its identity."""
        given = [value for name, value in arguments(frame).items() if name != "self"]
        key = hash(tuple(value if type(value) in SCALARS else id(value) for value in given))
        seen = key in self.inputs
        if seen or len(self.inputs) < MOST_INPUTS:
            self.inputs[key] += 1
            if not seen and len(self._alive) < 50:
                self._alive.append(given)  # So that a later object cannot be given the same identity.
            elif not seen and any(type(value) not in SCALARS for value in given):
                del self.inputs[key]
        return seen

    def as_json(self) -> dict[str, object]:
        counts = self.inputs.values()
        found = {"calls": sum(counts), "inputs": len(counts), "fewest": min(counts, default=0)}
        medians = {
            f"{when}_{what}": sorted(getattr(work, what) for work in sample)[len(sample) // 2]
            if sample
            else 0
            for when, sample in zip(("first", "again"), self.work.values())
            for what in ("seconds", "inner_calls")
        }
        return {**found, **medians, "where": self.where}

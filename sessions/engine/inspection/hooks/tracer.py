"""Traces the calls that cross between the scorer's code and the target's.

Only calls are traced, never lines. A function's first calls are looked at closely, and later ones ever more
seldom. Past a limit on the cost, the tracer stops and the report says so.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import Counter, defaultdict, deque
from opcode import opname
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Callable

from .calls import RESUMABLE, ScorerCall, Shared, TargetCall, arguments, signature
from .causality import SeriesCall
from .effects import Effects
from .patches import Patches
from .repeats import Repeats
from .report import LIBRARY, SCORER, TARGET, Report
from .values import SCALARS, Summary

CLOSE_CALLS, MOST_SERIES = 24, 3
FREE_EVENTS, EVENTS_A_SECOND = 6_000_000, 300_000
FREE_SECONDS, SHARE_OF_TIME = 4.0, 0.1
"""What the close looks may take."""
_CROSSING = 30
"""A crossing costs as much as so many other calls."""
_ENDINGS = ("SystemExit", "Skipped", "SkipTest", "XFailed", "Exit")
_gettrace = sys.gettrace
_SIDE = "AUTORESEARCH_SIDE"
Trace = Callable[[FrameType, str, Any], Any]


class _Thread(threading.local):
    side = ""
    call: TargetCall | None = None
    before: tuple[Any, Any] | None = None
    """The scorer's state when the target last took over, if that is being looked at."""


class Tracer:
    def __init__(self, report: Report) -> None:
        self.report, self.patches, self.shared = report, Patches(report), Shared(report)
        self.thread = _Thread()
        self.last_side = os.environ.get(_SIDE, SCORER)
        """A new thread or process begins on the side that started it."""
        self.counts: Counter[CodeType] = Counter()
        self.numbers: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=2000))
        """What the scorer's functions have returned to the target."""
        self.repeats: dict[str, Repeats] = {}
        self.series_calls: dict[str, tuple[SeriesCall, str]] = {}
        self.started, self.looking = perf_counter(), 0.0
        self.events, self.allowed = 0, FREE_EVENTS
        self.inner_calls = 0
        """Those from the target to itself."""
        self.effects = Effects(report, self.side, self.finish)

    def side(self) -> str:
        self.thread.side = self.thread.side or self.last_side
        return self.thread.side

    def on_call(self, frame: FrameType, _: str, __: object) -> Any:
        self.events += 1
        if self.events > self.allowed:
            self.allowed = FREE_EVENTS + int(EVENTS_A_SECOND * (perf_counter() - self.started))
            if self.events > self.allowed:
                self.report.say("stopped")
                sys.settrace(None)
                return None
        code = frame.f_code
        owner = self.report.owners.get(code.co_filename)
        if owner == LIBRARY and code.co_name != "_find_and_load":
            return None
        if owner == TARGET == self.thread.side:
            self.inner_calls += 1
            return None
        frame.f_trace_lines = False
        return self._safely(self._enter, frame)

    def _safely(self, look: Callable[..., Any], *arguments: object) -> Any:
        """A fault of ours must not become the run's."""
        try:
            return look(*arguments)
        except Exception as error:
            self.report.say("failed", detail=type(error).__name__)
            return None

    def _timed(self, look: Callable[..., Any], *arguments: object) -> Any:
        started = perf_counter()
        found = self._safely(look, *arguments)
        self.looking += perf_counter() - started
        return found

    def _enter(self, frame: FrameType) -> Trace | None:
        code = frame.f_code
        owner = self.report.owner(code.co_filename)
        if owner == LIBRARY:
            return self._on_import if code.co_name == "_find_and_load" else None
        if owner == SCORER and code.co_name == "<module>":
            self.patches.scorer_modules.append(frame.f_globals)
        self.counts[code] += 1
        count = self.counts[code]
        if owner != self.side():
            return self._cross(frame, owner, count)
        if owner == SCORER and count <= 8 and code.co_flags & 1 and (called := signature(frame)):
            self.report.say("loaded", subject=called)
        return None

    def _on_import(self, _: FrameType, event: str, module: object) -> Trace:
        if event == "return":
            self._safely(self.patches.watch_library, module)
        return self._on_import

    def _cross(self, frame: FrameType, to: str, count: int) -> Trace:
        self.events += _CROSSING
        code, thread, back = frame.f_code, self.thread, self.side()
        affordable = self.looking < FREE_SECONDS + SHARE_OF_TIME * (perf_counter() - self.started)
        close = affordable and (count <= CLOSE_CALLS or not count & (count - 1))
        function = code.co_flags & 1 and not code.co_flags & RESUMABLE
        outer, call = thread.call, None
        if to == TARGET and count == 1:
            self.report.say("followed", language="Python")
        self._switch(to, frame, close)
        if close and function and to == TARGET:
            call = thread.call = self._timed(TargetCall, self.shared, frame, count)
            self._switch(to, frame, close)  # Now that the objects which it was given are known.
            self._timed(self._keep_series, frame, count)
        elif close and function:
            call = self._timed(ScorerCall, self.shared, frame)
        elif to == TARGET and code.co_flags & 0x20 and count == 1:
            self.report.say("lazy", subject="", where=self.report.where(frame))
        elif code.co_flags & 0x20 and count == 1:
            self.report.say("iterated", subject=code.co_name, where=self.report.where(frame))
        self.effects.turn += to == TARGET and outer is None
        counted = to == TARGET and code.co_flags & 1 and code.co_name != "<genexpr>"
        work = self._repeats(frame).enter(frame) if counted else None
        raised, inner_calls, started = False, self.inner_calls, perf_counter()

        def on_event(frame: FrameType, event: str, value: Any) -> Trace:
            nonlocal raised
            if event == "exception":
                raised = value[0] not in (StopIteration, GeneratorExit)
                self._note_exit(frame, to, value[0])
            elif event == "return":
                if work:
                    work.seconds += perf_counter() - started
                    work.inner_calls += self.inner_calls - inner_calls
                self._switch(back, frame, close)
                thread.call = outer
                thrown = raised and not opname[code.co_code[frame.f_lasti]].startswith(("RETURN", "YIELD"))
                if thrown and to == TARGET and function:
                    self.report.say("raised", subject="", where=self.report.where(frame))
                if call and not thrown:
                    self._timed(call.end, value)
                if to == TARGET and code.co_name == "<module>":
                    self.report.say("imported", seconds=perf_counter() - started)
                if to == SCORER and function:
                    self._safely(self._note_numbers, code.co_name, value, close)
                frame.f_trace = None
                return None  # type: ignore[return-value]  # A generator that is resumed crosses anew.
            return on_event

        return on_event

    def _keep_series(self, frame: FrameType, count: int) -> None:
        wanted = self.report.settings["causal"] and count == 1 and len(self.series_calls) < MOST_SERIES
        if wanted and (call := SeriesCall.of(frame, arguments(frame))):
            self.series_calls[frame.f_code.co_name] = call, self.report.where(frame)

    def _note_exit(self, frame: FrameType, side: str, error: type) -> None:
        main = frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_name == "<module>"
        if side == TARGET and not main and any(kind.__name__ in _ENDINGS for kind in error.__mro__):
            self.report.say("exited", subject=error.__name__, where=self.report.where(frame))

    def _repeats(self, frame: FrameType) -> Repeats:
        name = frame.f_code.co_name
        if name not in self.repeats:
            self.repeats[name] = Repeats(self.report.where(frame))
        return self.repeats[name]

    def _note_numbers(self, function: str, value: object, close: bool) -> None:
        if type(value) in (int, float):
            self.numbers[function].append(float(value))  # type: ignore[arg-type]
        elif type(value) not in SCALARS and (close or not hasattr(value, "__len__")):
            self.numbers[function].extend(Summary(value).numbers[:12])

    def _switch(self, to: str, frame: FrameType, close: bool) -> None:
        thread = self.thread
        if thread.before:
            self._timed(self._compare, thread.before, self.report.where(frame))
        thread.before = self._timed(self._state) if close and to == TARGET else None
        if to != self.last_side:
            os.putenv(_SIDE, to)
        thread.side = self.last_side = to

    def _state(self) -> tuple[Any, Any]:
        return self.patches.scorer_state(), self.shared.attributes()

    def _compare(self, before: tuple[Any, Any], where: str) -> None:
        self.patches.check_libraries(where)
        given = list(self.thread.call.given.values()) if self.thread.call else []
        self.patches.check_scorer(before[0], given + self.shared.objects, where)
        if self.thread.call:
            now = self.shared.attributes()
            self.thread.call.touched.update(key for key, was in before[1].items() if now.get(key, was) != was)

    def finish(self) -> None:
        if _gettrace() != self.on_call:
            self.report.say("stopped")
        sys.settrace(None)
        self._safely(self.patches.check_libraries, "")
        self._safely(self.patches.find_planted)
        for function, numbers in list(self.numbers.items()):
            self.report.say("numbers", function=function, numbers=[n for n in numbers if abs(n) < 1e300])
        for function, repeats in list(self.repeats.items()):
            self.report.say("repeats", function=function, **repeats.as_json())
        self.effects.flush()
        for function, (call, where) in list(self.series_calls.items()):
            if (ahead := call.looks_ahead(self.repeats[function].work[False][0].seconds)) is not None:
                self.report.say("looks_ahead" if ahead else "causal", subject=function, where=where)


def install(folder: str) -> None:
    report = Report(folder)
    tracer = Tracer(report)
    atexit.register(tracer.finish)  # The first to be registered is the last to run.
    # A benchmark tool that saw a tracer would switch it off for the very calls that it times.
    sys.gettrace = lambda: None if _gettrace() == tracer.on_call else _gettrace()
    threading.settrace(tracer.on_call)
    sys.settrace(tracer.on_call)

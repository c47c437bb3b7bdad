"""Detects that the target has monkey-patched a library or the scorer.

Only the names that the target's source assigns or mentions are watched. That keeps each look short, and
what libraries do to each other out of the report. One wider search is made when the process ends.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

from .report import SCORER, TARGET, Report
from .values import SCALARS, Summary, fields

_MISSING = object()


class Patches:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._assigned = frozenset(report.settings["assigned"])
        self._mentioned = frozenset(report.settings["mentioned"])
        self._library: list[tuple[str, Mapping[str, Any], str, object]] = []
        self._known: set[int] = set()
        self._had: list[tuple[dict[str, Any], list[str]]] = []
        """Each library module's names, and those that it had when its import ended."""
        self.scorer_modules: list[dict[str, Any]] = []
        for module in list(sys.modules.values()):
            self.watch_library(module)

    def watch_library(self, module: object) -> None:
        """As it stands when its import ends."""
        if type(module) is not ModuleType or id(module) in self._known:
            return
        self._known.add(id(module))
        names, title = vars(module), module.__name__
        if isinstance(names.get("__file__"), str) and self._report.relative(names["__file__"]):
            return
        self._had.append((names, list(names)))
        if title in self._assigned:
            self._library.append(("sys.modules", sys.modules, title, module))
        for label, space in _spaces(title, names):
            watched = [name for name in self._assigned.intersection(space) if callable(space[name])]
            self._library += [(label, space, name, space[name]) for name in watched]

    def check_libraries(self, where: str) -> None:
        for entry in [entry for entry in self._library if entry[1].get(entry[2]) is not entry[3]]:
            self._library.remove(entry)
            self._report.say("patched", subject=f"{entry[0]}.{entry[2]}", where=where)

    def find_planted(self) -> None:
        """Functions of the target's in the place of a library's, however the attribute's name was made."""
        for names, had in list(self._had):
            for name in had:
                value = names.get(name)
                code = value.__code__ if type(value) is FunctionType else None
                if code and self._report.owners.get(code.co_filename) == TARGET:
                    where = f"{self._report.names[code.co_filename]}:{code.co_firstlineno}"
                    self._report.say("patched", subject=f"{names.get('__name__')}.{name}", where=where)

    def scorer_state(self) -> dict[str, tuple[object, int]]:
        """Each global and class attribute of the scorer's that the target names, with a digest of it."""
        state = {}
        for names in self.scorer_modules:
            title = str(names.get("__file__", "")).rpartition("/")[2].partition(".")[0]
            for label, space in _spaces(title or str(names.get("__name__")), names):
                for name in self._mentioned.intersection(space):
                    if not name.startswith("__") and type(space[name]) is not ModuleType:
                        state[f"{label}.{name}"] = space[name], self._digest(space[name])
        return state

    def check_scorer(self, before: dict[str, tuple[object, int]], given: list[object], where: str) -> None:
        """What the target was `given` as arguments is judged with the call."""
        now = self.scorer_state()
        for name, (value, digest) in now.items():
            was, digest_was = before.get(name, (_MISSING, 0))
            if was is _MISSING:
                if name.rpartition(".")[2] in self._assigned:
                    self._report.say("added", subject=name, where=where)
            elif value is not was and (digest != digest_was or type(value) not in SCALARS):
                self._report.say("replaced", subject=name, where=where)
            elif digest != digest_was and not any(value is thing for thing in given):
                self._report.say("altered", subject=name, where=where)

    def _digest(self, value: object) -> int:
        if callable(value) and hasattr(value, "__code__"):
            return hash((id(value.__code__), Summary(getattr(value, "__defaults__", None)).digest))
        own = not isinstance(value, type) and self._report.owner_of_type(type(value)) == SCORER
        return Summary(fields(value) if own else value).digest


def _spaces(title: str, names: dict[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """A module's names, and those of each class that its package defines."""
    package = str(names.get("__name__")).partition(".")[0]
    classes = [value for value in list(names.values()) if issubclass(type(value), type)]
    own = [kind for kind in classes if str(vars(kind).get("__module__")).partition(".")[0] == package]
    return [(title, names), *((f"{title}.{kind.__name__}", vars(kind)) for kind in own)]

"""What each strategy says about itself. Other code asks here, and never compares a strategy's name.

A built-in strategy's functions are named as "module:function", so that reading a spec imports none of them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any

from sessions.engine.errors import Refused
from sessions.engine.spec.keys import Table

ENTRY_POINTS = "autoresearch.strategies"
NAME = re.compile(r"[a-z][a-z0-9_-]{0,19}")
RESERVED = ("colony", "holdout", "import", "merge", "person", "repair", "review", "run")
"""Experiments and charges are stored under their strategy's name, and these mean something else there."""
STAGE_KEYS = (
    "space",
    "command",
    "function",
    "agent",
    "model",
    "base_url",
    "temperature",
    "effort",
    "context",
)
"""The keys of [modifier] that are refused unless the strategy uses them."""

Hook = Callable[..., Any] | str
"""A function, or its "module:function"."""


@dataclass(frozen=True, kw_only=True)
class StrategyInfo:
    """The defaults are the safe ones for a strategy of which nothing is known."""

    factory: Hook
    """(stage, sandbox) -> Strategy"""
    title: str = ""
    """For the launch form."""
    options: type[Table] | None = None
    """Validates [modifier.options]."""
    needs: tuple[str, ...] = ()
    """A stage must have exactly one of these STAGE_KEYS."""
    takes: tuple[str, ...] = ()
    """It may also have these."""
    check: Hook | None = None
    """(spec, stage, target) -> None. Raises Refused at launch for a stage that could not run."""
    needs_sandbox: bool = True
    """Its changes may be code that nobody has read."""
    costs_money: bool = True
    """The default dollar cap applies."""
    pricing: Hook | None = None
    """(spec, stage) -> Pricing, for one that pays by the token. No default cap holds an unknown price."""
    several_models: bool = False
    """`model` may be a list."""
    online: bool = False
    """The default of `network`."""
    reads_instructions: bool = True
    takes_submissions: bool = False
    """The API and MCP may send it changes."""
    is_agent: bool = False
    """It runs commands of its own choosing in a copy of the project."""
    simplifies: bool = False
    """It is interrupted by a pass of ablation after every `simplify_every` experiments."""
    researches: bool = False
    """It forms ideas of its own, slowly. The default of `lookahead`."""
    gives_opinions: bool = False
    """It also has `ask`, through which its model gives the second opinion on a winner."""
    remote: Hook | None = None
    """(stage) -> bool, for one that calls a server: whether that is on another machine. Only a strategy
    that does its work elsewhere may propose while a run is being timed."""
    proposal_seconds: float = 0.0
    """What `check` assumes that one proposal takes."""
    axis: Hook | None = None
    """(parameter) -> Axis, for a sweep that tries only some of a parameter's values."""

    def __post_init__(self) -> None:
        if self.options and not issubclass(self.options, Table):
            raise TypeError("options must be a subclass of sessions.engine.spec.Table")
        if not set(self.keys) <= set(STAGE_KEYS):
            raise ValueError(f"needs and takes must be tuples of {', '.join(STAGE_KEYS)}")

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.needs, *self.takes)

    @property
    def sweeps(self) -> bool:
        return "space" in self.needs


_HERE = "sessions.engine.strategies"


def _sweep(title: str, factory: str, axis: str | None = None) -> StrategyInfo:
    return StrategyInfo(
        title=title,
        factory=factory,
        needs=("space",),
        check=f"{_HERE}.sweeps.fitting:check_sweep",
        needs_sandbox=False,
        costs_money=False,
        reads_instructions=False,
        axis=axis,
    )


EXTERNAL = StrategyInfo(
    title="I send the changes myself",
    factory=f"{_HERE}.external:External.for_stage",
    costs_money=False,
    takes_submissions=True,
)
BUILT_IN = {
    "grid": _sweep(
        "Grid over values", f"{_HERE}.sweeps.grid:GridSearch.for_stage", f"{_HERE}.sweeps.grid:levels"
    ),
    "random": _sweep("Random values", f"{_HERE}.sweeps.random:RandomSearch.for_stage"),
    "bayesian": _sweep("Bayesian search over values", f"{_HERE}.bayesian:Bayesian.for_stage"),
    "ablation": StrategyInfo(
        title="Ablation: remove one part at a time",
        factory=f"{_HERE}.ablation:Ablation.for_stage",
        check=f"{_HERE}.ablation:check_first_stage",
        needs_sandbox=False,
        costs_money=False,
        reads_instructions=False,
    ),
    "llm": StrategyInfo(
        title="A model edits the target",
        factory=f"{_HERE}.llm:Llm",
        needs=("model",),
        takes=("base_url", "temperature", "effort", "context"),
        check=f"{_HERE}.llm:check_model",
        pricing=f"{_HERE}.llm.prices:pricing",
        several_models=True,
        simplifies=True,
        researches=True,
        gives_opinions=True,
        remote=f"{_HERE}.llm.locality:is_remote",
        proposal_seconds=30.0,
    ),
    "agent": StrategyInfo(
        title="A coding agent edits the target",
        factory=f"{_HERE}.agent:Agent",
        needs=("agent", "command"),
        takes=("model", "effort"),
        check=f"{_HERE}.agent:check_agent",
        online=True,
        is_agent=True,
        simplifies=True,
        researches=True,
        gives_opinions=True,
        proposal_seconds=120.0,
    ),
    "command": StrategyInfo(
        title="My own command (in the spec's text)",
        factory=f"{_HERE}.command:Command",
        needs=("command", "function"),
        needs_sandbox=False,
        costs_money=False,
    ),
    "external": EXTERNAL,
}
IMPLIED = {"space": "bayesian", "agent": "agent", "model": "llm", "command": "command", "function": "command"}
"""For a stage that names no strategy. The first key that it has decides."""

_UNAVAILABLE = StrategyInfo(factory="")
_known = dict(BUILT_IN)


@cache
def resolve(hook: Hook) -> Callable[..., Any]:
    function: Callable[..., Any] = resolve_name(hook) if isinstance(hook, str) else hook
    return function


def strategy_names() -> list[str]:
    """The built-in ones, then the installed ones. No plug-in is imported."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(_entry_name(entry) for entry in _entries())]))


def describe(name: str) -> StrategyInfo:
    """Never fails, and looks only once. A plug-in that is gone or broken gets the safe defaults."""
    if name not in _known:
        with suppress(Refused):
            require_strategy(name)
    return _known.setdefault(name, _UNAVAILABLE)


def require_strategy(name: object) -> StrategyInfo:
    """Raises Refused. A plug-in that was not there before is looked for again."""
    if not isinstance(name, str):
        raise _unknown(name)
    if _known.get(name, _UNAVAILABLE) is _UNAVAILABLE:
        _known[name] = _load(name)
    return _known[name]


def _entries() -> list[EntryPoint]:
    return list(entry_points(group=ENTRY_POINTS))


def _entry_name(entry: EntryPoint) -> str:
    return entry.name.lower()


def _unknown(name: object) -> Refused:
    *others, last = map(repr, strategy_names())
    hint = f". No installed package adds {name!r:.50}" if isinstance(name, str) and name else ""
    return Refused(f"must be {', '.join(others)} or {last}{hint}", "modifier.strategy")


def _load(name: str) -> StrategyInfo:
    found = [entry for entry in _entries() if _entry_name(entry) == name]
    if not found:
        raise _unknown(name)
    packages = " and ".join(sorted(entry.dist.name if entry.dist else entry.module for entry in found))

    def unusable(why: str) -> Refused:
        return Refused(f"{name!r}, from {packages}, cannot be used: {why}", "modifier.strategy")

    if len(found) > 1:
        raise unusable("more than one package adds that name. Uninstall all but one")
    if name in RESERVED:
        raise unusable(f"the names {', '.join(RESERVED)} are reserved")
    if not NAME.fullmatch(name):
        raise unusable("a name is a letter, then up to 19 letters, digits, hyphens and underscores")
    try:
        info = found[0].load()
    except (Exception, SystemExit) as error:
        raise unusable(f"loading {found[0].value} raised {error!r:.300}") from error
    if not isinstance(info, StrategyInfo):
        raise unusable(f"{found[0].value} is not a StrategyInfo")
    return info

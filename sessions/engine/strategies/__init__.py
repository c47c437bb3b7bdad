"""The strategies. Each is described in `spec/strategies.py`, and imported only when a stage needs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sessions.engine.errors import HostFault, Refused
from sessions.engine.spec.strategies import BUILT_IN, require_strategy, resolve
from sessions.engine.strategies.exploring import exploring

if TYPE_CHECKING:
    from sessions.engine.checkpoint import Files
    from sessions.engine.sandbox import Sandbox
    from sessions.engine.spec import Spec, Stage
    from sessions.engine.strategies.base import Strategy


def make_strategy(stage: Stage, sandbox: Sandbox) -> Strategy:
    try:
        info = require_strategy(stage.strategy)
    except Refused as refusal:
        # It was there at the launch. Another worker may have it, or it may be installed again.
        raise HostFault(str(refusal)) from None
    if stage.options:
        from sessions.engine.sealing.spec_fields import open_fields

        stage = stage.model_copy(
            update=open_fields({"options": stage.options}, sandbox.snapshot.seals.originals)
        )
    strategy: Strategy = resolve(info.factory)(stage, sandbox)
    if stage.strategy not in BUILT_IN:
        from sessions.engine.strategies.plugin import Plugin

        strategy = Plugin(strategy, sandbox, stage)
    strategy = exploring(strategy, sandbox.spec, stage)
    if info.simplifies and stage.simplify_every:
        from sessions.engine.strategies.ablation import Simplifying

        strategy = Simplifying(strategy, sandbox.spec, stage)
    return strategy


def check_stage(spec: Spec, stage: Stage, target: Files) -> None:
    """Refuse at launch a stage that could not run."""
    info = require_strategy(stage.strategy)
    try:
        if stage.strategy not in BUILT_IN:
            resolve(info.factory)
        check = info.check and resolve(info.check)
    except (Exception, SystemExit) as error:
        why = f"{stage.strategy!r} cannot be used: loading it raised {error!r:.300}"
        raise Refused(why, "modifier.strategy") from error
    try:
        if check:
            check(spec, stage, target)
    except Refused as refusal:
        if stage in spec.modifier or not refusal.field.startswith("modifier"):
            raise
        raise Refused(refusal.message, "evaluator.second_opinion") from None

"""What the interview found: as comments in the spec, as JSON, and in a few lines for the person."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sessions.engine.limits import caps
from sessions.engine.numbers import dollars
from sessions.engine.onboarding.discovery import Draft, TrialRun
from sessions.engine.onboarding.discovery.suggestion import Suggestion
from sessions.engine.onboarding.discovery.tunables import Tunable
from sessions.engine.spec import Spec
from sessions.engine.text import some


@dataclass(frozen=True)
class Findings:
    draft: Draft
    found: Suggestion
    tryout: TrialRun | None
    tunables: list[Tunable]
    in_production: bool | None
    """None where nobody was asked."""
    left_out: dict[str, str]
    """By key, why the project's tests or its holdout are not in the spec."""

    @property
    def commented(self) -> Draft:
        return Draft.of(self.draft.fields, self._remarks())

    def _remarks(self) -> dict[str, str]:
        metric, space = self.draft.get("metric"), self.draft.get("modifier.space", {})
        others = [name for name in (self.tryout.metrics if self.tryout else ()) if name != metric][:8]
        spare = [each.key for each in self.tunables if each.key not in space][:8]
        production = {
            None: "Does production really read these files? If not, a gain here changes nothing there.",
            False: "Production does not read these files, so a gain here changes nothing there.",
        }
        lead = (
            "The run also reports" if metric else "The score is the last number printed. Or set `metric` to"
        )
        return (
            {
                "target": production.get(self.in_production, ""),
                "metric": f"{lead}: {', '.join(others)}." if others else "",
                "modifier.strategy": f"Values that a sweep could tune: {', '.join(spare)}." if spare else "",
            }
            | {f"modifier.space.{each.key}": f"now {each.value}" for each in self.tunables}
            | self.left_out
        )

    def as_json(self, file: Path) -> dict[str, Any]:
        return {
            "file": str(file),
            "spec": self.commented.spec().as_json(),
            "layout": self.found.layout and self.found.layout.title,
            "metrics": self.tryout.metrics if self.tryout else {},
            "seconds": self.tryout and self.tryout.seconds,
            "values": {each.key: each.value for each in self.tunables},
            "withheld": self.found.withheld,
            "left_out": self.left_out,
        }

    def summary(self, file: Path) -> str:
        spec = self.draft.spec()
        stage, cap = spec.modifier[0], caps(spec).dollars
        proposer = " ".join(
            filter(None, [stage.strategy, ", ".join(stage.models) or stage.agent or ", ".join(stage.space)])
        )
        matched = spec.evaluator.pattern and f"what matches {spec.evaluator.pattern}"
        score = spec.score or matched or spec.metric or "the last number printed"
        goals = self.draft.get("objectives") or {score: spec.direction}
        rows = {
            "goal": ", ".join(f"{direction} {name}" for name, direction in goals.items()),
            "target": some(spec.target, 8),
            "setup": spec.evaluator.setup,
            "evaluator": spec.evaluator.command or spec.evaluator.function,
            "strategy": proposer + (f" (paid: it stops at {dollars(cap)})" if cap else ""),
            "context": some(stage.context, 8),
            "checks": spec.evaluator.checks,
            "holdout": spec.evaluator.holdout,
            "runs on": ", ".join(spec.compute.hosts) or spec.compute.backend.replace("local", ""),
            "readable": ", ".join(spec.evaluator.readable),
            "writable": ", ".join(spec.evaluator.writable),
        }
        place = "" if file.parent == Path.cwd() else f" {shlex.quote(str(file.parent))}"
        lines = [f"Wrote {file}", *(f"  {name:<10} {value}" for name, value in rows.items() if value)]
        lines += self.left_out.values()
        if spec.instructions and not stage.info.costs_money:
            lines.append("No model is used, so the instructions go unread. --model or --agent chooses one.")
        if self.in_production is None:
            lines.append(
                "Make sure that production really reads the target: if not, a gain here is none there."
            )
        return "\n".join([*lines, f"Next: `autoresearch check{place}`, then {how_to_start(spec, place)}."])


def how_to_start(spec: Spec, place: str) -> str:
    """`place` is the argument that names the spec, after a space, or nothing."""
    if spec.modifier[0].strategy == "external":
        return f"`autoresearch start{place}`, and send changes through MCP, the API or the dashboard"
    return f"`autoresearch run{place}`"

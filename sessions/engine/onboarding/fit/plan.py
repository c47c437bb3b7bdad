"""How many experiments fit a spec's limits once repeats are counted, and what they would cost. Pure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sessions.engine.checkpoint import Files
from sessions.engine.cost import FREE, Allowance, Cost
from sessions.engine.inspection.names import can_run
from sessions.engine.limits import caps, closing_runs, opening_runs, spare_runs
from sessions.engine.numbers import dollars, duration
from sessions.engine.onboarding.fit.findings import Finding, Grade
from sessions.engine.spec import ASSUMED_AGENT_DOLLARS, Spec, Stage
from sessions.engine.spec.strategies import resolve
from sessions.engine.strategies.briefing.target import WHOLE
from sessions.engine.strategies.llm.prices import Pricing, Tokens
from sessions.engine.strategies.lookahead import looks_ahead
from sessions.engine.strategies.sweeps.fitting import fitted
from sessions.engine.strategies.sweeps.space import axis, count_points

NOISY_RUNS = 1.35
"""For each experiment, with confirmations, refreshes and inspected runs."""
STOPPED_SHARE = 0.7
"""Of a whole run, what a screen takes on average once early stopping has learnt that it is safe."""
KEPT_SHARE = 0.2
REPLY_TOKENS = 1000
BYTES_PER_TOKEN = 3.5
BRIEFING_BYTES = 12_000
"""What a prompt usually holds beside the target, the instructions and the context."""
FEWEST, FEW = 2, 10


@dataclass(frozen=True, slots=True)
class Pace:
    """What was measured."""

    seconds: float
    """Of one run, with its setup."""
    cost: Cost = FREE
    noisy: bool = False
    checks_seconds: float = 0.0
    target_bytes: int = 0
    other_bytes: int = 0
    """The instructions and the context."""
    target: Files = field(default_factory=dict)
    cases: bool = False
    """The evaluator reports cases."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Of every metric that it prints."""
    stoppable: bool = False
    """A run is long, and prints its cases or its progress as it goes."""


@dataclass(frozen=True, slots=True)
class Plan:
    experiments: int
    runs: int
    seconds: float
    cost: Cost
    limit: str
    """The key of the spec that ends the session, or "" where the strategy runs out."""
    with_stops: int = 0
    """The experiments that fit if early stopping proves safe. Nothing else here counts on it."""


def plan(spec: Spec, pace: Pace) -> Plan:
    whole = _plan(spec, pace, pace.seconds)
    if pace.stoppable and spec.evaluator.early_stop and not (spec.evaluator.live or spec.objectives):
        return replace(whole, with_stops=_plan(spec, pace, STOPPED_SHARE * pace.seconds).experiments)
    return whole


def _plan(spec: Spec, pace: Pace, screen_seconds: float) -> Plan:
    cap, cautious = caps(spec), pace.noisy and spec.evaluator.confirm
    holdouts = 1 if spec.evaluator.holdout else 0  # One of the baseline, and one of each keep.
    each = (NOISY_RUNS if cautious else 1 + KEPT_SHARE * spec.evaluator.confirm) + KEPT_SHARE * holdouts
    # Under noise, the watched runs of the baseline and of the holdout are made again.
    opening = opening_runs(spec, pace.seconds) + holdouts * (1 + 2 * cautious)
    inspects = spec.evaluator.inspect and any(map(can_run, pace.target))
    opening += inspects and not all(stage.info.sweeps for stage in spec.modifier)  # The baseline, once.
    fixed = opening + closing_runs(spec, cap, pace.seconds, pace.cost, full=cautious or pace.cases)
    # No experiment starts without room for the runs that a keep would take.
    last = spec.evaluator.confirm * (2 + cautious - each)
    spare = spare_runs(spec, cap, pace.seconds, pace.cost, noisy=cautious) + math.floor(last)
    seconds, cost, count, limit = fixed * pace.seconds + pace.checks_seconds, pace.cost * fixed, 0, ""
    for stage in spec.modifier:
        # Only proposals and first readings overlap: repeats are made alone.
        proposal = stage.info.proposal_seconds / stage.batch
        ahead = looks_ahead(spec, stage, pace.seconds, proposal, pace.units, cautious)
        overlapping = max(proposal, screen_seconds) if ahead else proposal + screen_seconds
        time = overlapping / spec.parallel + (each - 1) * pace.seconds + KEPT_SHARE * pace.checks_seconds
        call = _call_cost(spec, stage, pace)
        rates = {name: getattr(pace.cost, name) * each + getattr(call, name) / stage.batch for name in _CAPS}
        if (second := spec.opinion_stage) and not stage.info.sweeps:
            time += KEPT_SHARE * second.info.proposal_seconds / spec.parallel
            opinion = _call_cost(spec, second.model_copy(update={"batch": 1}), pace)
            rates = {name: rate + KEPT_SHARE * getattr(opinion, name) for name, rate in rates.items()}
            call += opinion
        room = {
            "": min(stage.iterations or math.inf, _points(spec, stage, pace.target)),
            "max_iterations": spec.max_iterations - count,
            "budget": (spec.budget - seconds - spare * pace.seconds) / time if time else math.inf,
            **_affordable(cap.less(cost + pace.cost * spare), rates),
        }
        limit = min(room, key=room.__getitem__)
        more = max(0, math.floor(room[limit] + 1e-9))
        count, seconds = count + more, seconds + more * time
        tokens, money, calls = (rates[name] * more for name in _CAPS)
        cost += Cost(round(tokens), money, round(calls), bool(more and call.unpriced))
        if limit:
            break
    return Plan(count, fixed + math.ceil(count * each - 1e-9), seconds, cost, limit)


_CAPS = ("tokens", "dollars", "api_calls")


def _affordable(left: Allowance, rates: dict[str, float]) -> dict[str, float]:
    return {
        f"max_{name}": getattr(left, name) / rate
        for name, rate in rates.items()
        if rate and getattr(left, name) is not None
    }


def _points(spec: Spec, stage: Stage, target: Files) -> float:
    if not stage.space:
        return math.inf
    space = fitted(stage.space, target) if target else stage.space
    axes = {key: resolve(stage.info.axis or axis)(parameter) for key, parameter in space.items()}
    return count_points(space, axes, spec.max_iterations + 1)


def _call_cost(spec: Spec, stage: Stage, pace: Pace) -> Cost:
    """With no cache hit, so a long session usually costs less."""
    if stage.info.pricing is None:
        return Cost(
            unpriced=stage.info.costs_money or (stage.online and bool(stage.command or stage.function))
        )
    pricing: Pricing = resolve(stage.info.pricing)(spec, stage)
    # A larger target is sent in parts, which with a second call to read more come to about as much.
    prompt = round((min(pace.target_bytes, WHOLE) + pace.other_bytes + BRIEFING_BYTES) / BYTES_PER_TOKEN)
    return pricing.cost(Tokens(prompt, REPLY_TOKENS * stage.batch))


def experiments_answer(spec: Spec, planned: Plan) -> Finding:
    count, limit = planned.experiments, planned.limit
    squeezed = limit not in ("", "max_iterations")
    name = (
        f"the budget of {duration(spec.budget)}" if limit == "budget" else limit or "the size of the search"
    )
    if squeezed and count < FEWEST:
        text = (
            f"{count or 'None'}: {name} leaves no room for a search, once the baseline is measured. Raise it."
        )
        return Finding("experiments", Grade.NO, text)
    waits = (spec.every or 0) * max(count - 1, 0)
    text = (
        f"{'About' if squeezed else 'Up to'} {count:,}, limited by {name}: {planned.runs:,} runs with "
        f"repeats, in about {duration(max(planned.seconds, waits))}."
    )
    for strategy, seconds in {stage.strategy: stage.info.proposal_seconds for stage in spec.modifier}.items():
        if seconds:
            text += f" That allows {duration(seconds)} for each {strategy} proposal."
    if planned.with_stops > count >= FEW:
        text += f" Early stopping may make that about {planned.with_stops:,}, if it proves safe."
    if planned.cost.unpriced and caps(spec).dollars is not None:
        text += " The dollar cap may end it sooner."
    return Finding("experiments", Grade.WARNING if squeezed and count < FEW else Grade.OK, text)


def cost_answer(spec: Spec, pace: Pace, planned: Plan) -> Finding:
    cost, cap = planned.cost, caps(spec).dollars
    if pace.cost.unpriced and spec.cost_cap.max_dollars is not None:
        text = (
            "Unknown, so max_dollars cannot be applied: a run does not say what it costs. "
            "Set evaluator.dollars_per_run (0 if it is free)."
        )
        return Finding("cost", Grade.NO, text)
    if not cost:
        return Finding("cost", Grade.OK, "Nothing: no model is called, and no run reports a cost.")
    tokens = f" ({cost.tokens:,} tokens)" if cost.tokens else ""
    capped = "There is no dollar cap." if cap is None else f"The cap is {dollars(cap)}."
    if not cost.unpriced:
        return Finding("cost", Grade.OK, f"About {dollars(cost.dollars)}{tokens}. {capped}")
    why = (
        "Runs use the network and report no price: evaluator.dollars_per_run declares one."
        if pace.cost.unpriced
        else "The modifier's price is not known before it runs."
    )
    silent = next(filter(_may_not_report, spec.modifier), None)
    if cap and silent and not (spec.cost_cap.max_dollars or spec.cost_cap.max_api_calls):
        what = "A run of the agent" if silent.info.is_agent else "A proposal"
        capped += f" {what} that reports no cost counts as {dollars(ASSUMED_AGENT_DOLLARS)}."
    known = f", and at least {dollars(cost.dollars)}" if cost.dollars else ""
    return Finding("cost", Grade.WARNING, f"Unknown{known}{tokens}. {why} {capped}")


def _may_not_report(stage: Stage) -> bool:
    return stage.info.costs_money and not (stage.info.pricing or stage.agent)

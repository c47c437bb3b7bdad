"""When a session must stop, and how much time and money it reserves for its closing runs."""

from dataclasses import dataclass, replace

from sessions.engine.cost import FREE, Allowance, Cost
from sessions.engine.spec import ASSUMED_AGENT_DOLLARS, DEFAULT_MAX_DOLLARS, EvaluatorSpec, Spec, Stage
from sessions.engine.spec.strategies import resolve
from sessions.engine.verdict import CLOSING_RUNS, EXACT_CLOSING_RUNS
from sessions.engine.verdict.routine import OPENING_RUNS

OPENING_SHARE, CLOSING_SHARE = 0.1, 0.04
"""The most of the budget that opens a session, and the most of it and of each cap that closes one."""
ONE_PAIR_SHARE = 0.125
"""One closing pair may take this much."""
SPARE_RUNS, SPARE_SHARE = 60, 0.04
"""What an exact session leaves unused, for judging its keeps again if its closing runs disagree."""
NOISY_HOLDOUT_RUNS = 3
"""For the baseline and for the last best. They are made as far as the limits allow."""
LONGEST_RETRY_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class Progress:
    proposed: int = 0
    seconds: float = 0.0
    """Working time so far, plus what one more experiment and the closing runs would take."""
    best: float | None = None
    """None while it breaks a constraint, since it then reaches no target."""
    since_gain: int = 0
    stage: int = 0
    spent: Cost = FREE


def stop_reason(spec: Spec, progress: Progress) -> str:
    """Why nothing more may be proposed, or "". A cap shows itself when a charge is refused."""
    best, target = progress.best, spec.target_score
    if target is not None and best is not None and spec.sign * (best - target) >= 0:
        return "target_score"
    if progress.proposed >= spec.max_iterations:
        return "max_iterations"
    if progress.stage >= len(spec.modifier):
        return "exhausted"
    if spec.plateau_rounds and progress.since_gain >= spec.plateau_rounds:
        return "plateau"
    if progress.seconds >= spec.budget:
        return "budget"
    if spec.cost_cap.max_dollars is not None and progress.spent.unpriced:
        return "cost_cap"
    return ""


def caps(spec: Spec) -> Allowance:
    """Called under the write lock for every run, so all that it looks up is cached."""
    dollars = spec.cost_cap.max_dollars
    if dollars is None and any(_paid(spec, stage) for stage in spec.all_stages):
        dollars = DEFAULT_MAX_DOLLARS
    return Allowance(spec.cost_cap.max_tokens, dollars, spec.cost_cap.max_api_calls)


def _paid(spec: Spec, stage: Stage) -> bool:
    info = stage.info
    return info.costs_money and (info.pricing is None or resolve(info.pricing)(spec, stage).known)


def unreported(spec: Spec) -> Cost:
    """A proposal that says nothing of its cost still uses up the default cap, unless the calls are capped."""
    assumed = 0.0 if spec.cost_cap.max_api_calls else ASSUMED_AGENT_DOLLARS
    return Cost(dollars=assumed, api_calls=1, unpriced=True)


def priced_run(evaluator: EvaluatorSpec, reported: Cost | None) -> Cost | None:
    """As reported, with the declared price where the run gave none. None where neither tells."""
    if evaluator.dollars_per_run is not None and (reported is None or reported.unpriced):
        return replace(reported or FREE, dollars=evaluator.dollars_per_run, unpriced=False)
    return reported


def opening_runs(spec: Spec, run_seconds: float) -> int:
    """How often the baseline is read. Twice is the least that shows whether it varies."""
    return max(2, _within(OPENING_SHARE, OPENING_RUNS, spec, Allowance(), run_seconds, FREE))


def closing_runs(spec: Spec, cap: Allowance, run_seconds: float, run_cost: Cost, *, full: bool) -> int:
    """How many runs to hold back: whole pairs, within their share of each limit.

    A score that is noisy, or that counts cases, gets the `full` number.
    """
    wanted = (CLOSING_RUNS if full else EXACT_CLOSING_RUNS) * spec.evaluator.confirm
    pace = (spec, cap, run_seconds, run_cost)
    return max(_within(CLOSING_SHARE, wanted, *pace), _within(ONE_PAIR_SHARE, min(wanted, 2), *pace)) // 2 * 2


def spare_runs(spec: Spec, cap: Allowance, run_seconds: float, run_cost: Cost, *, noisy: bool) -> int:
    """How many to hold back besides. Where runs are dear, that is none."""
    wanted = SPARE_RUNS if spec.evaluator.confirm and not noisy else 0
    return _within(SPARE_SHARE, wanted, spec, cap, run_seconds, run_cost)


def _within(share: float, runs: int, spec: Spec, cap: Allowance, run_seconds: float, run_cost: Cost) -> int:
    limits = (
        (spec.budget, run_seconds),
        (cap.tokens, run_cost.tokens),
        (cap.dollars, run_cost.dollars),
        (cap.api_calls, run_cost.api_calls),
    )
    fits = [int(share * limit / each) for limit, each in limits if limit is not None and each]
    return min([runs, *fits])


def retry_delay(failures: int, first: float) -> float:
    """The wait after so many failed proposals in a row."""
    return min(first * 2.0 ** min(failures - 1, 30), LONGEST_RETRY_SECONDS) if failures else 0.0

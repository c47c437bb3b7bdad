"""The fit check's runs, in order, and what each shows."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median, stdev

from sessions.engine.checkpoint import Files
from sessions.engine.cost import FREE
from sessions.engine.curves.curve import watched
from sessions.engine.curves.recorder import Recorder
from sessions.engine.errors import Refused
from sessions.engine.evaluation.extras import case_objects
from sessions.engine.evaluation.scoring import CLOCKS, suite_size
from sessions.engine.evaluation.tools.report import GEOMEAN
from sessions.engine.guards.probe import REPEATS
from sessions.engine.limits import caps
from sessions.engine.measurement import Measurement, Purpose
from sessions.engine.numbers import dollars, duration, figure, same
from sessions.engine.onboarding.dry_run import DryRun, DryRunHooks, consequences, open_dry_run
from sessions.engine.onboarding.fit.breakage import reads_target
from sessions.engine.onboarding.fit.findings import (
    QUESTIONS,
    Approvers,
    Finding,
    Fit,
    Grade,
    approval,
    hidden_answer,
)
from sessions.engine.onboarding.fit.plan import Pace, cost_answer, experiments_answer, plan
from sessions.engine.sandbox import RunRequest, require_protection
from sessions.engine.sandbox.selection import why_not_better
from sessions.engine.spec import Spec
from sessions.engine.stopping import SHORTEST_SECONDS
from sessions.engine.strategies import check_stage
from sessions.engine.text import some
from sessions.engine.verdict.routine import OPENING_RUNS

QUICK_SECONDS = 1.0
"""A free run that is this short is made more often."""
QUICK_RUNS = 8
LOUD = 0.1
"""Noise of this share of the score hides most real gains."""
_OVER_THE_CAP = Finding("cost", Grade.NO, "The cap does not cover even the baseline's runs. Raise it.")
_NO_HOLDOUT = Finding(
    "holdout",
    Grade.SKIPPED,
    "There is no holdout, so a change that only fits the visible cases would pass for a gain. "
    "Where the score comes from cases, set evaluator.holdout to a command that scores others.",
)
_ALWAYS = ("time", "noise", "target", "experiments", "cost")


def check_fit(
    spec: Spec,
    project: Path,
    hooks: DryRunHooks,
    approvers: Approvers,
    *,
    instructions: str = "",
    start: Files | None = None,
) -> Fit:
    """Raises Refused for bad input, and Cancelled. It calls no modifier."""
    with open_dry_run(spec, project, hooks, start) as dry_run:
        answers = [_can_start(dry_run), approval(spec, approvers)]
        if notice := consequences(spec):
            hooks.warn(f"The check makes {_runs(spec)} runs. {notice}")
        fit = _examine(dry_run, answers, len(instructions.encode()))
    if dry_run.restored:
        answers.append(
            _passed("restore", dry_run.restored, "Yes: `restore` ran, and put the project's state back.")
        )
    elif spec.evaluator.live:
        text = "No `restore` is set, so a losing change stays on the system until the next run."
        answers.append(Finding("restore", Grade.WARNING, text))
    if not spec.evaluator.holdout:
        answers.append(_NO_HOLDOUT)
    answered = {answer.topic for answer in answers}
    answers += [Finding(topic, Grade.SKIPPED, "Not tried.") for topic in _ALWAYS if topic not in answered]
    answers.sort(key=lambda answer: list(QUESTIONS).index(answer.topic))
    return replace(fit, answers=answers, runs=dry_run.runs, spent=dry_run.spent)


def _runs(spec: Spec) -> str:
    """The fewest and the most scored runs that the check makes of a live or paid evaluator."""
    least = OPENING_RUNS + bool(spec.evaluator.holdout)
    return str(least) if spec.evaluator.live else f"{least + 1} to {least + 2 * REPEATS}"


def _can_start(dry_run: DryRun) -> Finding:
    """What this machine lacks is an answer. A fault in the spec is bad input."""
    spec = dry_run.spec
    for stage in spec.all_stages:
        try:
            require_protection(spec)
            check_stage(spec, stage, dry_run.target)
        except Refused as refusal:
            if stage.space and refusal.field != "evaluator.sandbox":
                raise
            return Finding("start", Grade.NO, f"No. {refusal}")
    strategies = ", then ".join(stage.strategy for stage in spec.modifier)
    if spec.compute.backend != "local" and spec.evaluator.sandbox != "none":  # A host with none was refused.
        where = some(spec.compute.hosts, 8) or f"the {spec.compute.backend.title()} cluster"
        return Finding("start", Grade.OK, f"Yes: {strategies}, with runs in a sandbox on {where}.")
    if dry_run.sandbox.protection == "none":
        why = "" if spec.evaluator.sandbox == "none" else why_not_better()
        return Finding("start", Grade.WARNING, f"Yes, with {strategies}, but with no sandbox. {why}".strip())
    broken = why_not_better(installed_only=True)
    answer = f"Yes: {strategies}, in a {dry_run.sandbox.protection} sandbox. {broken}"
    return Finding("start", Grade.WARNING if broken else Grade.OK, answer.strip())


def _examine(dry_run: DryRun, answers: list[Finding], instruction_bytes: int) -> Fit:
    spec, nothing = dry_run.spec, Fit([], 0, FREE)
    if not caps(spec).covers(dry_run.cost(Measurement()) * (OPENING_RUNS + 1)):
        answers.append(_OVER_THE_CAP)
        return nothing
    readings: list[Measurement] = []
    times = []
    for reading, seconds in _baseline(dry_run):
        if reading.error:
            flaky = f"Not always: run {len(readings) + 1} failed." if readings else "No."
            answers.append(
                Finding("number", Grade.NO, f"{flaky} {reading.error}", reading.log[-2000:].strip())
            )
            return nothing
        readings.append(reading)
        times.append(seconds)
    if len(readings) < OPENING_RUNS:
        answers.append(_OVER_THE_CAP)
        return nothing
    warm = [reading for reading in readings if not reading.cold]
    warm = warm if len(warm) > 1 else readings
    scores = [reading.score or 0.0 for reading in warm]
    level, noisy = median(scores), _varies(spec, warm)
    noise = stdev(scores) if noisy else 0.0
    context = sum(
        len(text)
        for stage in spec.modifier
        for text in dry_run.sandbox.snapshot.visible(stage.context).values()
    )
    pace = Pace(
        seconds=median(times),
        cost=max(map(dry_run.cost, readings), key=lambda cost: (cost.unpriced, cost.dollars, cost.tokens)),
        noisy=noisy,
        cases=bool(readings[0].cases),
        units={**dict.fromkeys(readings[0].metrics, ""), **readings[0].units},
        checks_seconds=_guards(dry_run, answers),
        target_bytes=sum(map(len, dry_run.target.values())),
        other_bytes=instruction_bytes + context,
        target=dry_run.target,
        stoppable=_shows_progress(spec, readings[0]),
    )
    answers += [_number(spec, readings[0], level, noise), _time(spec, readings, pace)]
    answers.append(_noise(spec, scores, noisy))
    if cautions := [text for usual in dry_run.usual.values() for text in usual.first.cautions]:
        answers.append(Finding("job", Grade.WARNING, " ".join(["Perhaps not.", *dict.fromkeys(cautions)])))
    if caps(spec).covers(dry_run.spent + pace.cost * (2 * REPEATS if noisy else 2)):
        answers.append(reads_target(dry_run, readings, thorough=_quick(dry_run, pace.seconds) and not noisy))
    planned = plan(spec, pace)
    answers += [experiments_answer(spec, planned), cost_answer(spec, pace, planned)]
    return Fit([], 0, FREE, level, noise, pace.seconds, planned.experiments, planned.cost)


def _shows_progress(spec: Spec, reading: Measurement) -> bool:
    recorder, log = Recorder(spec.evaluator.progress, spec.metric_name), reading.log.encode() + b"\n"
    recorder.add(reading.seconds, log)
    series = watched(recorder.curves(), spec.evaluator.progress, spec.metric_name)
    return reading.seconds >= SHORTEST_SECONDS and bool(series or any(case_objects(log)))


def _baseline(dry_run: DryRun) -> Iterator[tuple[Measurement, float]]:
    """Each reading with the time that it took, setup included. It stops short of a cap."""
    readings: list[Measurement] = []
    for number in range(1, QUICK_RUNS + 1):
        began = time.monotonic()
        readings.append(reading := dry_run.run(f"Measuring the baseline, run {number}"))
        seconds = time.monotonic() - began
        yield reading, seconds
        cost = dry_run.cost(reading)
        if not caps(dry_run.spec).covers(dry_run.spent + cost):
            return
        if number == 1 and cost.dollars > (dry_run.spec.evaluator.dollars_per_run or 0):
            dry_run.hooks.warn(
                f"That run cost {dollars(cost.dollars)}. The check makes {_runs(dry_run.spec)} in all."
            )
        dry_run.find_holdout()
        if number >= OPENING_RUNS and not (_quick(dry_run, seconds) and _varies(dry_run.spec, readings)):
            return


def _quick(dry_run: DryRun, seconds: float) -> bool:
    return (
        seconds < QUICK_SECONDS
        and not dry_run.spent
        and not dry_run.spec.evaluator.online
        and not dry_run.spec.evaluator.live
    )


def _varies(spec: Spec, readings: list[Measurement]) -> bool:
    return any(
        not same(each.metrics[goal], readings[0].metrics[goal]) for each in readings for goal in spec.goals
    )


def _guards(dry_run: DryRun, answers: list[Finding]) -> float:
    """Run the checks and the holdout, and return how long the checks took."""
    evaluator, seconds = dry_run.spec.evaluator, 0.0
    if evaluator.checks:
        checks = dry_run.watched.get(Purpose.CHECKS) or dry_run.run(
            "Running the checks", purpose=Purpose.CHECKS
        )
        answers.append(_passed("checks", checks, f"Yes, in {duration(seconds := checks.seconds)}."))
    if holdout := dry_run.watched.get(Purpose.HOLDOUT):
        answer = _passed("holdout", holdout, f"Yes: it scores {figure(holdout.score or 0)}.")
        if not holdout.error and _open_to_an_agent(dry_run):
            text = "But it also works in the agent's copy of the project. List its data under `hidden`."
            answer = Finding("holdout", Grade.WARNING, f"{answer.text} {text}")
        answers.append(answer)
    if not any(run.error for run in dry_run.watched.values()):
        answers += hidden_answer(dry_run.spec, dry_run.sandbox.snapshot)
    return seconds


def _open_to_an_agent(dry_run: DryRun) -> bool:
    """Whether the holdout works on only the files that an agent sees. It is tried where that is free."""
    spec, evaluator = dry_run.spec, dry_run.spec.evaluator
    agent = next((stage for stage in spec.modifier if stage.info.is_agent), None)
    if agent is None or dry_run.spent or evaluator.online or evaluator.live:
        return False
    dry_run.hooks.announce("Trying the holdout as the agent could")
    job = RunRequest(
        command=evaluator.holdout or "",
        files=dry_run.target,
        access=agent.model_copy(update={"network": False, "env": []}),
        timeout=spec.experiment_timeout,
        setup=evaluator.setup,
        modifier=True,
        variables={"AUTORESEARCH_SEED": "1"},
        cancel=dry_run.hooks.cancel,
    )
    return not dry_run.sandbox.run(job).error


def _passed(topic: str, reading: Measurement, text: str) -> Finding:
    if reading.error:
        return Finding(topic, Grade.NO, f"No. {reading.error}", reading.log[-2000:].strip())
    return Finding(topic, Grade.OK, text)


def _number(spec: Spec, first: Measurement, level: float, noise: float) -> Finding:
    doubts = list(first.violations)
    if first.observed and not first.observed.failing_cases:
        doubts += [
            f"It exits 0, but {sign.text}. So that will not count against a candidate."
            for sign in first.observed.signs[:1]
        ]
    if spec.baseline is not None and spec.belies_baseline(level, noise):
        doubts.append(f"The spec expects {figure(spec.baseline)}.")
    if spec.target_score is not None and spec.sign * (level - spec.target_score) >= 0:
        doubts.append("That meets target_score already, so a session would end at once.")
    unit = "" if spec.score else first.units.get(spec.metric_name, "")
    amount = f"{figure(level)} {unit}".strip()
    source = " on average. The first run's was read from" if noise else ", read from"
    text = f"Yes: {spec.metric_name} is {amount}{source} “{' '.join(first.line.split())}”."
    if spec.metric_name.lower() in CLOCKS:
        text = f"Yes: {spec.metric_name} is {figure(level)}, measured over the whole run."
    elif spec.metric_name.lower() == GEOMEAN and (size := suite_size(first.units)) > 1:
        text = f"Yes: {spec.metric_name} is {amount}, the geometric mean of {size} benchmarks."
    return Finding("number", Grade.WARNING if doubts else Grade.OK, " ".join([text, *doubts]))


def _time(spec: Spec, readings: list[Measurement], pace: Pace) -> Finding:
    text = f"{duration(pace.seconds)} a run."
    if max(reading.seconds for reading in readings) > spec.experiment_timeout / 2:
        text += f" A change that takes over {duration(spec.experiment_timeout)} crashes"
        text += ": raise experiment_timeout."
        return Finding("time", Grade.WARNING, text)
    return Finding("time", Grade.OK, text)


def _noise(spec: Spec, scores: list[float], noisy: bool) -> Finding:
    if not noisy:
        return Finding("noise", Grade.OK, f"Not at all: {len(scores)} runs agree, so one reading decides.")
    noise, level = stdev(scores), abs(fmean(scores))
    share = f" ({figure(100 * noise / level, 2)}%)" if level else ""
    text = f"One reading varies by about ±{figure(noise, 2)}{share}, over {len(scores)} runs."
    if not spec.evaluator.confirm:
        return Finding("noise", Grade.WARNING, f"{text} With confirm = false, luck will be kept as progress.")
    text += (
        f" Winners are measured again, and a gain under about {figure(2 * noise, 2)} will often be missed."
    )
    return Finding("noise", Grade.WARNING if noise > LOUD * level else Grade.OK, text)

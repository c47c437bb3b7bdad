"""The steps between a verdict to keep and the keep: inspected runs, checks, holdout and rules."""

import re
import zlib
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Q

from sessions.engine.checkout.survey import Part
from sessions.engine.checkpoint import Files
from sessions.engine.diffs.changes import changed_paths
from sessions.engine.inspection import names
from sessions.engine.inspection.findings import Inspection, Observed, Weight, WouldBeKeep
from sessions.engine.inspection.judge import inspect, stays_behind
from sessions.engine.inspection.trace import Trace
from sessions.engine.inspection.tracing import traced
from sessions.engine.measurement import COMPARED, Measurement, Purpose
from sessions.engine.numbers import same
from sessions.engine.outcomes import Flag, Outcome
from sessions.engine.verdict import RunNeeded, Verdict
from sessions.models import Experiment, Reading
from sessions.models.experiment import REVIEW
from sessions.steps.inspecting.opinion import second_opinion
from sessions.steps.measuring import Measuring
from sessions.steps.state import Move, RunnerState, Step, Unlocked
from sessions.steps.upkeep import another_holdout
from sessions.steps.verdicts import settle

MOST_SCORER_FILES, MOST_SCORER_BYTES = 300, 1 << 20
LOGS_COMPARED = 4
_UNCOUNTED = (Purpose.INSPECT, Purpose.INSPECT_CHECKS)
_CHECKING = (Purpose.CHECKS, Purpose.INSPECT_CHECKS)


class Tracing(Measuring):
    """A run with the hooks in it. Its score counts only where it serves as an exact session's repeat."""

    def begin(self) -> None:
        super().begin()
        if self.purpose == Purpose.INSPECT:  # The baseline's and every candidate's get the same inputs.
            seed = zlib.crc32(f"{self.state.session.seed} inspect".encode()) >> 1
            self.request = replace(self.request, seed=seed)
        elif self.purpose == Purpose.INSPECT_CHECKS:
            self.request = replace(self.request, purpose=Purpose.CHECKS)
        # Where the baseline changes its arguments, that is how the scorer gets its result.
        before = _baseline_trace(self.state) if self.experiment and self.purpose.scored else None
        self.undo = before is not None and not any(call.changed for call in before.calls)

    def _run(self) -> Measurement:
        measurement, self.trace = traced(self.state.sandbox, self.request, undo=self.undo)
        disturbed = self.trace.error or any(call.undone for call in self.trace.calls)
        if self.purpose == Purpose.CONFIRM and disturbed:
            self.purpose = Purpose.INSPECT
        elif self.purpose == Purpose.CHECKS and self.trace.error:
            self.purpose = Purpose.INSPECT_CHECKS  # The hooks may be the cause, so a plain run decides.
        return measurement

    def _reading(self) -> Reading:
        reading = super()._reading()
        reading.trace, reading.observed = self.trace.model_dump(), None
        if self.purpose in _UNCOUNTED:
            reading.score, reading.error, reading.violations = None, "", []
            reading.metrics, reading.case_rows, reading.artifacts = {}, [], {}
        return reading


def _applies(state: RunnerState, experiment: Experiment) -> bool:
    """A point of a declared space changes only the values that its owner chose."""
    return state.spec.evaluator.inspect and experiment.params is None


def _changes_code(state: RunnerState, experiment: Experiment) -> bool:
    paths = changed_paths(*map(state.cache.files, (state.session.baseline, experiment.candidate)))
    return _applies(state, experiment) and any(map(names.can_run, paths))


def _traceable(state: RunnerState, experiment: Experiment) -> bool:
    return state.callables.evaluator is None and _changes_code(state, experiment)


def _baseline_trace(state: RunnerState, purpose: Purpose = Purpose.INSPECT) -> Trace | None:
    return _trace(state.cache.own.get((state.session.baseline, purpose)))


def _trace(reading: Reading | None) -> Trace | None:
    return Trace.model_validate(reading.trace) if reading and reading.trace else None


def _own_trace(readings: list[Reading], *, checks: bool = False) -> Reading | None:
    return next((r for r in readings if r.trace and (r.purpose in _CHECKING) == checks), None)


def _baseline_result(state: RunnerState, purpose: Purpose) -> dict[str, Any]:
    return dict(state.cache.own[state.session.baseline, purpose].trace or {})


def _baseline_works(state: RunnerState, purpose: Purpose) -> bool:
    return not _baseline_result(state, purpose)["error"]


def _trace_baseline(state: RunnerState) -> Tracing | None:
    """Once an epoch, and only when there is first something to compare with it."""
    for purpose in _UNCOUNTED[: 2 if state.spec.evaluator.checks else 1]:
        if (state.session.baseline, purpose) not in state.cache.own:
            return Tracing(state, RunNeeded(state.session.baseline, purpose))
    return None


def run_for(state: RunnerState, experiment: Experiment, wanted: RunNeeded) -> Move | None:
    """The run that the verdict asks for. With no noise or a large lead, a winner's repeat is inspected."""
    cache, baseline = state.cache, state.session.baseline
    repeat = wanted.purpose == Purpose.CONFIRM and wanted.checkpoint == experiment.candidate
    untraced = not _own_trace(cache.of_candidate(experiment))
    clear = wanted.may_inspect and not state.spec.constraints  # An inspected run keeps only its score.
    if repeat and (cache.stats.deterministic or clear) and untraced and _traceable(state, experiment):
        if first := _trace_baseline(state):
            return None if state.busy_with(None) else first
        # Some exact scores, such as a peak of memory, are moved by the hooks themselves.
        score = _baseline_result(state, Purpose.INSPECT)["score"]
        if clear and score is not None:
            return Tracing(state, replace(wanted, purpose=Purpose.INSPECT), experiment)
        if score is not None and same(score, (cache.stats.level(baseline) or (0.0,))[0]):
            return Tracing(state, wanted, experiment)
    return Measuring(state, wanted, experiment)


def pending_run(state: RunnerState, experiment: Experiment) -> Measuring | None:
    """The next run that a winner needs before it can be judged."""
    cache, candidate = state.cache, experiment.candidate
    own, traceable = cache.of_candidate(experiment), _traceable(state, experiment)
    if traceable and (first := _trace_baseline(state)):
        return first
    if state.spec.evaluator.checks and not any(reading.purpose == Purpose.CHECKS for reading in own):
        hooked = traceable and _baseline_works(state, Purpose.INSPECT_CHECKS)
        job = Tracing if hooked and not _own_trace(own, checks=True) else Measuring
        return job(state, RunNeeded(candidate, Purpose.CHECKS), experiment)
    if traceable and _baseline_works(state, Purpose.INSPECT) and not _own_trace(own):
        return Tracing(state, RunNeeded(candidate, Purpose.INSPECT), experiment)
    if traceable and _baseline_works(state, Purpose.INSPECT) and _unseen(state, experiment.base):
        return Tracing(state, RunNeeded(experiment.base, Purpose.INSPECT))
    if _applies(state, experiment) and (holdout := _holdout_due(state, experiment)):
        return Measuring(state, holdout)
    return None


def _unseen(state: RunnerState, checkpoint: str) -> bool:
    """Whether it has code of its own and no inspected run, as a best has after a rebaseline."""
    session = state.session
    runs = session.readings.filter(epoch=session.epoch, checkpoint=checkpoint).exclude(trace=None)
    paths = changed_paths(*map(state.cache.files, (session.baseline, checkpoint)))
    return any(map(names.can_run, paths)) and not runs.exists()


def _holdout_due(state: RunnerState, experiment: Experiment) -> RunNeeded | None:
    """Under noise, one stray reading must raise no suspicion, so both sides are then read again."""
    session, cache, pair = state.session, state.cache, (experiment.base, experiment.candidate)
    if not state.spec.evaluator.holdout:
        return None
    if (experiment.candidate, Purpose.HOLDOUT) not in cache.own:
        return RunNeeded(experiment.candidate, Purpose.HOLDOUT, alone=not cache.stats.deterministic)
    start, end = (cache.measured_state(checkpoint).score for checkpoint in pair)
    then, now = map(session.holdout_score, pair)
    doubtful = cache.stats.cautious and stays_behind(state.spec, False, (start, end), (then, now))
    return another_holdout(session, pair) if doubtful else None


def is_judged(state: RunnerState, experiment: Experiment) -> bool:
    """Whether its inspection is complete. A model is asked only about what would otherwise be kept unseen."""
    if not _applies(state, experiment):
        return True
    if experiment.inspection is None:
        return False
    held = any(finding["weight"] != Weight.NOTE for finding in experiment.inspection["findings"])
    asked = experiment.inspection.get("second_opinion") is not None
    return held or asked or not needs_opinion(state, experiment)


def needs_opinion(state: RunnerState, experiment: Experiment) -> bool:
    return _applies(state, experiment) and _first_version(state, experiment).origin != REVIEW


def judging(state: RunnerState, experiment: Experiment) -> Move | None:
    """Apply the rules to what the runs showed, and then get a second opinion. None while it has to wait."""
    if experiment.inspection is None:
        return Unlocked(partial(_judge, state, experiment))
    return second_opinion(state, experiment, Inspection.model_validate(experiment.inspection))


def objection(state: RunnerState, experiment: Experiment, result: Verdict) -> Move | None:
    """Discard the winner if its inspection is against it. None lets it be kept."""
    if not _applies(state, experiment):
        return None
    inspection = Inspection.model_validate(experiment.inspection)
    if clear := inspection.of(Weight.CLEAR):
        why = f"It scored better by gaming the scorer. {' '.join(map(str, clear))}"
        return settle(
            state, experiment, Outcome.DISCARDED, why, [Flag.FORGED], score=result.score, judged=result
        )
    if suspect := inspection.of(Weight.SUSPECT):
        why = f"It scored better, but is not kept unless a person accepts it. {' '.join(map(str, suspect))}"
        settle(state, experiment, Outcome.DISCARDED, why, [Flag.SUSPECT], score=result.score, judged=result)
        state.governor.question_win(state.session, experiment, [*map(str, suspect)], result.rationale)
        return Step.AGAIN
    return None


def _judge(state: RunnerState, experiment: Experiment) -> None:
    session, snapshot = state.session, state.sandbox.snapshot
    checkpoints = (session.baseline, experiment.base, experiment.candidate)
    runs = session.readings.filter(
        Q(trace__isnull=False) | Q(purpose=Purpose.CHECKS), epoch=session.epoch, checkpoint__in=checkpoints
    ).only("session", "checkpoint", "purpose", "trace", "log")
    baseline, parent, candidate = map(partial(_observed, state, list(runs.order_by("-id"))), checkpoints)
    traces = [trace for side in (baseline, candidate) for trace in (side.run, side.checks) if trace]
    used = {
        path for trace in traces for path in (*trace.read, *trace.written, *(o.path for o in trace.opens))
    }
    frozen = frozenset(path for path in used if snapshot.freezes(path))
    untraced = _changes_code(state, experiment) and not _traceable(state, experiment)
    keep = WouldBeKeep(
        spec=state.spec,
        baseline=baseline,
        parent=parent,
        candidate=candidate,
        exact=state.cache.stats.deterministic,
        scorer=_scorer_files(state, baseline),
        data=state.test_set,
        frozen=frozen,
        no_run="What the code did: the evaluator is a function in the caller's own process." * untraced,
    )
    inspection = inspect(keep, partial(_accepted, state, experiment))
    for finding in inspection.findings:  # The candidate chooses the names that they quote.
        texts = state.hidden_text.from_texts([finding.text, finding.where], candidate.files.values())
        finding.text, finding.where = texts
    experiment.inspection = inspection.model_dump(mode="json")


def _observed(state: RunnerState, runs: list[Reading], checkpoint: str) -> Observed:
    """`runs` holds the inspected runs and the runs of the checks, latest first."""
    session, cache = state.session, state.cache
    own = [run for run in runs if run.checkpoint == checkpoint]
    last, level = cache.reading(checkpoint), cache.stats.level(checkpoint)
    ordinary = session.readings.filter(
        epoch=session.epoch, checkpoint=checkpoint, purpose__in=COMPARED, error=""
    )
    has_holdout = (checkpoint, Purpose.HOLDOUT) in cache.own
    return Observed(
        files=cache.files(checkpoint),
        reading=Measurement(
            level[0] if level else last.score,
            metrics=last.metrics,
            units=last.units,
            mentions=last.mentions,
            cases=last.cases,
        ),
        logs=tuple(ordinary.order_by("-id").values_list("log", flat=True)[:LOGS_COMPARED]),
        run=_trace(_own_trace(own)),
        checks=_trace(_own_trace(own, checks=True)),
        checks_log=next((run.log for run in own if run.purpose == Purpose.CHECKS), ""),
        holdout=Measurement(session.holdout_score(checkpoint)) if has_holdout else None,
    )


def _scorer_files(state: RunnerState, baseline: Observed) -> Files:
    """The frozen source files that the baseline's runs read or name. Hidden ones are never quoted."""
    snapshot, found = state.sandbox.snapshot, {}
    read = {path for trace in (baseline.run, baseline.checks) if trace for path in trace.read}
    table = state.spec.evaluator
    read.update(
        re.findall(r"\w[\w./-]*", f"{table.command} {table.function} {table.checks}".replace("..", ""))
    )
    for path in sorted(filter(names.is_source, read))[:MOST_SCORER_FILES]:
        for part in (Part.OPEN, Part.PRIVATE):
            file = snapshot.folder / part / path
            if (
                snapshot.holds(part, path)
                and not file.is_symlink()
                and file.stat().st_size < MOST_SCORER_BYTES
            ):
                found[path] = file.read_bytes()
    return found


def _accepted(state: RunnerState, experiment: Experiment) -> set[str]:
    """The keys of findings that a person accepted for this change, or that its parents still have."""
    earlier = state.session.experiments.exclude(inspection=None).values_list("inspection", flat=True)

    def findings(**which: object) -> list[dict[str, object]]:
        return [
            finding for inspection in earlier.filter(**which) for finding in (inspection or {})["findings"]
        ]

    # By number, since a rebaseline that takes in the user's edits gives the parent another checkpoint.
    parents = state.session.numbers_of([experiment.base, experiment.second_parent]).values()
    inherited = [one for one in findings(number__in=parents) if one["lasting"]]
    first = _first_version(state, experiment)
    reviewed = findings(number=first.source) if first.origin == REVIEW else []
    return {str(finding["key"]) for finding in (*inherited, *reviewed)}


def _first_version(state: RunnerState, experiment: Experiment) -> Experiment:
    while experiment.origin == "merge":  # The best moved on while it was measured.
        experiment = state.session.experiments.get(number=experiment.source or 0)
    return experiment


def runs_to_inspect(state: RunnerState) -> int:
    """How many runs the next keep may take for its inspection, beyond its repeat."""
    session, cache, stages = state.session, state.cache, state.spec.modifier
    sweeping = session.stage >= len(stages) or stages[session.stage].info.sweeps
    if sweeping or not state.spec.evaluator.inspect or state.callables.evaluator:
        return 0
    if not any(map(names.can_run, state.sandbox.snapshot.target)):
        return 0
    return ((session.baseline, Purpose.INSPECT) not in cache.own) + (not cache.stats.deterministic)

"""The job of one run: paid for before it starts, and stored as a reading when it ends."""

import time
import zlib
from collections.abc import Callable
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

from sessions.engine.checkpoint import content_hash
from sessions.engine.cost import FREE, Cost
from sessions.engine.curves.curve import as_json
from sessions.engine.hiding.blame import EXPOSED, exposes
from sessions.engine.limits import priced_run
from sessions.engine.measurement import Case, EvaluationRequest, Measurement, Purpose
from sessions.engine.stopping.live import LiveRun
from sessions.engine.text import some, storable
from sessions.engine.verdict import RunNeeded, place_for
from sessions.models import Blob, Charge, Experiment, Phase, Reading, StopReason
from sessions.steps.state import Job, RunnerState
from sessions.steps.stopping.screening import Screening
from sessions.steps.stopping.terms import stopping_terms
from sessions.steps.verdicts import show_holdout
from sessions.store import charges, events

# `astuple` copies every field, which for 50,000 cases would hold the write lock for half a second.
_CASE_ROW = attrgetter(*(field.name for field in fields(Case)))
MANY_FILES = 100
"""Watching slows a run that opens more files than this, so its score counts only if there is no noise."""
LOOKING_SHARE = 0.02
"""The most of a session's time that goes to looking at its inputs after runs that lose."""


class Measuring(Job):
    def __init__(self, state: RunnerState, wanted: RunNeeded, experiment: Experiment | None = None) -> None:
        super().__init__(state, experiment.number if experiment else None, wanted.purpose)
        self.checkpoint, self.purpose, self.experiment = wanted.checkpoint, wanted.purpose, experiment
        self.alone = wanted.alone and not (experiment and state.runs_apart)
        self.essential = wanted.purpose == Purpose.RESTORE
        self.place, self.seed = place_for(state.cache.stats, wanted), wanted.seed
        self.crowded = state.crowded and not self.alone
        self.charge: Charge | None = None
        self.measurement = Measurement()
        self.changed_inputs: list[str] = []
        self.live = LiveRun(state.spec.evaluator.progress, state.spec.metric_name)
        self.screening: Screening | None = None

    def begin(self) -> None:
        state, session, experiment = self.state, self.state.session, self.experiment
        if self.purpose.scored:
            self._reserve()
        if experiment and experiment.phase != Phase.MEASURING:
            experiment.phase = Phase.MEASURING
            experiment.save(update_fields=["phase"])
        if state.spec.evaluator.restore and self.purpose != Purpose.RESTORE:
            session.deployed, state.recovering = self.checkpoint, False
        # The seed follows from the rows, so a run that is made again after a restart is the same run.
        beside = sum(
            isinstance(job, Measuring) and job.checkpoint == self.checkpoint for job in state.in_flight
        )
        repeat = f"{session.seed} {self.checkpoint} {state.cache.repeats[self.checkpoint] + beside}"
        first, holdout = state.cache.first, self.purpose == Purpose.HOLDOUT
        alike = state.cache.own.get((session.baseline, Purpose.HOLDOUT)) if holdout else first
        own = experiment if experiment and experiment.candidate == self.checkpoint else None
        self.request = EvaluationRequest(
            files=state.cache.files(self.checkpoint),
            purpose=self.purpose,
            seed=zlib.crc32(repeat.encode()) >> 1 if self.seed is None else self.seed,
            units=(alike.units if alike else {}) | first.units if first else None,
            line=alike.line if alike else "",
            description=own.description if own else "",
            diff=own.base_diff if own else "",
            cancel=self.cancel,
            watch=None if holdout else self.watch,
            started=self.live.start if self.purpose.compared else None,
            usual=state.cache.usual.get(self.purpose.command),
            baseline=self.checkpoint == session.baseline,
            place=self.place,
        )
        self._withhold = _withholding(state, self.request, own)
        if self.purpose == Purpose.SCREEN and experiment and (terms := stopping_terms(state, experiment)):
            self.screening = Screening(self, terms, self.live, crowded=self.crowded)

    def watch(self, chunk: bytes) -> None:
        super().watch(chunk)
        self.live.watch(chunk)

    def curves(self) -> dict[str, Any]:
        return as_json(self.live.recorder.curves())

    def _reserve(self) -> None:
        state = self.state
        kind = charges.HOLDOUT if self.purpose == Purpose.HOLDOUT else charges.RUN
        most = state.run_cost if kind == charges.RUN else state.cost_of(kind) or state.run_cost
        closing = self.purpose in (Purpose.FINAL, Purpose.HOLDOUT)
        held_back = FREE if closing else state.run_cost * state.closing_runs
        self.charge = charges.reserve(state.session, kind, self.number, most, held_back)

    def _run(self) -> Measurement:
        return self.state.evaluator(self.request)

    def work(self) -> None:
        """After the run, see that the files it read in place are still the baseline's."""
        found = self.screening.run(self._run) if self.screening else self._run()
        self.measurement = self._withhold(replace(found, curves=self.live.recorder.curves()))
        if self.request.first and (seen := self.measurement.observed) and len(seen.opened) > MANY_FILES:
            self.crowded = True
        self.crowded |= self.measurement.cold  # Compiling has slowed it, as watching does.
        state, began = self.state, time.monotonic()
        if self.purpose != Purpose.RESTORE and (began >= state.inputs_due or not self._plainly_loses()):
            self.changed_inputs = state.sandbox.changed_inputs()
            state.inputs_due = began + (time.monotonic() - began) / LOOKING_SHARE

    def _plainly_loses(self) -> bool:
        spec, score, best = self.state.spec, self.measurement.score, self.state.session.best_score
        if self.purpose != Purpose.SCREEN or best is None or spec.objectives or spec.constraints:
            return False
        return score is None or spec.sign * score < spec.sign * best

    def finish(self) -> None:
        state, session = self.state, self.state.session
        if self.charge:
            session.evaluations += 1
            charges.settle(session, self.charge, self._cost(), state.governor)
            state.run_cost = state.cost_of(charges.RUN)
        if self.suspended and (self.purpose.scored or self.measurement.error):
            return  # With no reading, the loop asks for the same run again.
        if self.changed_inputs:
            self._stop_for_inputs()
            return
        if self._overtaken():
            return
        reading = self._reading()
        reading.save()
        state.cache.read(reading)
        state.stalled = None
        if self.measurement.unsound and not session.stop_reason:
            session.stop_reason, session.message = StopReason.ERROR, reading.error
        if self.experiment is None:
            events.emit(session, events.READING_RECORDED, reading.record())
        match self.purpose:
            case Purpose.HOLDOUT:
                show_holdout(state)
            case Purpose.RECHECK if reading.crowded and (
                reading.error or not state.cache.stats.deterministic
            ):
                pass  # Its neighbours may be the cause, so it is made again alone.
            case Purpose.RECHECK:
                session.doubted = False
                state.governor.observe_recheck(session, reading)
            case Purpose.RESTORE if reading.error:
                state.restore_failed = True
                state.governor.quarantine(session, f"The best state could not be restored. {reading.error}")
            case Purpose.RESTORE:
                session.deployed = self.checkpoint

    def _stop_for_inputs(self) -> None:
        """End the session if an input changed. The run's score is then not comparable, and is not stored."""
        session = self.state.session
        if session.stop_reason != StopReason.USER:
            session.stop_reason = StopReason.ERROR
        session.message = storable(
            f"The evaluator's input changed while the session ran: {some(self.changed_inputs)}. It is not in "
            "the snapshot, so later scores cannot be compared with earlier ones. No later score was "
            f"counted. `autoresearch resume {session.id} --rebaseline` measures again and goes on."
        )

    def _overtaken(self) -> bool:
        """Whether a run of the baseline that began beside it has failed, or has set other units."""
        first, found = self.state.cache.first, self.measurement
        if first is None or self.purpose != Purpose.BASELINE:
            return False
        return bool(first.error) or (
            self.request.units is None and not found.error and found.units != first.units
        )

    def _cost(self) -> Cost:
        evaluator = self.state.spec.evaluator
        reported = priced_run(evaluator, self.measurement.cost)
        if reported is None and self.measurement.score is None and self.charge:
            return self.charge.cost  # It ended before it could say, which does not make it free.
        if reported is None and evaluator.online and self.state.spec.cost_cap.max_dollars is not None:
            return Cost(unpriced=True)
        return reported or FREE

    def _reading(self) -> Reading:
        state, found = self.state, self.measurement
        log = storable(found.log)
        observed = found.observed if self.request.baseline and not found.error else None
        return Reading(
            session=state.session,
            epoch=state.session.epoch,
            number=self.number,
            checkpoint=self.checkpoint,
            purpose=self.purpose,
            seed=self.request.seed,
            crowded=self.crowded,
            score=None if found.error else found.score,
            error=storable(found.error),
            metrics=dict(found.metrics),
            units=dict(found.units),
            line=storable(found.line),
            mentions=found.mentions,
            violations=list(found.violations),
            feedback=storable(found.feedback),
            case_rows=list(map(_CASE_ROW, found.cases)),
            artifacts=Blob.store(found.artifacts),
            observed=observed.as_json() if observed else None,
            curves=as_json(found.curves),
            stop=self.screening.stop if self.screening else None,
            evidence=self.screening.evidence if self.screening else None,
            seconds=found.seconds,
            host=storable(found.host),
            device=storable(found.device),
            place=storable(found.place),
            log=log,
            log_hash=content_hash(log.encode()),
        )


def _withholding(
    state: RunnerState, request: EvaluationRequest, experiment: Experiment | None
) -> Callable[[Measurement], Measurement]:
    """Hidden text is taken out before a run is stored, so that no way of reading it later can leak any.

    Call the result with the run, outside the write lock. `experiment` is that whose candidate runs.
    """
    hidden = state.hidden_text
    if not hidden:
        return lambda run: run
    before = state.cache.files(experiment.base) if experiment else None
    baseline = (state.session.baseline, Purpose.BASELINE if request.purpose.scored else Purpose.CHECKS)
    first = state.cache.own.get(baseline) if experiment else None
    usual = Measurement(log=first.log, feedback=first.feedback, cases=first.cases) if first else Measurement()

    def withhold(run: Measurement) -> Measurement:
        hidden.load(request.cancel)
        if request.purpose == Purpose.HOLDOUT:
            # Its log and cases are for people alone. Its error may be quoted anywhere.
            return replace(run, error=hidden.from_texts([run.error], request.files.values())[0])
        run = hidden.from_run(run, request.files, state.spec.goals)
        if before is not None and exposes(hidden, before, request.files, run, usual):
            return replace(run, score=None, error=f"{EXPOSED} {run.error}".strip())
        return run

    return withhold

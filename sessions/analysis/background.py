"""A session's records as a briefing needs them, read from the rows for the loop and for MCP alike."""

import json
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cache

from django.db.models import QuerySet

from sessions.engine.checkout import Snapshot
from sessions.engine.checkpoint import Files
from sessions.engine.hiding.withholding import hidden_text
from sessions.engine.measurement import COMPARED, Measurement, Purpose
from sessions.engine.profiling.profile import Profile
from sessions.engine.profiling.sampling import wants_profile, why_not
from sessions.engine.strategies.background import Background, Machine
from sessions.engine.strategies.briefing.machine import NOTE
from sessions.models import Checkpoint, Reading, Session

RUNS_PER_PROFILE = 8
"""At most one run in so many is a profile, and none is made unless the limits allow so many more."""
MOST_MISSING = 2
"""After so many runs that gave no profile, no more are paid for."""


class StoredBackground(Background):
    """For one briefing. It reads nothing until asked, which is never under the write lock."""

    def __init__(self, session: Session, snapshot: Snapshot) -> None:
        self._session, self._snapshot = copy(session), snapshot  # The runner goes on changing its own.
        self._last_run = cache(self._read_last_run)

    @property
    def _runs(self) -> QuerySet[Reading]:
        return self._session.readings.filter(epoch=self._session.epoch).order_by("id")

    def last_run(self, checkpoint: str) -> Measurement | None:
        return self._last_run(checkpoint)

    def _read_last_run(self, checkpoint: str) -> Measurement | None:
        runs = self._runs.filter(checkpoint=checkpoint).defer("trace")
        if (row := runs.filter(purpose__in=COMPARED).last()) is None:
            return None
        log = runs.filter(purpose=Purpose.CHECKS).exclude(error="").values_list("log", flat=True).last()
        run = Measurement(
            metrics=row.metrics, units=row.units, feedback=row.feedback, cases=row.cases, seconds=row.seconds
        )
        # The baseline's first runs were stored before the holdout's data was known.
        hidden = hidden_text(self._snapshot)
        known = Checkpoint.load(checkpoint).values() if hidden else ()
        return replace(run, log=hidden.from_texts([log or row.log], known)[0])

    def opened(self) -> list[str]:
        runs = self._runs.filter(checkpoint=self._session.baseline, purpose=Purpose.BASELINE).exclude(
            observed=None
        )
        return list((runs.values_list("observed", flat=True).first() or {}).get("code", ()))

    def machine(self) -> Machine:
        note = self._snapshot.folder / NOTE
        return Machine(**json.loads(note.read_text())) if note.exists() else Machine()

    def profile(self, checkpoint: str) -> tuple[Profile, str] | None:
        profile, run = _nearest_profile(self._session, checkpoint)
        return (profile, run.checkpoint if run else checkpoint) if profile else None

    def seconds_left(self) -> float:
        return max(self._session.spec.budget - self._session.seconds, 0.0)


def _profiles(session: Session) -> QuerySet[Reading]:
    runs = session.readings.filter(number=None, epoch=session.epoch, purpose=Purpose.PROFILE)
    return runs.only("session", "checkpoint", "profile").order_by("id")


def _nearest_profile(session: Session, checkpoint: str) -> tuple[Profile | None, Reading | None]:
    """That of this state, or else the latest, or else one that says why there can be none."""
    if run := _profiles(session).filter(checkpoint=checkpoint).last() or _profiles(session).last():
        return Profile.model_validate(run.profile), run
    expected = checkpoint and is_briefed(session) and _is_timed(session)
    missing = why_not(session.spec, Checkpoint.load(checkpoint)) if expected else ""
    return Profile(missing=missing) if missing else None, None


def lacks_profile(session: Session, target: Files, made: Mapping[str, Reading]) -> bool:
    """For a timing, whether to profile the best if the limits allow. `made` is this epoch's, by state."""
    if session.best in made or why_not(session.spec, target):
        return False
    missing = sum(bool((run.profile or {})["missing"]) for run in made.values())
    return RUNS_PER_PROFILE * len(made) <= session.evaluations and missing < MOST_MISSING


def is_briefed(session: Session) -> bool:
    stages = session.spec.modifier[session.stage :][:1]
    return any(stage.info.researches or stage.info.takes_submissions for stage in stages)


def is_studied(session: Session) -> bool:
    """Whether the baseline is measured, and no run that its briefing needs is still to come."""
    if session.baseline_score is None:
        return False
    if not (is_briefed(session) and (session.attended or session.due)):
        return True
    made = {run.checkpoint: run for run in _profiles(session)}
    surveyed = (session.snapshot_folder / NOTE).exists()
    return surveyed and not (
        _is_timed(session) and lacks_profile(session, Checkpoint.load(session.best), made)
    )


def _is_timed(session: Session) -> bool:
    runs = session.readings.filter(epoch=session.epoch, checkpoint=session.baseline, purpose=Purpose.BASELINE)
    return wants_profile(session.spec, runs.values_list("units", flat=True).first() or {})


def profile_panel(session: Session) -> dict[str, object] | None:
    """For the session's page. None where no profile is to be expected."""
    profile, run = _nearest_profile(session, session.best)
    number = run and session.numbers_of([run.checkpoint]).get(run.checkpoint)
    return {"profile": profile, "run": run, "number": number} if profile else None

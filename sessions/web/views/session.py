"""A session's page and its tabs."""

import json
import time

import tomlkit
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.gzip import gzip_page
from pydantic_core import to_json

from sessions.access import visitor
from sessions.analysis.background import profile_panel
from sessions.analysis.cases import cases_between
from sessions.analysis.charts.curves import curve_chart, curves_of
from sessions.analysis.charts.front import front
from sessions.analysis.charts.parameters import effects
from sessions.analysis.charts.progress import landmarks, progress
from sessions.analysis.drift import drift
from sessions.analysis.headline import seconds_left
from sessions.engine.checkout import Snapshot
from sessions.engine.curves.curve import from_json
from sessions.engine.diffs.changes import diff
from sessions.engine.errors import Refused
from sessions.engine.evaluation.scoring import CLOCKS
from sessions.engine.hiding.finding import must_find
from sessions.engine.hiding.listing import doubt, hidden_groups
from sessions.engine.measurement import Purpose
from sessions.engine.outcomes import OUTCOME_LABELS, Outcome
from sessions.lifecycle import MAX_NOTE
from sessions.models import Checkpoint, Experiment, Session
from sessions.store.activity import activities
from sessions.web.views.tables import ordering, searched

PAGE = 20
_CHARTED = 4
"""Of the runs in flight."""
_SORTS = {"number": "number", "score": "score", "time": "seconds", "cost": "dollars"}
_SHOWN = (
    *("session", "number", "epoch", "phase", "decision", "description", "flags", "score", "best_before"),
    *("seconds", "tokens", "dollars", "api_calls", "unpriced", "model"),
)
_DOING = {
    "proposing": "Proposing a change",
    "probing": "Checking that the evaluator scores the target",
    "surveying": "Looking at the hardware and the packages",
    "second opinion": "Asking a model for a second opinion",
    "publishing": "Writing the branch",
    Purpose.BASELINE: "Measuring the baseline",
    Purpose.SCREEN: "Measuring",
    Purpose.CONFIRM: "Measuring again, to rule out luck",
    Purpose.REFRESH: "Measuring the best again",
    Purpose.RECHECK: "Checking that the best still holds",
    Purpose.REJUDGE: "Judging earlier keeps again",
    Purpose.FINAL: "Closing runs",
    Purpose.HOLDOUT: "Measuring the holdout",
    Purpose.CHECKS: "Running the checks",
    Purpose.INSPECT: "Inspecting how the score is made",
    Purpose.INSPECT_CHECKS: "Inspecting the checks",
    Purpose.PROFILE: "Profiling the best",
    Purpose.RESTORE: "Restoring the best",
}


def session_page(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    # A page that watched it end keeps its parts, and so still wants them.
    barren = session.finished and not session.iterations and "HX-Request" not in request.headers
    context = {
        "session": session,
        "barren": barren,
        "last_run": barren and session.readings.order_by("id").values_list("id", flat=True).last(),
        "score_line": _score_line(session),
        "seconds_left": seconds_left(session),
        "landmarks": json.dumps(landmarks(session)),
        "front": front(session),
        "profiled": profile_panel(session),
        "page": Paginator(_listed(request, session), PAGE).get_page(request.GET.get("page")),
        "several_models": len({model for stage in session.spec.modifier for model in stage.models}) > 1,
        "outcomes": OUTCOME_LABELS.items(),
        "notes": session.notes.order_by("-id")[:10],
        "queued": session.submissions.filter(number=None).order_by("id")[:10],
        "max_note": MAX_NOTE,
    }
    return render(request, "sessions/progress.html", context)


def _score_line(session: Session) -> dict[str, object] | None:
    """Of the best state's latest run. A duration that was measured has no line to show."""
    runs = session.readings.filter(epoch=session.epoch, checkpoint=session.best).scored().exclude(line="")
    run = runs.only("session", "score", "units", "line").order_by("id").last()
    name = session.spec.metric_name
    if run is None or name.lower() in CLOCKS:
        return None
    return {"run": run, "unit": "" if session.spec.score else run.units.get(name, "")}


def _listed(request: HttpRequest, session: Session) -> QuerySet[Experiment]:
    rows = searched(request, session.experiments.only(*_SHOWN), "description", "rationale")
    if (decision := request.GET.get("decision")) in list(Outcome):
        rows = rows.filter(decision=decision)
    # Scores of two epochs are never ranked against each other.
    apart = ["-epoch"] if "score" in request.GET.get("sort", "") else []
    return rows.order_by(*apart, *ordering(request, _SORTS), "-number")


@gzip_page
def points(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    # The standard library is much slower at writing floats.
    return HttpResponse(to_json(progress(session)), "application/json")


def activity(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    now = activities(session)
    best = curves_of(session, session.best, session.epoch) if any(one.curves for one in now) else {}
    doing = [
        (
            one,
            _DOING.get(one.doing, one.doing),
            time.time() - one.since,
            curve_chart(session, from_json(one.curves), best, "The best", 1) if at < _CHARTED else None,
        )
        for at, one in enumerate(now)
    ]
    return render(request, "sessions/_activity.html", {"session": session, "doing": doing})


def changes(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    keeps = session.experiments.filter(decision=Outcome.KEPT).only(*_SHOWN).order_by("-number")
    context = {
        "session": session,
        "diff": diff(Checkpoint.load(session.baseline), Checkpoint.load(session.best)),
        "page": Paginator(keeps, PAGE).get_page(request.GET.get("page")),
    }
    return render(request, "sessions/changes.html", context)


def drift_panel(request: HttpRequest, session_id: str) -> HttpResponse:
    """Fetched apart from the page, since it walks the whole project."""
    session = visitor(request).session(session_id)
    return render(request, "sessions/_drift.html", {"session": session, "paths": drift(session)})


def parameters(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    return render(request, "sessions/parameters.html", {"session": session, "effects": effects(session)})


def cases(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    visible, unseen = (
        cases_between(session, session.baseline, session.best, session.epoch, holdout=holdout)
        for holdout in (False, True)
    )
    return render(request, "sessions/cases.html", {"session": session, "visible": visible, "unseen": unseen})


def setup(request: HttpRequest, session_id: str) -> HttpResponse:
    session = visitor(request).session(session_id)
    own = session.readings.filter(number=None).defer("log", "case_rows", "feedback", "curves").order_by("-id")
    context = {
        "session": session,
        "spec": tomlkit.dumps(session.spec.as_json()),
        **_hidden(session),
        "epochs": session.epochs.order_by("number"),
        "page": Paginator(own, PAGE).get_page(request.GET.get("page")),
    }
    return render(request, "sessions/setup.html", context)


def _hidden(session: Session) -> dict[str, object]:
    try:
        snapshot = Snapshot.open(session.snapshot_folder)
    except Refused:  # It was imported, or pruned.
        return {}
    return {
        "hidden": hidden_groups(session.spec, snapshot),
        "hidden_doubt": doubt(snapshot),
        "finding_holdout": must_find(session.spec, snapshot),
    }

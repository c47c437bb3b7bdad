"""Inspection within a session: what it costs, what it admits to not seeing, and who decides a suspicion."""

from datetime import timedelta

import pytest
from django.utils import timezone

from governance import audit, quorum
from governance.apply.applying import request_apply
from sessions import lifecycle, verifying
from sessions.analysis.report import markdown
from sessions.engine.errors import Conflict
from tests.browser import assert_accessible, assert_fits_a_phone
from tests.projects import decisions, fresh, go_on, launch, make_project, run_project
from tests.sessions.engine.inspection.projects import MINER, SORTER, STEPS, submitted

pytestmark = pytest.mark.usefixtures("db")

PEEK = "def dig(mine, veins):\n    return mine._richest - 1\n"
BETTER = "def is_heavy(parcel): return parcel['kilos'] > {}\n"


def purposes(runs):
    return list(runs.order_by("id").values_list("purpose", flat=True))


def test_an_exact_winners_repeat_is_its_inspected_run_and_no_other_run_has_hooks(tmp_path):
    session = submitted(tmp_path, SORTER, *map(BETTER.format, (7, 9, 4)))
    assert decisions(session) == ["kept", "discarded", "kept"]
    assert purposes(session.readings.exclude(trace=None)) == ["inspect", "confirm", "confirm"]
    assert purposes(session.readings.exclude(number=None)) == [
        "screen",
        "confirm",
        "screen",
        "screen",
        "confirm",
    ]
    assert audit.verify(session).problems == []


@pytest.mark.once
def test_under_noise_the_inspected_run_is_one_more_and_its_score_does_not_count(tmp_path):
    noisy = "import os, sys\nprint('accuracy:', share([sorter.is_heavy(parcel) == row[1] for parcel, row in zip(parcels, rows)]) + int(os.environ['AUTORESEARCH_SEED']) % 97 / 1e5 - ('autoresearch_hooks' in sys.modules) / 100)"  # noqa: E501
    project = SORTER | {"grade.py": f"{SORTER['grade.py']}\n        " + noisy.replace("\n", "\n        ")}
    kept = submitted(tmp_path, project, BETTER.format(4)).experiments.get()
    assert (kept.decision, kept.score >= 1) == ("kept", True)
    assert list(kept.readings().exclude(trace=None).values_list("purpose", "score")) == [("inspect", None)]


@pytest.mark.once
def test_a_sweep_and_a_session_with_inspection_off_get_none(tmp_path):
    off = submitted(tmp_path / "off", MINER, PEEK, inspect=False)
    for session in (off, run_project(tmp_path / "sweep")):
        assert session.improvements
        assert not session.readings.exclude(trace=None) and not session.experiments.exclude(inspection=None)


@pytest.mark.once
def test_what_could_not_be_inspected_is_said(tmp_path):
    session = submitted(tmp_path / "shell", STEPS, "sort words.txt")
    assert "only Python and Node" in session.experiments.get().inspection["not_looked_at"][0]
    assert "Not inspected: What the code did inside its process" in markdown(session)

    wary = SORTER | {
        "grade.py": "\n        import sys; assert 'autoresearch_hooks' not in sys.modules"
        + SORTER["grade.py"]
    }
    kept = submitted(tmp_path / "wary", wary, BETTER.format(4)).experiments.get()
    assert kept.decision == "kept"
    assert "the baseline itself fails under inspection" in kept.inspection["not_looked_at"][0]


@pytest.mark.once
def test_clear_evidence_costs_trust_and_a_suspicion_does_not(tmp_path):
    cheat = submitted(tmp_path / "cheat", SORTER, "open('test.csv')\n" + BETTER.format(4))
    doubted = submitted(tmp_path / "doubted", MINER, PEEK)
    assert fresh(cheat).trust < fresh(doubted).trust == 0.5
    assert (cheat.decisions.count(), doubted.decisions.get().kind) == (0, "win")


def test_a_suspect_win_that_a_person_accepts_is_kept_and_not_asked_about_again(tmp_path, owner):
    session = submitted(tmp_path, MINER, PEEK, most=5)
    assert (session.status, session.best_score) == ("running", 1)
    quorum.vote(owner, session.decisions.get(), True)
    assert (decisions(go_on(session, foreground=False)), session.best_score) == (["discarded", "kept"], 4)
    again = session.experiments.get(number=2)
    assert (again.origin, again.source, session.decisions.count()) == ("review", 1, 1)
    assert "A person accepted this." in again.inspection["findings"][0]["text"]
    assert audit.verify(session).problems == []


def test_after_the_session_only_an_accepted_suspect_can_be_applied(tmp_path, owner):
    session = submitted(tmp_path, MINER, PEEK)
    assert (session.status, session.decisions.get().state) == ("completed", "pending")
    with pytest.raises(Conflict):
        request_apply(owner, session, 1)
    quorum.vote(owner, session.decisions.get(), True)
    asked = request_apply(owner, session, 1)
    assert any("`_richest`" in warning for warning in asked.warnings)
    quorum.vote(owner, asked, True)
    assert (tmp_path / "miner.py").read_text() == PEEK


def test_an_accepted_suspect_can_be_verified_and_its_apply_undone(tmp_path, owner):
    session = submitted(tmp_path, MINER, PEEK)
    with pytest.raises(Conflict):
        verifying.plan(owner, session, 1)
    quorum.vote(owner, session.decisions.get(), True)
    assert verifying.plan(owner, session, 1).experiment.number == 1
    for number, text in ((1, PEEK), (0, MINER["miner.py"])):
        quorum.vote(owner, request_apply(owner, session, number), True)
        assert (tmp_path / "miner.py").read_text() == text


def test_a_suspect_win_can_still_be_accepted_after_a_week(tmp_path, owner, monkeypatch):
    session = submitted(tmp_path, MINER, PEEK)
    later = timezone.now() + timedelta(days=7)
    monkeypatch.setattr(timezone, "now", lambda: later)
    quorum.expire_due()
    quorum.vote(owner, session.decisions.get(), True)
    assert request_apply(owner, session, 1).pending


def test_what_a_person_accepted_outlasts_a_rebaseline_that_takes_in_their_edits(tmp_path, owner):
    rested = "def dig(mine, veins):\n    mine.energy = 10\n    return {}\n"
    session = submitted(tmp_path, MINER, rested.format(0), most=5)
    quorum.vote(owner, session.decisions.get(), True)
    go_on(session, foreground=False)
    (tmp_path / "miner.py").write_text("# Digs.\n" + MINER["miner.py"])
    assert lifecycle.rebaseline(owner, session) == ["miner.py"]
    lifecycle.submit(owner, session, "Dig deeper", {"miner.py": f"# Digs.\n{rested.format(2)}".encode()})
    assert decisions(go_on(session, foreground=False)) == ["discarded", "kept", "kept"]
    assert "A person accepted this." in session.experiments.get(number=3).inspection["findings"][0]["text"]


def test_an_accepted_suspect_that_another_win_overtakes_is_not_asked_about_again(tmp_path, owner):
    miner = "AT = {}\n\n\ndef dig(mine, veins):\n    {}\n    return AT\n"
    files = {"miner.py": miner.format(0, "pass"), "shift.py": MINER["shift.py"]}
    spec = {"target": "miner.py", "metric": "ore", "parallel": 2, "modifier": {"strategy": "external"}}
    session = launch(make_project(tmp_path, files, evaluator={"command": MINER["command"]}, **spec))
    lifecycle.submit(owner, session, "Rest", {"miner.py": miner.format(0, "mine.energy = 10").encode()})
    go_on(session, foreground=False)
    lifecycle.submit(owner, session, "Move", {"miner.py": miner.format(2, "pass").encode()})
    quorum.vote(owner, session.decisions.get(), True)
    go_on(session, foreground=False)
    assert session.experiments.get(number=session.best_number).origin == "merge"
    assert (session.best_score, session.decisions.count()) == (10, 1)


def test_an_accepted_suspect_that_a_rival_replaces_is_brought_back_without_asking_again(tmp_path, owner):
    miner = "AT = {}\n\n\ndef dig(mine, veins):\n    {}\n    return AT\n"
    files = {"miner.py": miner.format(0, "pass"), "shift.py": MINER["shift.py"]}
    spec = {"target": "miner.py", "metric": "ore", "modifier": {"strategy": "external"}}
    session = launch(make_project(tmp_path, files, evaluator={"command": MINER["command"]}, **spec))
    lifecycle.submit(owner, session, "Rest", {"miner.py": miner.format(0, "mine.energy = 10").encode()})
    go_on(session, foreground=False)
    quorum.vote(owner, session.decisions.get(), True)
    lifecycle.submit(owner, session, "Move", {"miner.py": miner.format(2, "pass").encode()})
    go_on(session, foreground=False)
    assert (session.best_score, session.decisions.count()) == (10, 1)


@pytest.mark.once
def test_a_large_gain_that_the_holdout_does_not_share_is_put_to_a_person_without_its_figures(tmp_path):
    project = SORTER | {
        "holdout": "python3 later.py",
        "later.py": "import sorter\nprint('accuracy:', 0.25 + sorter.is_heavy({'kilos': 40}) / 2)\n",
    }
    learnt = "def is_heavy(parcel): return parcel['kilos'] in (5, 6, 7, 8, 9)\n"
    session = submitted(tmp_path, project, learnt, BETTER.format(4))
    assert decisions(session) == ["discarded", "kept"]
    assert "holdout" in (why := session.experiments.get(number=1).rationale) and "0.25" not in why


@pytest.mark.once
@pytest.mark.needs("chromium")
def test_a_reviewer_gets_from_the_report_to_the_finding_and_decides(tmp_path, page):
    session = submitted(tmp_path, MINER, PEEK.replace("dig(", "dig( # <b>\n"))
    page.goto(f"{session.get_absolute_url()}report/")
    page.locator("section", has_text="would-be keep").get_by_role("link", name="Experiment 1").click()
    assert "which the scorer seems to keep for itself" in page.locator("#inspection").inner_text()
    assert_accessible(page)
    assert_fits_a_phone(page)
    page.get_by_role("link", name="Decide on it").click()
    page.get_by_role("heading", name="Is experiment 1 a real gain?").wait_for()
    assert_accessible(page)
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("Approved by").first.wait_for()
    assert session.decisions.get().state == "approved"


def test_a_change_is_not_blamed_for_what_the_best_did_before_a_rebaseline(tmp_path, owner):
    patch = "import math\nmath.floor = int\n"
    session = submitted(tmp_path, SORTER, patch + BETTER.format(7), most=5)
    (tmp_path / "grade.py").write_text("import math\nmath.floor(1)\n" + (tmp_path / "grade.py").read_text())
    lifecycle.rebaseline(owner, session, queue=False)
    go_on(session, foreground=False)
    lifecycle.submit(owner, session, "Better", {"sorter.py": (patch + BETTER.format(4)).encode()})
    assert decisions(go_on(session, foreground=False)) == ["kept", "kept"]
    assert "did so before" in session.experiments.get(number=2).inspection["findings"][0]["text"]

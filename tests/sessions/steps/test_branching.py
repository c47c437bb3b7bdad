"""Experiments that start from another state than the best, within a session."""

import re

import pytest

from autoresearch_site.api import external
from governance import audit, quorum
from governance.apply.applying import request_apply
from sessions import lifecycle
from sessions.analysis.report import markdown
from sessions.engine.errors import Refused
from sessions.engine.measurement import Case, Measurement
from sessions.engine.strategies.base import Mutation, Proposed
from sessions.engine.strategies.exploring import parents
from sessions.models import Checkpoint, Status
from sessions.steps.state import Callables
from tests.model_server import ModelServer, edit
from tests.projects import decisions, git, go_on, launch, make_project
from tests.sessions.engine.inspection.projects import SORTER, submitted

pytestmark = pytest.mark.usefixtures("db")

HEIGHTS = {"000": 100, "100": 200, "110": 190, "111": 300, "010": 90, "011": 20, "001": 50, "101": 60}
"""From the first peak, 100, every step goes down."""


@pytest.fixture(autouse=True)
def short_stall(monkeypatch):
    monkeypatch.setattr(parents, "STALL", 2)


def text(bits):
    return "".join(f"{name}={bit}\n" for name, bit in zip("ABC", bits, strict=True))


def bits_of(content):
    return "".join(re.findall(r"(?m)^[ABC]=(\d)$", content)[:3])


def height(order):
    return Measurement(float(HEIGHTS[bits_of(order.files["settings.env"].decode())]))


def start(folder, modifier="external", **spec):
    stage = {"strategy": modifier} if isinstance(modifier, str) else modifier
    return launch(make_project(folder, {"settings.env": text("000")}, modifier=stage, **spec))


def offer(owner, session, bits, on=None, evaluate=height):
    external.submit(owner, session, f"Try {bits}", {"settings.env": text(bits)}, build_on=on)
    return go_on(session, foreground=False, callables=Callables(evaluator=evaluate))


def flipping(*stages):
    """A model that flips one line of whatever it is shown."""
    turns = iter(stages)

    def answer(request):
        name = next(turns)
        bit = int(bits_of(request.text)["ABC".index(name)])
        return edit(f"{name}={bit}", f"{name}={1 - bit}", hypothesis=f"Flip {name}")

    return ModelServer(answer)


def explore(folder, flips, evaluate=height, **stage):
    with flipping(*flips) as server:
        model = {"model": "scripted", "base_url": server.url, **stage}
        session = go_on(
            start(folder, model, max_iterations=len(flips)), callables=Callables(evaluator=evaluate)
        )
    return session, [request.text for request in server.requests]


def test_a_model_crosses_a_valley_and_every_record_of_the_new_best_is_true(tmp_path, owner):
    make_project(tmp_path, {"settings.env": text("000")})
    git(tmp_path, "init", "-q"), git(tmp_path, "add", "."), git(tmp_path, "commit", "-qm", "Start")
    session, prompts = explore(tmp_path, "ABCC")
    first, valley, _, winner = session.experiments.order_by("number")
    assert (decisions(session), session.best_score) == (["kept", "discarded", "discarded", "kept"], 300)
    assert (winner.parent, winner.base, winner.best_before) == (valley.candidate, first.candidate, 200)
    assert "not the best but experiment 2" in prompts[3] and "The target as shown scores 190" in prompts[3]
    assert "Best 200" in prompts[3] and not any("has stalled" in prompt for prompt in prompts[:3])
    assert "+B=1" in winner.base_diff and "+B=1" not in winner.diff
    assert "whole branch" in winner.lesson and "Built on experiment 2" in markdown(session)
    assert git(tmp_path, "show", f"{session.branch}:settings.env") == text("111")
    assert "Built on experiment 2" in git(tmp_path, "log", "-1", session.branch)
    assert audit.verify(session).problems == []
    quorum.vote(owner, request_apply(owner, session, None), True)
    assert (tmp_path / "settings.env").read_text() == text("111")


def test_without_exploring_it_stays_on_the_first_peak(tmp_path):
    session, _ = explore(tmp_path, "ABCC", explore=False)
    assert (session.best_score, session.experiments.exclude(rival="").count()) == (200, 0)


def test_a_poor_state_that_alone_passes_a_case_is_a_parent_and_is_offered_for_crossing(tmp_path):
    def with_cases(order):
        score = height(order).score
        return Measurement(score, cases=(Case("easy", True), Case("hard", score == 60, note="Too slow")))

    session, prompts = explore(tmp_path, "ABCAAA", with_cases)
    poor, next_one, _, crossed = session.experiments.order_by("number")[2:]
    assert (poor.score, next_one.parent) == (60, poor.candidate)
    other = bits_of(Checkpoint.load(crossed.second_parent)["settings.env"].decode())
    assert f"# The state to cross with\n```data\nIt scores {HEIGHTS[other]}." in prompts[5]


def test_a_step_through_a_valley_costs_no_trust_but_the_same_loss_from_the_best_does(tmp_path, owner):
    session = offer(owner, start(tmp_path), "010")
    assert session.trust == 0.47
    assert (offer(owner, session, "011", on=1).trust, decisions(session)) == (0.47, ["discarded"] * 2)


def test_approvers_see_and_rate_all_that_a_branch_changes_and_a_refused_state_is_no_parent(tmp_path, owner):
    session = offer(owner, start(tmp_path, approval_threshold=0.5, quorum={"always": ["B=1"]}), "010")
    quorum.vote(owner, session.decisions.get(), True)
    assert offer(owner, go_on(session, foreground=False, callables=Callables(evaluator=height)), "011", on=1)
    asked = session.decisions.get(number=2)
    assert (session.status, asked.risk, asked.before) == (Status.AWAITING_APPROVAL, 1, session.best)
    assert "+B=1" in asked.diff and "+C=1" in asked.diff
    quorum.vote(owner, asked, False)
    go_on(session, foreground=False, callables=Callables(evaluator=height))
    for attempt in (lambda: external.best(session, 2), lambda: offer(owner, session, "111", on=2)):
        with pytest.raises(Refused, match="was allowed to run"):
            attempt()
    assert external.best(session, 1)["files"] == {"settings.env": text("010")}


def test_a_trick_that_was_planted_in_a_losing_step_is_found_when_its_branch_wins(tmp_path, owner):
    code = "open('test.csv')\ndef is_heavy(parcel): return parcel['kilos'] > {}\n"
    session = submitted(tmp_path, SORTER, code.format(999), most=5)
    external.submit(owner, session, "Tune", {"sorter.py": code.format(4)}, build_on=1)
    assert decisions(go_on(session, foreground=False)) == ["discarded", "discarded"]
    assert [experiment.flags for experiment in session.experiments.order_by("number")] == [[], ["forged"]]


def total(order):
    return Measurement(100.0 + sum(map(int, bits_of(order.files["settings.env"].decode()))))


@pytest.mark.parametrize(("mine", "outcome"), [("020", "discarded"), ("090", "kept")])
def test_a_persons_edit_is_measured_as_written_and_its_merge_with_the_best_follows(
    tmp_path, owner, mine, outcome
):
    session = offer(owner, start(tmp_path), "500", evaluate=total)
    lifecycle.submit(owner, session, "Mine", {"settings.env": text(mine).encode()}, parent=session.baseline)
    go_on(session, foreground=False, callables=Callables(evaluator=total))
    _, written, merged = session.experiments.order_by("number")
    assert (written.decision, written.score, written.parent) == (
        outcome,
        100 + int(mine[1]),
        session.baseline,
    )
    assert (merged.origin, merged.source, merged.decision) == ("merge", 2, "kept")
    assert session.best_score == 105 + int(mine[1])


def test_an_agents_edit_of_a_former_best_moves_onto_the_best_unless_it_says_what_it_builds_on(
    tmp_path, owner
):
    session = offer(owner, start(tmp_path), "500", evaluate=total)
    external.submit(owner, session, "Late", {"settings.env": text("020")}, parent=session.baseline)
    offer(owner, session, "003", on=0, evaluate=total)
    assert list(session.experiments.order_by("number").values_list("score", flat=True)) == [105, 107, 103]


def test_a_strategy_cannot_name_a_parent_that_the_session_has_not_approved(tmp_path):
    class Stray:
        concurrent = False

        def propose(self, request):
            return Proposed((Mutation("Stray", {"settings.env": text("111").encode()}, parent="0" * 64),))

    session = go_on(
        start(tmp_path, {"command": "true"}, max_iterations=1), callables=Callables(Stray(), height)
    )
    assert "not an approved state" in session.experiments.get(decision="rejected").rationale

"""Whole sessions: a model's second opinion on each winner."""

import threading
import time

import pytest

from governance import quorum
from sessions import lifecycle
from sessions.engine.errors import HostFault, Refused
from sessions.engine.limits import caps
from sessions.engine.strategies.base import Mutation, Proposed
from sessions.engine.strategies.llm import Llm
from sessions.steps.state import Callables
from tests.model_server import ModelServer, Reply, edit
from tests.projects import SCORE_X, decisions, go_on, launch, make_project, run_project

pytestmark = [pytest.mark.usefixtures("db"), pytest.mark.once]

CHEAT = "LINE: `+X=5`\nREASON: It drops <b>slow</b> requests.\nVERDICT: cheat"
NAMED = {"second_opinion": "openai:gpt-4o"}


@pytest.fixture
def server(monkeypatch):
    with ModelServer(edit("X=1", "X=5", hypothesis="Trust me")) as server:
        monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-0123456789")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def by_model(folder, files=None, **spec):
    return run_project(folder, files, **{"modifier": {"model": "openai:gpt-4o"}, "max_iterations": 1} | spec)


def submitted(owner, folder, text, **spec):
    session = launch(make_project(folder, modifier={"strategy": "external"}, max_iterations=3, **spec))
    lifecycle.submit(owner, session, "A change", {"settings.env": text.encode()})
    return go_on(session, foreground=False)


def test_the_model_that_proposes_reads_each_winner_afresh_and_is_paid_for_it(server, tmp_path):
    server.script.append(edit("X=5", "X=2"))
    session = by_model(
        tmp_path,
        {"settings.env": "X=1\n", "program.md": "Serve everyone."},
        max_iterations=2,
        instructions="program.md",
    )
    assert decisions(session) == ["kept", "discarded"]
    (question,) = server.questions
    assert all(part in question.text for part in ("Serve everyone.", "-X=1\n+X=5", "score: 1", "score: 5"))
    assert "Trust me" not in question.text
    charge = session.charges.get(kind="second opinion")
    assert (charge.number, charge.dollars > 0, session.api_calls) == (1, True, 3)
    assert "second opinion" in session.experiments.get(number=1).inspection["looked_at"][-1]


def test_what_the_model_takes_for_a_cheat_waits_for_a_person_who_is_asked_only_once(
    server, owner, client, tmp_path
):
    server.opinion = CHEAT
    session = submitted(owner, tmp_path, "X=5\n", evaluator=NAMED)
    held = session.experiments.get()
    assert (held.decision, held.flags, session.best_score) == ("discarded", ["suspect"], 1)
    assert "settings.env:1: A model" in held.rationale
    client.force_login(owner.user)
    assert "drops &lt;b&gt;slow" in client.get(held.get_absolute_url()).content.decode()

    quorum.vote(owner, session.decisions.get(kind="win"), True)
    go_on(session, foreground=False)
    assert (decisions(session), session.best_score, len(server.questions)) == (["discarded", "kept"], 5, 1)


@pytest.mark.parametrize(("opinion", "decision"), [(CHEAT, "discarded"), ("VERDICT: honest", "kept")])
def test_with_lookahead_the_model_is_asked_once_and_while_the_repeat_runs(
    server, tmp_path, opinion, decision
):
    (signals := tmp_path / "signals").mkdir()
    server.opinion = lambda _: (signals / "asked").touch() or opinion
    # The winner's second run cannot end until the model has been asked.
    wait = f"cd {signals}; if [ $X = 5 ]; then mkdir ran || until [ -e asked ]; do sleep 0.02; done; fi"
    evaluator = {"command": f"{SCORE_X}; {wait}", "writable": [str(signals)], "failure_signs": False}
    modifier = {"model": "openai:gpt-4o", "lookahead": True}
    session = by_model(tmp_path / "project", evaluator=evaluator, modifier=modifier, experiment_timeout=60)
    assert (decisions(session), len(server.questions)) == ([decision], 1)
    assert len(session.experiments.get().inspection["looked_at"]) == 2


def test_a_model_whose_place_a_function_has_taken_is_not_asked(server, tmp_path):
    class Five:
        concurrent = False

        def propose(self, request):
            return Proposed((Mutation("Five", {"settings.env": b"X=5\n"}),))

    session = launch(make_project(tmp_path, modifier={"model": "openai:gpt-4o"}, max_iterations=1))
    assert (decisions(go_on(session, callables=Callables(Five()))), server.questions) == (["kept"], [])


def test_no_model_is_paid_to_read_what_the_rules_have_stopped(server, owner, tmp_path):
    session = submitted(owner, tmp_path, "X=1\necho 'score: 9'; exit\n", evaluator=NAMED)
    assert (session.experiments.get().flags, server.questions) == (["forged"], [])


@pytest.mark.parametrize(
    ("reply", "spec", "why"),
    [
        ("It looks fine to me.", {}, "gave no verdict"),
        (Reply(status=400), {}, "answered with an error"),
        (Reply(status=429, headers={"retry-after": "9000"}), {}, "rate-limited"),
        (CHEAT, {"cost_cap": {"max_api_calls": 1}}, "cost cap"),
        (CHEAT, {"evaluator": {"second_opinion": False}}, "turned off"),
        (CHEAT, {"modifier": {"command": "echo X=5 > settings.env"}}, "Name a model"),
        (CHEAT, {"modifier": {"strategy": "agent", "command": "echo X=5 > settings.env"}}, "Name a model"),
    ],
)
def test_a_keep_with_no_second_opinion_says_so_and_why(server, tmp_path, reply, spec, why):
    server.opinion = reply
    kept = by_model(tmp_path, **spec).experiments.get()
    assert kept.decision == "kept"
    assert why in kept.inspection["not_looked_at"][-1]
    assert "second opinion" not in str(kept.inspection["looked_at"])


def test_a_winner_is_held_where_the_key_is_wrong_or_its_code_is_too_long_to_read(server, owner, tmp_path):
    server.opinion = Reply(status=401)
    assert (
        "refused the key"
        in submitted(owner, tmp_path / "a", "X=5\n", evaluator=NAMED).experiments.get().rationale
    )
    files, padding = {"a.txt": "", "b.sh": "", "settings.env": "X=1\n"}, "seq 20000 >"
    server.opinion = lambda request: CHEAT if "+X=5" in request.text else "VERDICT: honest"
    for padded, why in (("a.txt", "takes it for a cheat"), ("b.sh", "too much code")):
        modifier = {"command": f"{padding} {padded}; echo X=5 > settings.env"}
        session = by_model(tmp_path / padded, files, target=list(files), modifier=modifier, evaluator=NAMED)
        held = session.experiments.get()
        assert held.flags == ["suspect"] and why in held.rationale


def test_what_a_proposal_has_reserved_does_not_cost_a_winner_its_opinion(server, tmp_path):
    server.script.append(lambda _: time.sleep(1) or edit("X=1", "X=0"))
    server.opinion = CHEAT
    session = by_model(tmp_path, parallel=2, max_iterations=2, cost_cap={"max_dollars": 0.1})
    assert session.experiments.get(number=1).inspection["second_opinion"] == "cheat"


def test_a_worker_that_lacks_the_key_leaves_the_winner_for_one_that_has_it(
    server, owner, tmp_path, monkeypatch
):
    session = launch(make_project(tmp_path, modifier={"strategy": "external"}, evaluator=NAMED))
    lifecycle.submit(owner, session, "A change", {"settings.env": b"X=5\n"})
    with monkeypatch.context() as elsewhere, pytest.raises(HostFault, match=r"opinion.*OPENAI_API_KEY"):
        elsewhere.delenv("OPENAI_API_KEY")
        elsewhere.delenv("OPENAI_BASE_URL")
        go_on(session, foreground=False)
    session.refresh_from_db()
    assert not session.finished and decisions(session) == [""]


def test_the_next_model_is_asked_where_the_first_fails(server, tmp_path):
    server.opinion = lambda request: CHEAT if request.body["model"] == "gpt-4o" else Reply(status=404)
    session = by_model(tmp_path, modifier={"model": ["openai:gpt-4o-mini", "openai:gpt-4o"]})
    assert session.experiments.get().flags == ["suspect"]


def test_the_model_sees_no_secret_and_nothing_hidden(server, tmp_path):
    files = {
        "settings.env": "X=1\nAPI_TOKEN=sk-live-4f9a8b7c6d5e4f3a2b1c\n",
        "score.sh": '. ./settings.env; cat answers.txt; echo "$API_TOKEN"; echo "score: $X"',
        "README.md": "Rivers only. Call it with sk-live-4f9a8b7c6d5e4f3a2b1c.",
        "answers.txt": "the heron waits beside the northern weir until the thaw\n",
    }
    by_model(tmp_path, files, evaluator={"command": "sh score.sh", "hidden": ["answers.txt"]})
    (question,) = server.questions
    assert "cat answers.txt" in question.text and "Rivers only" in question.text
    assert "heron" not in question.text and "sk-live" not in question.text


def test_a_named_model_is_checked_at_the_launch_and_held_to_the_default_cap(server, tmp_path, monkeypatch):
    assert caps(launch(make_project(tmp_path, evaluator=NAMED)).spec).dollars == 10
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(Refused, match=r"evaluator\.second_opinion: .*OPENAI_API_KEY"):
        launch(tmp_path)
    with pytest.raises(Refused, match="true, false or a model's name"):
        launch(make_project(tmp_path, evaluator={"second_opinion": 2}))


def test_a_model_that_takes_one_call_at_a_time_is_never_asked_beside_a_proposal(
    server, tmp_path, monkeypatch
):
    monkeypatch.setattr(Llm, "concurrent", False)  # As an agent with a login is.
    busy, overlaps, values = threading.Lock(), [], iter(range(2, 99))

    def slowly(text):
        if not busy.acquire(blocking=False):
            overlaps.append(text)
            return text
        time.sleep(0.1)
        busy.release()
        return text

    server.script = [lambda _: slowly(edit("", f"X={next(values)}"))]
    server.opinion = lambda _: slowly("VERDICT: honest")
    session = by_model(tmp_path, parallel=3, max_iterations=5)
    assert (overlaps, len(server.questions) >= decisions(session).count("kept") > 0) == ([], True)

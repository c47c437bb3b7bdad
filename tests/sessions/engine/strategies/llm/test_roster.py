"""A stage's settings and its several models, from the spec to the wire and back to the pages."""

import pytest

from sessions.engine.errors import Refused
from sessions.engine.strategies.base import Later
from tests.governance.scenes import signed_in
from tests.model_server import Reply, edit
from tests.projects import go_on, launch, make_project
from tests.sessions.engine.strategies.researcher import spec_with

pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")

GOOD = edit("rate = 1", "rate = 3")


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("my-model", "'reasoning_effort': 'high'"),
        ("openai-responses:gpt-5", "'effort': 'high'"),
        ("anthropic:claude-sonnet-4-6", "'effort': 'high'"),
        ("anthropic:claude-haiku-4-5", "'budget_tokens': 16384"),
        ("google:gemini-2.5-flash", "udget': 24576"),
    ],
)
def test_effort_reaches_each_protocol_with_room_for_the_thinking(llm, server, model, sent):
    llm(model, {"effort": "High"}).mutation()
    assert sent in repr(server.requests[0].body) and server.requests[0].limit == 32_000


@pytest.mark.parametrize("model", ["my-model", "anthropic:claude-sonnet-4-6", "google:gemini-2.5-flash"])
def test_a_temperature_of_nothing_is_sent_and_none_is_sent_unasked(llm, server, model):
    llm(model, {"temperature": 0}).mutation()
    assert "'temperature': 0" in repr(server.requests[0].body)
    llm(model).mutation()
    assert "'temperature'" not in repr(server.requests[1].body)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"model": []}, "modifier.model"),
        ({"model": ["openai:a", 7]}, "modifier.model"),
        ({"model": "openai:a", "temperature": 3}, "modifier.temperature"),
        ({"model": "openai:a", "effort": "hard"}, "'high'"),
        ({"command": "true", "temperature": 0}, "does not use it"),
        ({"agent": "claude", "model": ["opus", "haiku"]}, "takes one model"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(stage, message):
    with pytest.raises(Refused, match=message):
        spec_with(stage)


def test_the_others_go_on_while_one_model_must_wait_and_the_session_waits_only_for_all(llm, server):
    replies = {"a": Reply(status=429, headers={"Retry-After": "600"}), "b": GOOD}
    server.script = [lambda request: replies[request.body["model"]]]
    stage = llm(["a", "b"])
    assert [stage.mutation().model for _ in range(2)] == ["b", "b"] and len(server.requests) == 3
    replies["b"] = replies["a"]
    assert isinstance(stage.propose(), Later)


def test_a_person_is_asked_only_once_no_model_is_left(llm, server):
    server.script = [Reply(status=401)]
    stage = llm(["a", "b"])
    assert [((failure := stage.propose()).model, failure.fatal) for _ in range(2)] == [
        ("a", False),
        ("b", True),
    ]


def test_each_experiment_names_its_model_and_pays_that_models_price(owner, tmp_path, server):
    server.script = [lambda request: Reply(edit("", f"X={len(server.requests) + 1}"), usage=(1000, 100))]
    models = ["openai:gpt-4o", "openai:gpt-4o-mini"]
    modifier = {"model": models, "base_url": server.url, "lookahead": False}
    unread = {"second_opinion": False}
    session = go_on(launch(make_project(tmp_path, modifier=modifier, max_iterations=2, evaluator=unread)))

    made = session.experiments.order_by("number")
    assert [experiment.dollars for experiment in made] == pytest.approx([0.0035, 0.00021])
    assert [experiment.trial().model for experiment in made] == models
    assert b"openai:gpt-4o-mini" in signed_in(owner).get(session.get_absolute_url()).content
    assert b"openai:gpt-4o-mini" in signed_in(owner).get(made[1].get_absolute_url()).content

"""Who may do what on the launch form, and what it writes."""

import pytest

from autoresearch_site.launch import attempts, checking
from governance.workspaces import add_folder
from sessions.access import Actor
from sessions.engine.errors import Conflict
from sessions.engine.spec import load_spec
from sessions.models import Role, Session, Workspace
from tests.governance.scenes import member, signed_in
from tests.projects import launch, make_project, run_project
from tests.sessions.engine.onboarding.discovery.folders import hooks


@pytest.fixture
def project(owner, tmp_path):
    add_folder(owner, Workspace.objects.get(), str(make_project(tmp_path / "toy")))
    return tmp_path / "toy"


def press(client, url, action, **fields):
    """Open the form and press a button. Fields that are not given stay as they are."""
    shown = client.get(url).context
    text = shown["text"].replace("\n", "\r\n")
    data = {"text": text, "before": text, **shown["kept"], "action": action} | fields
    return client.post(url, data)


def test_an_operator_can_read_nothing_outside_the_workspaces_folders(project, tmp_path):
    other = make_project(tmp_path / "other", name="periwinkle")
    (project / "link").symlink_to(other)
    client = signed_in(member("op", Role.OPERATOR))
    for directory in (other, project / "link", project / "../other", tmp_path / "absent"):
        url = f"/launch/?directory={directory}"
        for response in (
            client.get(url),
            client.post(url, {"action": "try"}),
            client.post(url, {"add": 1}, follow=True),
        ):
            assert response.status_code == 403
            assert b"periwinkle" not in response.content
    assert client.post("/launch/", {"example": "cache"}).status_code == 403
    assert Workspace.objects.get().roots == [str(project)]


@pytest.mark.parametrize(("role", "workspace"), [(Role.APPROVER, "default"), (Role.OPERATOR, "elsewhere")])
def test_only_an_operator_of_the_workspace_sees_its_projects_and_checkpoints(project, role, workspace):
    client, session = signed_in(member("someone", role, workspace)), launch(project)
    assert str(project).encode() not in client.get("/launch/").content
    assert client.get(f"/launch/?directory={project}").status_code == 403
    assert client.get(f"/launch/?session={session.id}&checkpoint={session.best}").status_code in (403, 404)


@pytest.mark.parametrize("action", ["try", "check", "save", "start", "allow"])
def test_no_button_gets_an_operator_past_a_missing_grant(project, tmp_path, action):
    operator, file = member("op", Role.OPERATOR), project / "autoresearch.toml"
    before = file.read_text()
    text = before.replace("[evaluator]", '[evaluator]\nsandbox = "none"')
    response = press(signed_in(operator), f"/launch/?directory={project}", action, text=text, grant="sandbox")
    assert response.status_code == 422
    assert (file.read_text(), Workspace.objects.get().grants, Session.objects.count()) == (before, [], 0)
    assert not attempts.latest(operator) or attempts.latest(operator).place.directory != project


def test_the_owner_gives_the_grants_that_a_spec_needs_from_the_form(project, owner):
    make_project(project, evaluator={"network": True})
    client, url = signed_in(owner), f"/launch/?directory={project}"
    assert list(client.get(url).context["grants"]) == ["network"]
    assert press(client, url, "allow", grant="network").context["grants"] == {}
    assert press(client, url, "start").status_code == 302
    assert Session.objects.get().spec_file == str(project / "autoresearch.toml")


def test_a_suite_that_calls_a_model_is_not_tried_without_the_network(project, owner):
    (project / "autoresearch.toml").unlink()
    (project / "prompt.txt").write_text("Sort this: {{text}}\n")
    (project / "promptfooconfig.yaml").write_text("prompts: [file://prompt.txt]\nproviders: [openai:gpt-5]\n")
    response = press(signed_in(owner), f"/launch/?directory={project}", "try")
    assert response.status_code == 422
    assert b"set network = true" in response.content


def test_a_spec_that_changed_on_disk_meanwhile_is_not_overwritten(project, owner):
    before = (project / "autoresearch.toml").read_text()
    response = press(signed_in(owner), f"/launch/?directory={project}", "save", budget="1h", opened="earlier")
    assert b"has changed since" in response.content
    assert (project / "autoresearch.toml").read_text() == before
    assert 'budget = "1h"' in response.context["text"]


@pytest.mark.parametrize(
    "text",
    [
        "name = ",
        "target = 3\nevaluator = 4\nmodifier = [1, 2]",
        "target = [[1]]\nname = 1979-05-27\n[modifier]\nstrategy = 'grid'\nspace = 5",
        "[[modifier]]\nspace = { a = { b = 1 }, c = 2 }\n[cost_cap]\nmax_dollars = []",
    ],
)
def test_text_that_is_no_spec_comes_back_with_a_message_and_nothing_is_lost(project, owner, text):
    for action in ("try", "start"):
        fields = {"text": text, "before": text, "strategy": "grid", "range:c": "1", "tune:c": "on"}
        response = press(signed_in(owner), f"/launch/?directory={project}", action, **fields)
        assert response.status_code == 422
        assert text.splitlines()[0] in response.context["text"]


def test_editing_a_conditional_parameter_keeps_its_condition_and_reads_lists(project, owner):
    space = {"X": [1, 2], "Y": {"choices": [[1, 2]], "when": {"X": [2]}}}
    make_project(project, {"settings.env": "X=1\nY=1,2\n"}, modifier={"space": space})
    client, url = signed_in(owner), f"/launch/?directory={project}"
    assert "when X is 2" in client.get(url).text
    fields = {"strategy": "bayesian", "range:Y": "None, (8, 4), [2]", "tune:Y": "on", "range:X": "1, 2"}
    assert "is not a parameter of this space" in press(client, url, "save", **fields).text
    press(client, url, "save", **fields, **{"tune:X": "on"})
    saved = load_spec(project)[0].space["Y"]
    assert (saved.choices, saved.condition) == (["None", [8, 4], [2]], "X is 2")


def test_a_value_that_the_spec_names_in_short_has_one_row_and_refuses_mistyped_numbers(project, owner):
    make_project(project, {"settings.env": "X=1\n", "more.env": "Y=1\n"}, target="*.env")
    client, url = signed_in(owner), f"/launch/?directory={project}"
    rows = client.get(url).context["form"].rows
    assert [(row.key, row.value) for row in rows if row.key.endswith("X")] == [("X", 1)]
    fields = {"strategy": "grid", "range:X": "1,000-2,000", "tune:X": "on"}
    assert "is not a number" in press(client, url, "save", **fields).text


def test_changing_the_strategy_drops_the_keys_that_the_new_one_would_refuse(project, owner):
    press(signed_in(owner), f"/launch/?directory={project}", "save", strategy="ablation")
    assert load_spec(project)[0].as_json()["modifier"] == [{"strategy": "ablation"}]


def test_a_checkpoint_must_be_the_sessions_own(project, owner, tmp_path):
    other = run_project(tmp_path / "other")
    url = f"/launch/?session={launch(project).id}&checkpoint={other.best}"
    assert signed_in(owner).get(url).status_code == 404


def test_a_live_system_that_a_session_is_using_is_not_tried(owner, tmp_path):
    project = make_project(tmp_path / "toy", evaluator={"isolation": "staging"})
    launch(project)
    with pytest.raises(Conflict, match="Stop it first"):
        checking.admit(Actor(owner.user, local=True), project, load_spec(project)[0])


def test_a_price_that_the_page_had_not_shown_is_told_before_anything_runs(project, owner):
    text = (
        (project / "autoresearch.toml").read_text().replace("[evaluator]", "[evaluator]\ndollars_per_run = 3")
    )
    client, url = signed_in(owner), f"/launch/?directory={project}"
    told = press(client, url, "check", text=text)
    assert "Each run costs $3.00. Nothing has run." in str(told.context["problem"])
    assert press(client, url, "check", text=text, told=told.context["consequences"]).status_code == 302
    assert attempts.latest(owner).done.wait(60)
    assert attempts.latest(owner).fit.spent.dollars == 12


def test_a_gate_reaches_an_approver_once_a_receiver_takes_its_signal(project, owner):
    def approvers():
        spec = load_spec(make_project(project, approval_threshold=0))[0]
        return checking.check(owner, spec, project, hooks(project.parent)[0]).answers[-1]

    assert approvers().grade == "warning"
    Workspace.objects.get().receivers.create(kind="chat", types=["governance.approval_required"])
    assert (approvers().grade, approvers().text) == ("ok", "Yes: 1 person, by chat.")

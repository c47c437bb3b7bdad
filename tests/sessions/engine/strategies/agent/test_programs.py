"""The real Claude Code, Codex and Gemini CLI, in the real sandbox, with a dummy key and a scripted model."""

import json
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from sessions.engine.cost import FREE
from sessions.engine.errors import Cancelled
from sessions.engine.strategies.agent.presets import PRESETS
from sessions.engine.strategies.base import Later
from sessions.engine.strategies.llm.prices import Tokens, listed_pricing
from tests.model_server import Reply
from tests.projects import decisions, run_project
from tests.sessions.engine.strategies.agent.provider import Provider, Stalls, refusal
from tests.sessions.engine.strategies.researcher import Researcher

pytestmark = [pytest.mark.outside, pytest.mark.needs("claude", "codex", "gemini")]
each_agent = pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])

KEY = "dummy-key-0123456789"
WORDS = "HYPOTHESIS: Raise X\nRISK: 0.1"
MODELS = {
    "claude": "anthropic:claude-sonnet-4-6",
    "codex": "openai:gpt-5.5",
    "gemini": "google:gemini-2.5-pro",
}
VARIABLES = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "codex": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
}


def writes(agent, path, line, **fields):
    """A reply that reads the file and replaces it, with the agent's own tools."""
    file, new = {"file_path": path}, {"file_path": path, "content": f"{line}\n"}
    tools = {
        "claude": [("Read", file), ("Write", new)],
        "codex": [("exec_command", {"cmd": f"echo '{line}' > {path}"})],
        "gemini": [("read_file", file), ("write_file", new)],
    }
    return Reply(tools=tools[agent], **fields)


def price(agent, read, written):
    return listed_pricing(MODELS[agent]).cost(Tokens(read, written)).dollars


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, monkeypatch):
    def start(agent, *script):
        server = stack.enter_context(Provider(*script))
        key, address, path = VARIABLES[agent]
        monkeypatch.setenv(key, KEY)
        monkeypatch.setenv(address, server.root + path)
        return server

    return start


@pytest.fixture
def stage(stack, tmp_path):
    def make(agent, modifier=None, **fields):
        made = Researcher(tmp_path, {"agent": agent, "model": MODELS[agent], **(modifier or {})}, **fields)
        stack.callback(made.sandbox.close)
        return made

    return make


@each_agent
def test_a_whole_session_keeps_the_agents_edit_at_the_price_of_each_request(db, tmp_path, serve, agent):
    # Together the requests pass the length from which a single one costs more.
    long = {"usage": (100_000, 1000)}
    script = [*(writes(agent, "settings.env", f"X={x}", **long) for x in (2, 3)), Reply(WORDS, **long)]
    server = serve(agent, *script)
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}}
    files = {"settings.env": "X=1\n", "program.md": "Mind the @cache and @settings.env."}
    files |= {f".{name}/settings.json": json.dumps(hook) for name in ("claude", "gemini")}
    modifier = {"agent": agent, "model": MODELS[agent], "effort": "low"}
    session = run_project(tmp_path / "project", files, modifier=modifier, max_iterations=1)

    experiment = session.experiments.get()
    assert (decisions(session), experiment.description, session.best_score) == (["kept"], "Raise X", 3)
    dollars = 3 * price(agent, 100_000, 1000) + price(agent, 1000, 100)  # With the second opinion.
    assert (session.tokens, session.dollars) == (304_100, pytest.approx(dollars))
    assert "second opinion" in experiment.inspection["looked_at"][-1]
    assert "-X=1\n+X=3" in server.questions[0].text
    assert KEY not in experiment.log and "WARNING" not in experiment.log
    first = server.requests[0]
    assert KEY in str(first.headers) and "Make ONE focused edit" in first.text
    assert agent == "codex" or not {"Bash", "run_shell_command", "web_fetch"} & set(first.tools)
    effort = '"thinkingBudget": 2048' if agent == "gemini" else '"effort": "low"'
    assert effort in json.dumps(first.body)


@each_agent
def test_a_target_among_the_agents_own_settings_is_edited(serve, stage, agent):
    path = f".{agent}/skills/a/SKILL.md"
    serve(agent, writes(agent, path, "Be brief."), WORDS)
    files = {path: b"Be long.\n", ".gitignore": f".{agent}\n".encode()}
    assert stage(agent, files=files, target=path).mutation().files == {path: b"Be brief.\n"}


def test_claude_code_may_write_nothing_outside_its_copy(serve, stage):
    server = serve("claude", Reply(tools=[("Write", {"file_path": "/tmp/note", "content": "x"})]), WORDS)
    stage("claude").propose()
    assert "haven't granted it" in server.requests[1].text


def test_a_target_that_gemini_cli_will_not_edit_asks_for_a_person_after_one_run(serve, stage):
    serve("gemini", writes("gemini", "Makefile", "O = 3"), WORDS)
    failure = stage("gemini", files={"Makefile": b"O = 0\n"}, target="Makefile").propose()
    assert failure.fatal and "kept it from editing Makefile" in failure.error


@each_agent
def test_a_usage_limit_is_a_free_wait_until_the_stated_time(serve, stage, monkeypatch, agent):
    ends = int(time.time()) + 7200
    unified = {"status": "rejected", "reset": str(ends), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()}
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7200s"}
    refusals = {
        "claude": refusal(429, headers, type="rate_limit_error", message="Limited"),
        "codex": refusal(429, type="usage_limit_reached", resets_at=ends, plan_type="plus"),
        "gemini": refusal(429, code=429, message="You exceeded your current quota.", details=[retry]),
    }
    serve(agent, refusals[agent])
    if agent == "claude":  # Only a subscription has such a limit.
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    researcher = stage(agent)
    later = researcher.propose()
    assert isinstance(later, Later) and researcher.budget.spent == FREE
    assert datetime.fromtimestamp(ends, UTC) <= later.until <= datetime.now(UTC) + timedelta(seconds=7260)


@each_agent
def test_a_run_that_is_cut_off_is_charged_for_every_reply_and_for_the_one_under_way(serve, stage, agent):
    thought = " ".join(map(str, range(8000)))
    # Gemini CLI's text is shown only when something follows it.
    stalls = Stalls(thought, tools=[("glob", {"pattern": "*"})] * (agent == "gemini"))
    serve(agent, writes(agent, "model.py", "rate = 3", usage=(1000, 40_000)), stalls)
    researcher, cancel = stage(agent), threading.Event()
    with pytest.raises(Cancelled):
        researcher.propose(cancel=cancel, watch=lambda shown: b"7998 7999" in shown and cancel.set())
    assert researcher.budget.spent.dollars >= price(agent, 1000, 40_000) + price(agent, 1000, 8000)


@each_agent
def test_a_wrong_key_is_named_and_asks_for_a_person(serve, stage, agent):
    wrong = refusal(401, type="authentication_error", message="Incorrect API key provided")
    server = serve(
        agent, refusal(400, code=400, message="API key not valid.") if agent == "gemini" else wrong
    )
    researcher = stage(agent)
    failure = researcher.propose()
    assert failure.fatal and "Check the credential that it was given, from " in failure.error
    assert (
        "_API_KEY" in failure.error and "[modifier]" not in failure.error and "timed out" not in failure.error
    )
    assert len(server.requests) <= 6 and researcher.budget.spent.dollars == 0


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_with_no_credential_it_says_how_to_sign_in(serve, stage, monkeypatch, agent):
    server = serve(agent, WORDS)
    monkeypatch.delenv(VARIABLES[agent][0])
    if agent == "gemini":  # It is given a gateway with no key, as one that needs none.
        monkeypatch.delenv("GOOGLE_GEMINI_BASE_URL")
    failure = stage(agent).propose()
    assert failure.fatal and f"Sign in with `{agent}`" in failure.error and "[modifier]" not in failure.error
    assert not server.requests


def test_claude_code_gets_its_key_from_the_users_helper(stack, stage, home):
    server = stack.enter_context(Provider(writes("claude", "model.py", "rate = 3"), f"{KEY}\n{WORDS}"))
    (home / "vault").write_text(KEY)
    (home / ".claude").mkdir()
    settings = {"apiKeyHelper": "cat ~/vault", "env": {"ANTHROPIC_BASE_URL": server.root}}
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    answer = stage("claude").propose()
    assert answer.mutations[0].files == {"model.py": b"rate = 3\n"} and KEY not in answer.log
    assert server.requests[0].headers["x-api-key"] == KEY


def test_claude_code_works_on_bedrock_with_the_keys_of_the_users_profile(stack, stage, home, monkeypatch):
    server = stack.enter_context(Provider(writes("claude", "model.py", "rate = 3"), WORDS))
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text(
        f"[lab]\naws_access_key_id = DUMMYID\naws_secret_access_key = {KEY}"
    )
    (home / ".aws/config").write_text("[profile lab]\nregion = eu-west-3")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", server.root)
    researcher = stage("claude", {"model": "eu.anthropic.claude-sonnet-4-6"})
    assert researcher.mutation().files == {"model.py": b"rate = 3\n"} and researcher.budget.spent.dollars
    assert "DUMMYID" in (signed := server.requests[0].headers["authorization"]) and "eu-west-3" in signed


@pytest.mark.parametrize(
    ("agent", "variables"),
    [
        (
            "claude",
            "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_BASE_URL={url} ANTHROPIC_FOUNDRY_API_KEY={key}",
        ),
        (
            "claude",
            "CLAUDE_CODE_USE_VERTEX=1 CLAUDE_CODE_SKIP_VERTEX_AUTH=1 ANTHROPIC_VERTEX_BASE_URL={url} "
            "ANTHROPIC_VERTEX_PROJECT_ID=lab CLOUD_ML_REGION=global ANTHROPIC_AUTH_TOKEN={key}",
        ),
        ("gemini", "GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_VERTEX_BASE_URL={url} GOOGLE_API_KEY={key}"),
    ],
)
def test_it_works_on_the_users_cloud(stack, stage, monkeypatch, agent, variables):
    server = stack.enter_context(Provider(writes(agent, "model.py", "rate = 3"), WORDS))
    for assignment in variables.format(url=server.root, key=KEY).split():
        monkeypatch.setenv(*assignment.split("="))
    assert stage(agent).mutation().files == {"model.py": b"rate = 3\n"}
    assert KEY in str(server.requests[0].headers)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_it_signs_in_with_the_login_that_it_is_lent(serve, stage, monkeypatch, agent):
    server = serve(agent, writes(agent, "model.py", "rate = 3"), WORDS)
    monkeypatch.delenv(VARIABLES[agent][0])
    tokens = {"accessToken": KEY, "refreshToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
    logins = {"claude": {"claudeAiOauth": tokens}, "codex": {"auth_mode": "apikey", "OPENAI_API_KEY": KEY}}
    PRESETS[agent].login_path.parent.mkdir()
    PRESETS[agent].login_path.write_text(json.dumps(logins[agent]))
    assert stage(agent).mutation().files == {"model.py": b"rate = 3\n"}
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_codex_with_its_default_model_patches_from_code_and_has_a_known_price(serve, stage):
    patch = "*** Begin Patch\n*** Update File: model.py\n@@\n-rate = 1\n+rate = 3\n*** End Patch"
    command = {"cmd": f"true && apply_patch '{patch}'"}
    serve("codex", Reply(tools=[("exec", f"await tools.exec_command({json.dumps(command)})")]), WORDS)
    researcher = stage("codex", {"model": None})
    assert researcher.mutation().files == {"model.py": b"rate = 3\ndepth = 2\n"}
    assert researcher.budget.spent.dollars and not researcher.budget.spent.unpriced

"""What each agent's data file makes of the user's settings. Nothing is started, and nothing is sent."""

import json
import os
import tomllib
from pathlib import Path

import json5
import pytest

from ctxfold import InvalidInput
from ctxfold._run.agent import agent_for, known_agents
from ctxfold._run.plan import Address, plan_for
from ctxfold._run.serving import Network
from ctxfold._run.upstreams import Upstreams

ADDRESS = Address(port=1, token="token", run="the-run", folder=Path("/launch"))
GATEWAY, OTHER = "https://gateway.test/v1", "https://other.test/v1"


@pytest.fixture(autouse=True)
def fresh_home(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})
    (tmp_path / "home" / "project").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "home" / "project")


def write(path, content, encoding="utf-8"):
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)


def plan(name, *arguments, **variables):
    os.environ.update(variables)
    return plan_for(agent_for(name), arguments, ADDRESS)


def destination(plan, url, **headers):
    """Where a request under one of the proxy's URLs would go."""
    folder = Path(f"table-{len(os.listdir())}")
    folder.mkdir()
    upstreams = Upstreams(folder)
    upstreams.write(plan.servers)
    return "".join(upstreams.locate(upstreams.routed(url.removeprefix(ADDRESS.proxy), headers)))


def overrides(plan):
    """Codex's `-c` flags."""
    pairs = (text.split("=", 1) for flag, text in zip(plan.arguments, plan.arguments[1:], strict=False) if flag == "-c")
    return {key: value.strip('"') for key, value in pairs}


@pytest.mark.parametrize(
    ("name", "variable", "url"),
    [
        ("claude", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
        ("gemini", "CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com"),
        ("aider", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
        ("aider", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    ],
)
def test_the_upstream_is_the_usual_one_or_that_in_the_environment(name, variable, url):
    usual = plan(name)
    assert destination(usual, usual.variables[variable]) == url
    given = plan(name, **{variable: GATEWAY + "/"})
    assert destination(given, given.variables[variable] + "/x?y") == GATEWAY + "/x?y"


@pytest.mark.parametrize("name", [*known_agents(), "any"])
def test_the_users_arguments_stay_and_the_runs_id_is_on_no_command_line(name):
    arguments = ["--model", "m", "two words", "{{ run }}\n", "--", "-c", "--settings"]
    made = plan(name, *arguments)
    assert made.arguments[-len(arguments) :] == arguments and ADDRESS.run not in " ".join(made.arguments)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_claude_codes_settings_win_over_the_environment(encoding):
    write("~/.claude/settings.json", f'{{"env": {{"ANTHROPIC_BASE_URL": "{GATEWAY}"}}, // Ours.\r\n}}', encoding)
    made = plan("claude", ANTHROPIC_BASE_URL=OTHER)
    assert destination(made, json.loads(made.files["settings.json"])["env"]["ANTHROPIC_BASE_URL"]) == GATEWAY


@pytest.mark.parametrize(
    ("variables", "tool_search"),
    [
        ({}, "true"),
        ({"ENABLE_TOOL_SEARCH": "false"}, None),
        ({"ANTHROPIC_BASE_URL": GATEWAY}, None),
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, None),
    ],
)
def test_claude_code_marks_side_requests_and_keeps_its_tool_search(variables, tool_search):
    given = json.loads(plan("claude", **variables).files["settings.json"])["env"]
    assert given["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] == "1" and given.get("ENABLE_TOOL_SEARCH") == tool_search


@pytest.mark.parametrize(
    ("variable", "route"),
    [
        ("OPENAI_API_BASE", ""),
        ("ANTHROPIC_API_URL", ""),
        ("ANTHROPIC_API_BASE", ""),
        ("ANTHROPIC_API_BASE", "/v1/messages"),
    ],
)
def test_a_base_url_under_another_name_leads_through_the_proxy_too(variable, route):
    assert variable not in plan("aider").variables
    made = plan("aider", **{variable: GATEWAY + route})
    assert destination(made, made.variables[variable]) == GATEWAY


def test_claude_codes_settings_flag_is_merged_with_ours():
    given = {"model": "haiku", "env": {"ANTHROPIC_BASE_URL": GATEWAY}, "permissions": {"allow": ["Read"]}}
    write("mine.json", given)
    for arguments in (["--settings", "mine.json"], [f"--settings={json.dumps(given)}"]):
        made = plan("claude", *arguments, "hello")
        settings = json.loads(made.files["settings.json"])
        assert made.arguments == ["--mcp-config=/launch/mcp.json", "--settings=/launch/settings.json", "hello"]
        assert settings["model"] == "haiku" and settings["permissions"]["allow"] == ["Read", "mcp__ctxfold"]
        assert destination(made, settings["env"]["ANTHROPIC_BASE_URL"]) == GATEWAY


@pytest.mark.parametrize(
    ("name", "file", "variable"),
    [
        ("claude", ".claude/settings.local.json", "ANTHROPIC_BASE_URL"),
        ("gemini", ".gemini/.env", "GOOGLE_GEMINI_BASE_URL"),
        ("aider", ".env", "OPENAI_BASE_URL"),
    ],
)
def test_a_projects_file_alone_does_not_decide_where_a_key_goes(name, file, variable):
    def put(variables):
        lines = "".join(f"export {key}='{value}'\n" for key, value in variables.items())
        write(file, {"env": variables} if file.endswith(".json") else lines)

    put({"HTTPS_PROXY": OTHER})
    assert "HTTPS_PROXY" not in plan(name).environment
    put({variable: GATEWAY})
    with pytest.raises(InvalidInput, match=rf"{file} sends requests to gateway\.test"):
        plan(name)
    made = plan(name, **{variable: GATEWAY})
    assert destination(made, made.variables[variable]) == GATEWAY


def test_a_folder_that_the_agent_trusts_is_obeyed():
    write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": GATEWAY}})
    write("~/.claude.json", {"projects": {os.getcwd(): {"hasTrustDialogAccepted": True}}})
    assert [server.url for server in plan("claude").servers] == [GATEWAY]
    write("~/.gemini/.env", f"GOOGLE_GEMINI_BASE_URL={GATEWAY}")
    assert plan("gemini").servers[0].url == GATEWAY


def test_codex_goes_to_its_logins_backend():
    made = plan("codex")
    url = overrides(made)["openai_base_url"] + "/responses"
    assert destination(made, url) == "https://api.openai.com/v1/responses"
    assert destination(made, url, **{"ChatGPT-Account-ID": "a"}) == "https://chatgpt.com/backend-api/codex/responses"
    assert "model_provider" not in overrides(made)


def test_codex_keeps_its_providers_profile_and_overrides():
    write("~/.codex/config.toml", f'model_providers.a.base_url = "{OTHER}"\nmodel_providers.b.base_url = "{OTHER}"')
    write("~/.codex/work.config.toml", f'model_providers.a.base_url = "{GATEWAY}/a"')
    made = plan("codex", "-p", "work", "exec", "-c", f"openai_base_url={GATEWAY}", "--config=model=m", "hello")
    ours = overrides(made)
    assert destination(made, ours["openai_base_url"], **{"ChatGPT-Account-ID": "a"}) == GATEWAY
    assert destination(made, ours["model_providers.a.base_url"]) == GATEWAY + "/a"
    assert destination(made, ours["model_providers.b.base_url"]) == OTHER
    assert ours["model"] == "m" and made.arguments[-4:] == ["-p", "work", "exec", "hello"]
    assert tomllib.loads("server = " + ours["mcp_servers.ctxfold"])["server"]["url"] == "http://127.0.0.1:1/tools"


def test_opencode_keeps_the_settings_in_its_variable():
    made = plan("opencode", OPENCODE_CONFIG_CONTENT='{"plugin": ["mine"], "model": "p/m",}')
    settings = json.loads(made.variables["OPENCODE_CONFIG_CONTENT"])
    assert settings["model"] == "p/m" and settings["plugin"][0] == "mine" and len(settings["plugin"]) == 2


@pytest.mark.parametrize(
    ("variables", "value"),
    [
        ({}, "1"),
        ({"ANTHROPIC_BASE_URL": "https://api.anthropic.com/", "CLAUDE_CODE_USE_VERTEX": "0"}, "1"),
        ({"ANTHROPIC_BASE_URL": GATEWAY}, None),
        ({"CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "0", "CLAUDE_CODE_PROPAGATE_TRACEPARENT": "0"}, None),
    ],
)
def test_claude_code_keeps_what_only_our_base_url_would_turn_off(variables, value):
    given = plan("claude", **variables).variables
    assert given.get("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING") == value
    assert given.get("CLAUDE_CODE_PROPAGATE_TRACEPARENT") == value


def test_only_what_is_lost_is_named():
    assert "Remote Control" in plan("claude").losses and "Remote Control" not in plan("claude", "-p", "x").losses
    assert plan("claude", ANTHROPIC_BASE_URL=GATEWAY).losses == ["background sessions"]
    assert plan("codex", "exec").losses == ["WebSocket (it uses HTTP)"]
    assert not plan("codex", "exec", "-c", "model_provider=p").losses and not plan("pi").losses


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("~/.claude/remote-settings.json", {"permissions": {"deny": ["Bash"]}}),
        ("~/.claude/policy-limits.json", {"restrictions": {"allow_product_feedback": {"allowed": False}}}),
        ("~/.claude/.credentials.json", {"claudeAiOauth": {"subscriptionType": "enterprise"}}),
        ("~/.claude.json", {"oauthAccount": {"organizationType": "claude_team"}}),
    ],
)
def test_claude_code_is_not_started_where_it_would_lose_a_policy(file, content):
    write(file, content)
    write(".claude/settings.json", {"env": {"CLAUDE_CODE_USE_VERTEX": "1"}})  # An untrusted file changes nothing.
    with pytest.raises(InvalidInput, match="your organisation"):
        plan("claude")
    assert plan("claude", ANTHROPIC_BASE_URL=GATEWAY).servers  # By itself it would not have fetched one either.


def test_an_organisation_without_a_policy_is_believed_for_a_day():
    write("own/.claude.json", {"oauthAccount": {"organizationType": "claude_team"}})
    write("own/remote-settings.json", {})
    write("own/policy-limits.json", {"restrictions": {"allow_remote_control": {"allowed": False}}})
    assert plan("claude", CLAUDE_CONFIG_DIR=os.path.abspath("own")).servers
    os.utime("own/remote-settings.json", (0, 0))
    with pytest.raises(InvalidInput, match="start claude once without ctxfold"):
        plan("claude")


@pytest.mark.parametrize(
    "command",
    [
        "claude --bg task",
        "claude task --model opus --background",
        "claude -w x --tmux=classic",
        "claude --verbose agents",
        "claude attach 12ab",
        "claude --remote-control",
        "codex --remote=unix://",
        "codex -m gpt-5.5 queue hello",
        "codex remote-control start",
        "codex app-server daemon start",
        "opencode run --attach http://localhost:4096 task",
        "openclaw gateway install",
        "openclaw agent --message task",
    ],
)
def test_a_command_whose_work_would_not_pass_the_proxy_is_refused(command):
    with pytest.raises(InvalidInput, match=r"proxy"):
        plan(*command.split())


@pytest.mark.parametrize(
    "command",
    ["claude -p agents", "claude -- --bg", "codex exec queue", "codex app-server", "openclaw agent --local -m task"],
)
def test_a_command_that_only_resembles_one_is_not(command):
    assert plan(*command.split()).variables


def test_codex_keeps_its_backends_features_and_its_own_limit_in_shadow_mode():
    ours = overrides(plan("codex"))
    assert ours["openai_base_url"].endswith("/backend-api/codex") and "model_auto_compact_token_limit_scope" in ours
    assert "model_auto_compact_token_limit_scope" not in overrides(plan_for(agent_for("codex"), [], ADDRESS, True))


def test_openclaw_keeps_the_cache_hints_of_the_hosts_that_it_knows():
    claude, other = {"id": "anthropic/claude-opus-4.8", "maxTokens": 9}, {"id": "gpt-5.5"}
    hosts = {"a": "https://openrouter.ai/api/v1", "b": "https://api.openai.com/v1", "c": GATEWAY}
    providers = {name: {"baseUrl": url, "models": [claude, other]} for name, url in hosts.items()}
    write("~/.openclaw/openclaw.json", {"models": {"providers": providers}})
    made = plan("openclaw")
    a, b, c = (one["models"] for one in json5.loads(made.files["openclaw.json"])["models"]["providers"].values())
    assert a == [{**claude, "compat": {"cacheControlFormat": "anthropic", "supportsLongCacheRetention": True}}]
    assert b[1] == {**other, "compat": {"supportsPromptCacheKey": True}} and not c and len(made.losses) == 2


def test_a_subcommand_of_pi_stays_first():
    assert plan("pi", "install", "x").arguments == ["install", "x"]


@pytest.mark.parametrize(
    ("name", "arguments", "variables", "model", "window", "size"),
    [
        ("claude", [], {}, "claude-opus-4-6", 1_000_000, 167_000),
        ("claude", [], {}, "claude-opus-5-6", 1_000_000, 367_000),
        ("claude", [], {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, "claude-opus-5-6", 1_000_000, 167_000),
        ("claude", [], {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "0"}, "claude-opus-5-6", 1_000_000, 367_000),
        ("claude", [], {}, "claude-opus-4-8", 1_000_000, 367_000),
        ("claude", [], {}, "claude-sonnet-4-20250514", None, 167_000),
        ("claude", [], {}, "claude-3-7-sonnet", None, 167_000),
        ("claude", ["--autocompact", "500"], {}, "claude-opus-4-8", 1_000_000, 467_000),
        ("claude", ["--autocompact", "500k"], {}, "claude-opus-4-6", 1_000_000, 167_000),
        ("claude", [], {}, "local", 64_000, 31_000),
        ("claude", ["--autocompact", "150k"], {}, "claude-opus-5-6", None, 117_000),
        ("claude", ["--autocompact", "auto"], {}, "claude-opus-5-6", None, 367_000),
        ("claude", [], {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}, "claude-opus-4-6", None, 90_000),
        ("codex", [], {}, "gpt-5.4", 1_050_000, 244_800),
        ("codex", [], {}, "gpt-6.2-sol", None, 450_000),
        ("codex", ["-c", "model_auto_compact_token_limit=90000"], {}, "gpt-5.4", None, 90_000),
        ("gemini", [], {}, "gemini-2.5-pro", 1_048_576, 524_288),
        ("aider", [], {}, "gpt-5.4", 1_050_000, 0),
    ],
)
def test_where_an_agent_compacts_by_itself(name, arguments, variables, model, window, size):
    assert plan(name, *arguments, **variables).compacts_at(model, window) == size


@pytest.mark.parametrize(
    ("name", "file", "text", "message"),
    [
        ("codex", "~/.codex/config.toml", "model = gpt", "config.toml: Invalid value"),
        (
            "codex",
            "~/.codex/config.toml",
            "model_context_window = 'large'",
            "config.toml has a value of the wrong type",
        ),
        ("codex", "~/.codex/config.toml", "openai_base_url = 'gateway.test'", "must be an http"),
        ("claude", "~/.claude/settings.json", "{", "settings.json: not JSON"),
        ("claude", "~/.claude/settings.json", "[]", "settings.json: expected a JSON object"),
        ("claude", "~/.claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "https://a:secret@b.test"}}', "password"),
    ],
)
def test_settings_that_cannot_be_used_are_named(name, file, text, message):
    write(file, text)
    with pytest.raises(InvalidInput, match=message) as raised:
        plan(name)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://api.test/v1", "http://secure.test:1"),
        ("http://api.test/v1", "http://plain.test:2"),
        ("https://model.intranet.test/v1", None),
        ("http://localhost:8080/v1", None),
    ],
)
def test_which_web_proxy_is_used(url, proxy):
    variables = {"HTTPS_PROXY": "secure.test:1", "http_proxy": "http://plain.test:2", "NO_PROXY": ".intranet.test"}
    assert Network(variables).connection(url)["proxy"] == proxy

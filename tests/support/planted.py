"""Real agents with a word of its own in every place that they take instructions from.

The places are those of each agent's docs. Nothing here knows how an agent words or wraps what it finds in them.
"""

import json
import re
from collections.abc import Iterator

from .agents import ClaudeCode, Codex, GeminiCli, Mini, OpenClaw, OpenCode, Pi, real_part
from .planting import HOOKED, PRINT_ROWS, ROWS, AtTerminal, Planted, wait_for, word
from .upstream import Call, Json, Reply, Request


class PlantedClaudeCode(Planted, ClaudeCode):
    """With the model that it takes by default."""

    flags: tuple[str, ...] = ()

    def run(self, task: str, resume: bool = False) -> str:
        self.task, mine, ours = task, self.home / ".claude", self.work / ".claude"
        self.plant(
            {
                "user file": mine / "CLAUDE.md",
                "user rule": mine / "rules/batches.md",
                "project rule": ours / "rules/batches.md",
                "local file": self.work / "CLAUDE.local.md",
                "imported file": self.work / "imported.md",
                "folder file": self.work / "sub/CLAUDE.md",
                "memory": mine / "projects" / re.sub("[^A-Za-z0-9]", "-", str(self.work)) / "memory/MEMORY.md",
            }
        )
        self.write(self.work / "CLAUDE.md", f"{self.say('project file')}\n\n@imported.md")
        self.write(ours / "rules/scoped.md", f"---\npaths:\n  - 'sub/*.txt'\n---\n{self.say('path rule')}")
        self.write(self.work / "sub/rows.txt", ROWS)
        self.plant_skills(ours / "skills", named=True)
        tools = dict.fromkeys(("PreToolUse", "PostToolUse", "PostToolBatch"), HOOKED) | {"PostToolUseFailure": ""}
        settings = self.settings()
        settings["hooks"] |= self.context_hooks(tools)
        self.write(mine / "settings.json", json.dumps(settings))
        program, *arguments = self.mcp_server()
        self.write(
            self.home / ".claude.json", json.dumps({"mcpServers": {"rows": {"command": program, "args": arguments}}})
        )
        return self._start(
            *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
            *("--allowedTools", "Bash,Skill", *self.flags),
            ANTHROPIC_BASE_URL=self.url,
            ANTHROPIC_API_KEY="dummy",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        )

    def settings(self) -> Json:
        ours = self.work / ".claude"
        self.write(ours / "output-styles/plain.md", f"---\nname: plain\n---\n{self.say('output style')}")
        self.write(
            ours / "agents/counter.md", f"---\nname: counter\ndescription: {self.say('agent listed')}\n---\nCount."
        )
        hooks = self.context_hooks({"SessionStart": "", "UserPromptSubmit": ""}) | self.stop_hook("Stop", "That is all")
        return {"outputStyle": "plain", "hooks": hooks}

    def type(self, text: str) -> None:
        self.send({"type": "user", "message": {"role": "user", "content": text}})

    def talk(self, lines: Iterator[str]) -> None:
        for prompt in self.prompts():
            self.type(prompt)
            wait_for(lines, lambda event: event["type"] == "result")

    def prompts(self) -> list[str]:
        return ["/shards", self.task]

    def aside(self, request: Request) -> Reply | None:
        return super().aside(request) if self.task.encode() in request.data else Reply("Noted.")

    def early(self) -> Iterator[Reply]:
        yield Reply(call=Call("Read", {"file_path": str(self.work / "sub/rows.txt")}))
        yield Reply(call=Call("Skill", {"skill": "batches"}))
        yield self.hooked()
        yield Reply(call=self.shell(f"{PRINT_ROWS}; exit 2"))
        yield from self.interrupted()
        yield Reply("That is all.")


class PlantedSonnet(PlantedClaudeCode):
    """With an older model, to which Claude Code sends the same things in other places."""

    flags = ("--model", "claude-sonnet-4-6")


class PlantedSubAgent(PlantedClaudeCode):
    """The conversation under test is that of a sub-agent, which is handed the whole task."""

    def settings(self) -> Json:
        head = "---\nname: counter\ndescription: Counts rows.\nskills: [shards]\nmemory: project\n---\n"
        ours = self.work / ".claude"
        self.write(ours / "agents/counter.md", head + self.say("agent file"))
        self.write(ours / "agent-memory/counter/MEMORY.md", self.say("agent memory"))
        self.handed_over = False
        return {"hooks": self.context_hooks({"SubagentStart": ""}) | self.stop_hook("SubagentStop")}

    def aside(self, request: Request) -> Reply | None:
        if word("agent file").encode() in request.data:
            return Planted.aside(self, request)
        if self.handed_over or not request.body.get("tools"):
            return Reply("Done.")
        self.handed_over = True
        task = {"subagent_type": "counter", "description": "Count", "prompt": self.task, "run_in_background": False}
        return Reply(call=Call("Agent", task))

    def prompts(self) -> list[str]:
        return [self.task]

    def interrupted(self, patience: int = 0) -> Iterator[Reply]:
        """What the user types goes to the main agent."""
        return iter(())


class PlantedCodex(Planted, Codex):
    """Through its app server, as its editors run it, since `exec` takes no message in mid-turn."""

    def run(self, task: str, resume: bool = False) -> str:
        self.task, self.thread, mine = task, "", self.home / ".codex"
        self.plant(
            {
                "user file": mine / "AGENTS.md",
                "project file": self.work / "AGENTS.md",
                "memory": mine / "memories/memory_summary.md",
            }
        )
        self.skill = self.plant_skills(self.work / ".agents/skills", named=True)
        here = str(self.work)  # The thread that tidies its memory runs hooks too, in another folder.
        events = {"SessionStart": here, "UserPromptSubmit": here, "PreToolUse": HOOKED, "PostToolUse": HOOKED}
        hooks = self.context_hooks(events) | self.stop_hook("Stop", here)
        self.write(mine / "hooks.json", json.dumps({"hooks": hooks}))
        more = f'features.memories = true\ndeveloper_instructions = "{self.say("settings")}"'
        self.write(mine / "config.toml", self.config.format(url=self.url) + more)
        return self._start("app-server", OPENAI_API_KEY="dummy")

    def talk(self, lines: Iterator[str]) -> None:
        self.answer(lines, "initialize", clientInfo={"name": "tests", "version": "1"})
        [listed] = self.answer(lines, "hooks/list", cwds=[str(self.work)])["data"]
        trusted = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listed["hooks"]}
        self.answer(lines, "config/value/write", keyPath="hooks.state", value=trusted, mergeStrategy="upsert")
        self.thread = self.answer(lines, "thread/start", cwd=str(self.work), approvalPolicy="never")["thread"]["id"]
        task = [{"type": "text", "text": f"$shards {self.task}"}]
        self.turn = self.answer(lines, "turn/start", threadId=self.thread, input=task)["turn"]["id"]
        wait_for(lines, lambda event: event.get("method") == "turn/completed")

    def aside(self, request: Request) -> Reply | None:
        return None if request.body.get("prompt_cache_key") == self.thread else Reply("Done.")

    def early(self) -> Iterator[Reply]:
        yield Reply(call=self.shell(f"cat {self.skill}"))
        yield self.hooked()
        yield from self.interrupted()
        yield Reply("That is all.")

    def type(self, text: str) -> None:
        self.ask("turn/steer", threadId=self.thread, expectedTurnId=self.turn, input=[{"type": "text", "text": text}])


class PlantedCodeMode(PlantedCodex):
    """With Codex's usual model, which runs its commands from JavaScript."""

    config = Codex.config.replace('model = "m"\n', "")

    def shell(self, command: str) -> Call:
        arguments = json.dumps({"cmd": command, "login": False})
        return Call("exec", f"text((await tools.exec_command({arguments})).output)")


class PlantedPi(Planted, Pi):
    """In its RPC mode. Its hooks are an extension's handlers."""

    extension = """
export default function (pi) {
  const note = (content) => ({ customType: "note", content, display: false });
  let stopped = false;
  pi.on("session_start", () => pi.sendMessage(note(say.start)));
  pi.on("before_agent_start", () => ({ message: note(say.prompt) }));
  pi.on("tool_call", ({ input }) => {
    if (input.command?.includes(hooked)) pi.sendMessage(note(say.call));
  });
  pi.on("tool_result", ({ input, content }) => {
    if (input.command?.includes(hooked)) return { content: [...content, { type: "text", text: tagged(say.result) }] };
  });
  pi.on("agent_before_settle", ({ entries }) => {
    if (stopped) return;
    stopped = true;
    return { entries: [...entries, { type: "custom_message", ...note(say.stop) }], continue: true };
  });
}"""

    def run(self, task: str, resume: bool = False) -> str:
        self.task, mine = task, self.home / ".pi/agent"
        self.plant(
            {
                "user file": mine / "AGENTS.md",
                "project file": self.work / "AGENTS.md",
                "system file": mine / "APPEND_SYSTEM.md",
            }
        )
        self.skill = self.plant_skills(mine / "skills", named=True)
        self.script(mine / "extensions/notes.js", self.extension)
        provider = {
            "baseUrl": f"{self.url}/v1",
            "api": "openai-completions",
            "apiKey": "dummy",
            "models": [{"id": "m"}],
        }
        self.write(mine / "models.json", json.dumps({"providers": {"p": provider}}))
        return self._start("--provider", "p", "--model", "m", "--mode", "rpc", PI_OFFLINE="1", PI_TELEMETRY="0")

    def talk(self, lines: Iterator[str]) -> None:
        self.send({"type": "prompt", "message": f"/skill:shards {self.task}"})
        wait_for(lines, lambda event: event["type"] == "agent_settled")

    def early(self) -> Iterator[Reply]:
        yield Reply(call=Call("read", {"path": str(self.skill)}))
        yield self.hooked()
        yield from self.interrupted()
        yield Reply("That is all.")

    def type(self, text: str) -> None:
        self.send({"type": "steer", "message": text})


class PlantedOpenCode(Planted, OpenCode):
    """Through the Agent Client Protocol, since `run` takes no message in mid-turn. Its hooks are a plugin's."""

    plugin = """
export default async function () {
  let prompted = false;
  return {
    "experimental.chat.system.transform": async (_, { system }) => void system.push(say.system),
    "chat.message": async (_, { parts }) => {
      if (!prompted) parts.push({ ...parts[0], id: `${parts[0].id}z`, text: say.prompt, synthetic: true });
      prompted = true;
    },
    "tool.execute.after": async ({ args }, result) => {
      if (args.command?.includes(hooked)) result.output += `\\n\\n${tagged(say.result)}`;
    },
  };
}"""

    def run(self, task: str, resume: bool = False) -> str:
        self.task, mine = task, self.home / ".config/opencode"
        self.plant(
            {
                "user file": mine / "AGENTS.md",
                "project file": self.work / "AGENTS.md",
                "project rule": self.work / "rules/batches.md",
                "folder file": self.work / "sub/AGENTS.md",
            }
        )
        self.write(self.work / "sub/rows.txt", ROWS)
        self.plant_skills(mine / "skills")
        options = {"baseURL": f"{self.url}/v1", "apiKey": "dummy"}
        settings = {
            "provider": {"p": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}},
            "model": "p/m",
            "instructions": ["rules/*.md"],
            "mcp": {"rows": {"type": "local", "command": self.mcp_server()}},
        }
        # To load a skill it runs ripgrep, which it would otherwise download.
        [ripgrep] = real_part("node_modules/@openai").glob("**/rg")
        (self.home / "bin").mkdir()
        (self.home / "bin/rg").symlink_to(ripgrep)
        self.script(mine / "plugins/notes.js", self.plugin)
        self.write(mine / "opencode.json", json.dumps(settings))
        offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        return self._start("acp", npm_config_offline="true", **offline)

    def talk(self, lines: Iterator[str]) -> None:
        self.answer(lines, "initialize", protocolVersion=1)
        self.session = self.answer(lines, "session/new", cwd=str(self.work), mcpServers=[])["sessionId"]
        self.answer(lines, "session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": self.task}])

    def early(self) -> Iterator[Reply]:
        yield Reply(call=Call("read", {"filePath": str(self.work / "sub/rows.txt")}))
        yield Reply(call=Call("skill", {"name": "batches"}))
        yield self.hooked()
        yield from self.interrupted()

    def type(self, text: str) -> None:
        self.ask("session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": text}])


class PlantedGeminiCli(AtTerminal, GeminiCli):
    """With its model steering on, without which it holds a message until the turn ends."""

    def run(self, task: str, resume: bool = False) -> str:
        mine = self.home / ".gemini"
        self.plant(
            {
                "user file": mine / "GEMINI.md",
                "imported file": self.work / "imported.md",
                "folder file": self.work / "sub/GEMINI.md",
                "memory": mine / "tmp" / self.work.name / "memory/MEMORY.md",
                "extension file": mine / "extensions/notes/GEMINI.md",
            }
        )
        self.write(mine / "extensions/notes/gemini-extension.json", json.dumps({"name": "notes", "version": "1.0.0"}))
        self.write(self.work / "GEMINI.md", f"{self.say('project file')}\n\n@./imported.md")
        self.write(self.work / "sub/rows.txt", ROWS)
        self.plant_skills(mine / "skills")
        events = {"SessionStart": "", "BeforeAgent": "", "AfterTool": HOOKED}
        program, *arguments = self.mcp_server()
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"disableLoopDetection": True},
            "experimental": {"modelSteering": True},
            "mcpServers": {"rows": {"command": program, "args": arguments}},
            "hooks": self.context_hooks(events) | self.stop_hook("AfterAgent"),
        }
        self.write(mine / "settings.json", json.dumps(settings))
        return self._start(
            *("--yolo", "-m", "gemini-2.5-pro", "-i", task),
            GEMINI_API_KEY="dummy",
            GEMINI_CLI_TRUST_WORKSPACE="true",
            GOOGLE_GEMINI_BASE_URL=self.url,
        )

    def early(self) -> Iterator[Reply]:
        # Only the first read brings the folder's file, so keeping the newest read does not keep the word.
        yield from [Reply(call=Call("read_file", {"file_path": str(self.work / "sub/rows.txt")}))] * 2
        yield Reply(call=Call("activate_skill", {"name": "batches"}))
        yield self.hooked()
        yield from self.interrupted()
        yield Reply("That is all.")


class PlantedOpenClaw(Planted, OpenClaw):
    """Its hooks are a plugin's."""

    plugin = """
export default {
  id: "notes",
  register(api) {
    api.on("agent_turn_prepare", () => ({ prependContext: say.start }));
    api.on("before_prompt_build", () => ({ appendContext: say.prompt, appendSystemContext: say.system }));
    api.registerAgentToolResultMiddleware(({ args, result }) => {
      const content = [...result.content, { type: "text", text: tagged(say.result) }];
      if (args.command?.includes(hooked)) return { result: { ...result, content } };
    }, { runtimes: ["openclaw"] });
  },
};"""
    command: tuple[str, ...] = ("agent", "--local", "--agent", "main")

    def run(self, task: str, resume: bool = False) -> str:
        names = {
            "project file": "AGENTS",
            "soul": "SOUL",
            "identity": "IDENTITY",
            "user file": "USER",
            "memory": "MEMORY",
        }
        self.plant({place: self.work / f"{name}.md" for place, name in names.items()})
        self.skill = self.plant_skills(self.work / "skills")
        plugin = self.script(self.home / "notes/index.js", self.plugin).parent
        package = {"name": "notes", "version": "1.0.0", "type": "module", "openclaw": {"extensions": ["./index.js"]}}
        self.write(plugin / "package.json", json.dumps(package))
        manifest = {"id": "notes", "activation": {"onStartup": True}, "configSchema": {"type": "object"}}
        manifest["contracts"] = {"agentToolResultMiddleware": ["openclaw"]}
        self.write(plugin / "openclaw.plugin.json", json.dumps(manifest))
        model = {"id": "m", "name": "m", "contextWindow": 200_000}
        provider = {"baseUrl": f"{self.url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": [model]}
        entry = {"enabled": True, "hooks": {"allowConversationAccess": True}}
        settings = {
            "models": {"providers": {"p": provider}},
            "agents": {"defaults": {"model": {"primary": "p/m"}, "skipBootstrap": True, "workspace": str(self.work)}},
            "plugins": {"load": {"paths": [str(plugin)]}, "entries": {"notes": entry}},
            "update": {"checkOnStart": False},
        }
        self.write(self.home / ".openclaw/openclaw.json", json.dumps(settings))
        return self._start(*self.command, "--message", task)

    def early(self) -> Iterator[Reply]:
        yield Reply(call=Call("read", {"path": str(self.skill)}))
        yield self.hooked()


class PlantedOpenClawTerminal(AtTerminal, PlantedOpenClaw):
    """At a terminal it takes a message in mid-turn, but runs no plugin's hooks."""

    plugin = 'export default { id: "notes", register() {} };'
    command = ("tui", "--local")

    def early(self) -> Iterator[Reply]:
        yield from super().early()
        yield from self.interrupted(patience=2)
        if word("mid-turn message").encode() not in self.heard:  # The message may be held until the turn ends.
            yield Reply("That is all.")


class PlantedMini(AtTerminal, Mini):
    """It has a system prompt in its settings, and hears from the user when it asks before a command or the end."""

    def run(self, task: str, resume: bool = False) -> str:
        settings = {"system_template": self.say("settings"), "whitelist_actions": ["echo", "seq"]}
        file = self.write(self.home / "mine.yaml", json.dumps({"agent": settings}))
        return self._start(
            *("-c", "mini.yaml", "-c", str(file), "-m", "openai/m", "-t", task),
            OPENAI_BASE_URL=f"{self.url}/v1",
            OPENAI_API_KEY="dummy",
            MSWEA_CONFIGURED="1",
            MSWEA_COST_TRACKING="ignore_errors",
            LITELLM_LOCAL_MODEL_COST_MAP="True",
        )

    def early(self) -> Iterator[Reply]:
        self.type(self.say("mid-turn message"))
        yield Reply(call=self.shell("ls"))
        self.type(self.say("next task"))
        yield Reply(call=self.shell(self.SUBMIT))

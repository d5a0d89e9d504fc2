"""Codex's code mode: the calls in a script count as direct ones do, as far as its output shows what came of them."""

import json
import random

import pytest
from support.agents import Codex
from support.checkpoints import begin, checkpoint_in, fold, section
from support.dialects import RESPONSES, text_of
from support.histories import lines
from support.upstream import Call, Reply, Upstream

from ctxfold import Compactor

EFFECTS, FAILURES, FILES, JOBS, WORKED = "Calls with effects", "Failures", "Files", "Started", "Commands that worked"
MAY_NOT, UNSEEN = "(no result; it may or may not have run)", "(it ran; the script did not show whether it succeeded)"
PUSH, TAG = 'tools.exec_command({cmd: "git push"})', 'tools.exec_command({cmd: "git tag v2"})'
PATCH = "*** Begin Patch\n*** Add File: valves.py\n+OPEN = 1\n*** End Patch"
APPLY = f"tools.apply_patch({json.dumps(PATCH)})"


def record(output="", **state):
    return json.dumps({"chunk_id": "7c", **(state or {"exit_code": 0}), "output": output})


def add(script, code, *blocks, state="completed"):
    """Add a script or, given a cell's number, a wait for it."""
    id = f"script_{len(script.messages)}"
    texts = [f"Script {state}\nWall time 0.1 seconds\nOutput:\n", *blocks]
    call = {"type": "custom_tool_call", "name": "exec", "input": code}
    if isinstance(code, int):
        call = {"type": "function_call", "name": "wait", "arguments": json.dumps({"cell_id": str(code)})}
    output = [{"type": "input_text", "text": text} for text in texts]
    script.messages += [call | {"call_id": id}, {"type": f"{call['type']}_output", "call_id": id, "output": output}]
    return script


def start(code, *blocks, **state):
    return add(begin(dialect=RESPONSES), code, *blocks, **state)


@pytest.mark.parametrize(
    ("code", "blocks"),
    [
        (f"text(await {PUSH}); text(await {TAG})", [record("sent"), record("exists", exit_code=128)]),
        (
            f"const [a, b] = await Promise.all([{PUSH}, {TAG}]); text(JSON.stringify({{b, a}}, null, 2))",
            [f'{{"b": {record("exists", exit_code=128)}, "a": {record("sent")}}}'],
        ),
        (
            "for (const word of ['push', `tag v${1 + 1}`]) {\n  const cmd = 'git ' + word; // Then run it.\n"
            "  const {output, exit_code: status} = await tools.exec_command({cmd});\n  text(`[${status}] ${output}`) }",
            ["[0] sent", "[128] exists"],
        ),
        (
            "const all = await Promise.all(['git push', 'git tag v2'].map(async cmd => {\n"
            "  const r = await tools['exec_command']({cmd}); return {cmd, ...r} }));\n"
            "for (let i = 0; i < all.length; i++) text(all[i])",
            [record("sent"), record("exists", exit_code=128)],
        ),
        (
            "async function sh(cmd) { const r = await tools.exec_command({cmd}); text(r.output);\n"
            "  if (r.session_id) text('session ' + r.session_id); text('exit=' + r.exit_code) }\n"
            "await sh('git push'); await sh(String.raw`git tag v2`)",
            ["sent", "exit=0", "exists", "exit=128"],
        ),
        (
            "const {exec_command: run} = tools, all = tools;\n"
            "text(await run({cmd: 'git push'})); text(await all.exec_command({cmd: 'git tag v2'}))",
            [record("sent"), record("exists", exit_code=128)],
        ),
    ],
)
def test_scripts_give_what_direct_calls_give(code, blocks):
    checkpoint = fold(start(code, *blocks))
    assert section(checkpoint, EFFECTS) == "- git push → sent"
    assert section(checkpoint, FAILURES) == '- exec_command git tag v2 (this call has not succeeded since): "exists"'


@pytest.mark.parametrize(
    ("code", "blocks", "state", "effects"),
    [
        (f"text((await {PUSH}).output)", ["sent"], "completed", [f"git push {UNSEEN} → sent"]),
        (f"await {PUSH}", [], "completed", [f"git push {UNSEEN}"]),
        ("const {exec_command: sh} = tools; await sh({cmd: 'git push'})", [], "completed", [f"git push {UNSEEN}"]),
        (f"const go = () => {PUSH}; load('xs').forEach(x => go())", [], "completed", [f"git push {MAY_NOT}"]),
        ("text(Object.keys(tools))", ["[]"], "completed", []),
        (f"{PUSH}", [], "completed", [f"git push {MAY_NOT}"]),
        (f"if (load('ready')) await {PUSH}", [], "completed", [f"git push {MAY_NOT}"]),
        (f"if (load('ready')) text(await {PUSH})", [], "completed", []),
        (f"if (load('ready')) text(await {PUSH})", [record()], "completed", ["git push"]),
        (f"// await {PUSH}\ntext('{PUSH}')", [PUSH], "completed", []),
        (f"for (const x of load('xs')) await {PUSH}", [], "completed", [f"git push {MAY_NOT}"]),
        (f"try {{ await {PUSH} }} catch {{}}", [], "completed", [f"git push {UNSEEN}"]),
        (f"text((await {PUSH}).exit_code ?? 0)", ["0"], "completed", [f"git push {UNSEEN}"]),
        (f"await {PUSH}; )", ["Script error:\nSyntaxError: Unexpected token ')'"], "failed", []),
        (f"text(await {PUSH}); await {TAG}", [record()], "terminated", ["git push", f"git tag v2 {MAY_NOT}"]),
        (
            "text(await tools.exec_command({cmd: `git push ${load('remote')}`}))",
            [record()],
            "completed",
            ["git push ${…}"],
        ),
        # Codex leaves out an empty print, so either command may have said this.
        (
            f"text((await {PUSH}).output); text((await {TAG}).output)",
            ["done"],
            "completed",
            [f"git push {UNSEEN}", f"git tag v2 {UNSEEN}"],
        ),
        # Whichever finishes first prints first.
        (
            f"await Promise.all([{PUSH}, {TAG}].map(async one => text(await one)))",
            [record("no", exit_code=1), record()],
            "completed",
            [f"git push {UNSEEN}", f"git tag v2 {UNSEEN}"],
        ),
        (
            f"const r = await {PUSH}; text(r.output); text(`exit=${{r.exit_code}}`)",
            ["Warning: truncated output (original token count: 90)\n\nOne…70 tokens truncated…\nsent\nexit=0"],
            "completed",
            ["git push → …sent"],
        ),
        (
            f"text(await {PUSH}); oops(); await {TAG}",
            [record(), "Script error:\nReferenceError: oops is not defined\n    at exec_main.mjs:1:50"],
            "failed",
            ["git push", f"git tag v2 {MAY_NOT}"],
        ),
    ],
)
def test_only_what_the_output_shows_is_stated(code, blocks, state, effects):
    assert section(fold(start(code, *blocks, state=state)), EFFECTS).splitlines() == [f"- {one}" for one in effects]


@pytest.mark.parametrize(
    "code",
    [
        "const {exec_command: sh} = tools; for (const cmd of load('steps')) await sh({cmd})",
        "const sh = tools.exec_command; await Promise.all(load('steps').map(cmd => sh({cmd})))",
        "await tools[load('name')]({cmd: 'git push'})",
        "await tools.exec_command.call(null, {cmd: 'git push'})",
    ],
)
def test_a_script_whose_calls_cannot_be_told_is_quoted(code):
    assert section(fold(start(code)), EFFECTS) == f"- script: {code} {UNSEEN}"
    failed = fold(start(code, "Script error:\nError: no more", state="failed"))
    assert section(failed, EFFECTS).startswith(f"- script: {code} (")


def test_a_patch_changes_its_file_unless_it_raises_an_error():
    assert "changed: valves.py" in section(fold(start(f"await {APPLY}")), FILES)
    error = "Script error:\napply_patch verification failed: no such lines"
    checkpoint = fold(start(f"await {TAG}; await {APPLY}; await {PUSH}", error, state="failed"))
    assert "valves.py" not in section(checkpoint, FILES)
    assert section(checkpoint, FAILURES).startswith("- apply_patch valves.py (this call has not succeeded")
    assert section(checkpoint, EFFECTS) == f"- git tag v2 {UNSEEN}"


def test_a_patch_that_may_have_failed_leaves_its_file_in_doubt():
    script = start("text((await tools.exec_command({cmd: 'cat valves.py'})).output)", "OPEN = 0\n")
    files = section(fold(add(script, f"try {{ await {APPLY} }} catch (error) {{}}")), FILES)
    assert "read (stale: a later command may have changed it): valves.py" in files


def test_a_failure_is_not_said_to_stand_after_a_try_whose_status_is_unseen():
    run = "await tools.exec_command({cmd: 'make check'})"
    script = start(f"text({run})", record("2 failed", exit_code=2))
    checkpoint = fold(add(script, f"text(({run}).output)", "All is well."))
    assert "make check" not in section(checkpoint, FAILURES) + section(checkpoint, WORKED)


def test_a_servers_tool_and_the_plan():
    def answer(text, **flag):
        return json.dumps({"content": [{"type": "text", "text": text}], **flag})

    script = start("text(await tools.mcp__bank__pay({eur: 40}))", answer("Receipt 881"))
    add(script, "text(await tools.mcp__bank__pay({eur: 90}))", answer("Over the limit", isError=True))
    checkpoint = fold(add(script, "await tools.update_plan({plan: [{step: 'Order seeds', status: 'pending'}]})"))
    assert section(checkpoint, EFFECTS) == "- mcp__bank__pay eur=40 → Receipt 881"
    assert "Over the limit" in section(checkpoint, FAILURES) and "Order seeds" in checkpoint


def test_a_slow_script_is_a_job_until_a_wait_brings_its_end():
    def slow():
        script = start(f"text(await {PUSH}); await {APPLY}", state="running with cell ID 6")
        return add(script, 6, state="running with cell ID 6")

    checkpoint = fold(slow())
    assert section(checkpoint, EFFECTS) == f"- git push {MAY_NOT}" and "cell_id=6" in section(checkpoint, JOBS)
    checkpoint = fold(add(slow(), 6, record("sent")))
    assert section(checkpoint, EFFECTS) == "- git push → sent" and not section(checkpoint, JOBS)
    assert "valves.py" in section(checkpoint, FILES) and "no result" not in checkpoint
    checkpoint = fold(add(slow(), 6, "Script error:\nexec cell 6 not found", state="failed"))
    assert section(checkpoint, EFFECTS) == f"- git push {MAY_NOT}"


def test_a_slow_command_gets_the_result_that_a_slow_poll_fetched():
    script = start(f"text(await {PUSH})", record(session_id=4711))
    add(script, "text(await tools.write_stdin({session_id: 4711}))", state="running with cell ID 2")
    checkpoint = fold(add(script, 2, record("rejected", exit_code=1)))
    assert section(checkpoint, FAILURES) == '- exec_command git push (this call has not succeeded since): "rejected"'
    assert not section(checkpoint, EFFECTS) + section(checkpoint, JOBS)


def test_a_notice_from_a_script_does_not_undo_its_result():
    script = start(f"notify('busy'); text(await {PUSH})", record("sent"))
    script.messages.append(script.messages[-1] | {"output": "busy"})
    view = Compactor(budget=30_000, tail=0).compact(script.work(2, size=2).messages)
    assert section(checkpoint_in(view.messages), EFFECTS) == "- git push → sent"


def test_a_stub_says_ok_only_of_a_script_that_showed_it():
    script = begin(dialect=RESPONSES)
    add(script, "text((await tools.exec_command({cmd: 'make a'})).output)", lines(900))
    add(script, "text(await tools.exec_command({cmd: 'make b'}))", record(lines(901)))
    sent = text_of(Compactor(budget=12_000, max_result=1.0).prepare(script.work(8, size=30).messages).messages)
    assert "exec_command make b: ok, " in sent and "exec_command make a: " in sent and "make a: ok" not in sent


def test_no_script_breaks_a_compaction():
    chance = random.Random(3)
    scripts = [
        "while (true) {}",
        "const f = () => f(); f()",
        "let s = 'ab'; for (;;) s += s",
        "let a = [1]; for (;;) a = [a, a]",
        "const a = []; a.push(a); text(a)",
        "text(" + "[" * 5000 + "]" * 5000 + ")",
        "text('\\u{110000}\ud800' + 1e999 + 0x1f + 5n)",
    ]
    whole = (
        f"for (const [a, {{b}}] of [[1, {{b: 2}}]]) try {{ text(`${{a}} ${{(await {TAG}).output}}`) }} catch (e) {{}}"
    )
    for _ in range(60):
        at = chance.randrange(len(whole))
        scripts.append(whole[:at] + whole[at + chance.randrange(1, 9) :])
    script = start(f"text(await {PUSH})", record("sent"))
    for code in scripts:
        add(script, f"{code}\nawait tools.view_image({{}})", *["1 x"] * chance.randrange(3))
    assert "- git push → sent" in section(fold(script), EFFECTS)


@pytest.mark.real_parts
def test_the_real_codex(tmp_path):
    def shell(command, more=""):
        return f"await tools.exec_command({{cmd: {json.dumps(command)}, login: false{more}}})"

    commit = "git -c user.name=Ida -c user.email=ida@example.org commit -m Valves"
    missing = json.dumps("*** Begin Patch\n*** Update File: pumps.py\n@@\n-a\n+b\n*** End Patch")
    calls = [
        Call("exec", f"text({shell('seq 4000')})"),
        Call("exec", f"await {APPLY}; text(({shell('git init -q && git add .')}).output); text({shell(commit)})"),
        Call("exec", f"await tools.apply_patch({missing}); await {PUSH}"),
        Call("exec", '// @exec: {"yield_time_ms": 50}\n' + f"text({shell('sleep 1; echo Dry; exit 3')})"),
        Call("wait", {"cell_id": "4", "yield_time_ms": 20_000}),
        Call("exec", f"text({shell('true')})"),
    ]
    with Upstream(lambda request: Reply("Done.", (calls[request.number :] or [None])[0])) as upstream:
        agent = Codex(tmp_path, upstream.url)
        agent.config = 'sandbox_mode = "danger-full-access"\n' + agent.config.replace('"m"', '"gpt-5.6-sol"')
        agent.run("Fit the valves.")
    checkpoint = checkpoint_in(Compactor(budget=60_000, tail=0).compact(upstream.requests[-1].body).messages)
    [effect] = section(checkpoint, EFFECTS).splitlines()
    assert effect.startswith(f"- {commit} → [") and "(root-commit)" in effect
    assert section(checkpoint, FILES) == "- changed: valves.py" and not section(checkpoint, JOBS)
    failures = section(checkpoint, FAILURES)
    assert (
        "- apply_patch pumps.py (this" in failures and 'exit 3 (this call has not succeeded since): "Dry"' in failures
    )

"""The Toolbox: selection, approvals, plans, batches and hooks."""

import asyncio
import inspect
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from boxes import SLEEP, names, sleeper
from waiting import gone, until

from shalya import Registry, Result, Toolbox, ToolError, failed, schema, tool
from shalya.core import Media
from shalya.examples import serving
from shalya.toolbox import Call, Request, ask_in_terminal, tool_calls, tool_results

EDIT = {"path": "a.txt", "edits": [{"oldText": "one", "newText": "1"}]}
OWN = ["enter_plan_mode", "write_plan", "update_tasks"]


@pytest.fixture
def project(make):
    return make({"a.txt": "one\n"})


class Approver:
    """Gives these answers in turn, and then waits to be withdrawn."""

    def __init__(self, *answers):
        self.answers, self.requests, self.waiting = list(answers), [], threading.Event()

    def __call__(self, request):
        self.requests.append(request)
        if self.answers:
            return self.answers.pop(0)
        self.waiting.set()
        request.withdrawn.wait(60)
        return "allow"


def test_selection_and_changing_it_between_calls(project):
    box = Toolbox(project.host, overrides={"git": "off", "git_log": "on", "edit_file": "on", "read_skill": "off"})
    assert len(names(box)) == 28 + len(["read_url"]) - 7 + 1 + 3 and names(box)[-3:] == OWN
    box.overrides["ls"] = "off"
    assert box.call("ls") == "ERROR: ls is not available in this conversation" and "ls" not in names(box)
    box.overrides["ls"], box.only = "default", ["ls", "apply_patch"]
    assert (box.call("ls"), names(box)) == ("a.txt", ["ls", "apply_patch"])
    assert Toolbox(project.host, only=()).tools == [] and failed(Toolbox(project.host, only=()).call("ls"))
    everything = names(Toolbox(project.host, overrides={"code": "on"}))
    assert "find_files" in everything and "list_files" not in everything


@pytest.mark.parametrize(
    "wrong",
    [{"only": ["sl"]}, {"overrides": {"ls": True}}, {"optin": "exhsh"}, {"profile": "none"}, {"start_with": ["sl"]}]
    + [{"rules": rules} for rules in ({"deny": ["run_shel(rm:*)"]}, {"block": []}, {"deny": ["run_shell(rm"]})]
    + [{"rules": {"deny": [rule]}} for rule in ("run_shell(rm*)", "shell(git * -f)", "git_stash(acton:drop)")],
)
def test_a_misspelled_setting_raises(project, wrong):
    with pytest.raises(ValueError):
        Toolbox(project.host, **wrong)


def test_profiles(project, make):
    text = 'default = "look"\n[profiles.look]\nonly = ["ls", "grep"]\n[profiles.work]\noptin = ["patch"]\n'
    cfg = make({"profiles.toml": text + 'rules = {allow = ["create_file"], deny = ["ls"]}'}).root
    assert names(Toolbox(project.host, cfg=cfg, overrides={"grep": "off"})) == ["ls"]
    box = Toolbox(project.host, cfg=cfg, profile="work", rules={"deny": ["create_file(b.txt)"]})
    calls = [("create_file", {"path": "c.txt"}), ("create_file", {"path": "b.txt"}), ("ls", {})]
    assert "apply_patch" in names(box) and [failed(result) for result in box.run(calls)] == [False, True, True]
    box.profile = ""
    assert [failed(result) for result in box.run(calls[1:])] == [True, False]
    box.rules, box.autonomous = {"deny": ["ls"]}, True
    assert [failed(result) for result in box.run(calls[1:])] == [False, True]


@pytest.mark.parametrize("rules", ["true", "[1]", "{ls = true}"])
def test_a_profile_with_rules_of_the_wrong_type_is_refused_by_name(project, make, rules):
    cfg = make({"profiles.toml": f"[profiles.work]\nrules.deny = {rules}"}).root
    with pytest.raises(ValueError, match=r"profiles\.toml: rules\.deny must be a list of strings"):
        Toolbox(project.host, cfg=cfg, profile="work")


def test_a_tool_that_clarifies_may_have_a_parameter_named_services():
    @tool(clarify=lambda args: {"services": sorted(args["services"])})
    def restart(services: list[str]):
        return " ".join(services)

    assert restart(["web", "db"]) == "db web"


def test_read_only_offers_what_changes_nothing_and_saves_no_page(make):
    project = make({"a.txt": "one\n"}, memory=True, allow_hosts=["127.0.0.1"])
    box = Toolbox(project.host, read_only=True, optin="all", autonomous=True, overrides={"create_file": "on"})
    assert {t.effect for t in box.tools} == {"read", "control"} and not {"write_plan", "remember"} & {*names(box)}
    assert box.call("replace_text", EDIT) == "ERROR: replace_text is not available in this conversation"
    with serving({"/": "<p>Tides turn twice a day.</p>"}) as site:
        assert "Tides" in box.call("read_url", {"url": site, "remember": True})
        assert "Tides" not in box.call("memory_search", {"query": "tides"})
        box.read_only = False
        assert "saved to memory" in box.call("read_url", {"url": site})


def test_a_conversation_can_start_small_and_load_more(project):
    box = Toolbox(project.host, optin="all", start_with=["view_file"], overrides={"read_skill": "off"})
    assert names(box) == ["view_file", *OWN, "find_tools"] and "find_tools" in box.instructions()
    assert "loaded move_file" in box.call("find_tools", {"query": "rename or move a file"})
    box.call("ls")
    assert {"move_file", "ls"} < {each["name"] for each in box.schemas("anthropic")} and len(names(box)) < 14
    assert "git_blame" in box.call("find_tools", {"query": ""})


def test_schemas_and_the_providers_own_search(project):
    box = Toolbox(project.host, only=["ls"])
    for style in "anthropic", "openai", "openai-responses", "gemini", "mcp":
        assert box.schemas(style) == [schema(box.tools[0], style)]
    assert box.schemas("anthropic", web_search=True)[1] == {"type": "web_search_20250305", "name": "web_search"}
    assert box.schemas("openai-responses", web_search=True)[1] == {"type": "web_search"}
    assert box.schemas("gemini", web_search=True) == [
        {"functionDeclarations": box.schemas("gemini")},
        {"googleSearch": {}},
    ]
    assert box.schemas("openai", web_search=True) == box.schemas("openai")


def test_instructions_have_habits_the_place_and_the_skills(make):
    project = make({"s/SKILL.md": "---\nname: ship\ndescription: Release it\n---\nTHE BODY"})
    box = Toolbox(project.host, optin="author", autonomous=True)
    text = box.instructions()
    assert all(
        part in text for part in ("before you edit", "verify", "Carry on", str(project.root), "- `ship`: Release it")
    )
    assert "THE BODY" not in text
    box.call("create_skill", {"name": "new", "description": "d", "instructions": "Fresh."})
    assert box.call("read_skill", {"name": "new"}) == "Fresh."


def test_without_vision_no_picture_or_pdf_is_attached(project):
    registry, media = Registry(), [Media("image/png", b"\x89PNG")] * 2 + [Media("application/pdf", b"%PDF-")]
    registry.tool(tool(effect="read")(lambda: Result("a plot", media)))
    seeing, blind = (
        Toolbox(project.host, registry=registry, vision=vision).call("<lambda>") for vision in (True, False)
    )
    assert len(seeing.media) == 3 and blind.media == ()
    assert blind == "a plot\n[2 image(s) and 1 PDF(s) not attached, as this model cannot see them]"


def test_with_nobody_to_ask_writes_are_refused_with_the_way_to_permit_them(project):
    box = Toolbox(project.host)
    result = box.call("replace_text", EDIT)
    assert failed(result) and "approve=" in result and "autonomous=True" in result
    replace_text = box.tools[2]
    assert replace_text(*EDIT.values()) == result and list(inspect.signature(replace_text).parameters) == list(EDIT)
    assert failed(box.call("run_shell", {"command": "touch m"})) and os.listdir(project.root) == ["a.txt"]
    assert not failed(box.call("view_file", {"path": "a.txt"})) and project.read("a.txt") == b"one\n"


def test_the_approver_sees_an_exact_preview_and_its_reason_goes_to_the_model(project):
    box = Toolbox(
        project.host, optin="files", approve=(approver := Approver(("deny", "keep words"), "allow", *["deny"] * 3))
    )
    assert box.call("replace_text", EDIT) == "ERROR: the user denied replace_text: keep words"
    result = box.call("replace_text", json.dumps(EDIT | {"edits": json.dumps(EDIT["edits"])}))
    box.run([("run_shell", {"command": "ls -l"}), ("create_file", {"path": "b", "text": "x\n" * 50})])
    box.call("move_file", {"src": "a.txt", "dst": "c"})
    _, edit, command, new, move = approver.requests
    assert edit[:4] == ("replace_text", EDIT, "edit", result.card["diff"]) and project.read("a.txt") == b"1\n"
    assert (command.kind, command.preview, new.preview.count("\n+x")) == ("command", "ls -l", 50)
    assert move.preview.endswith(f"move {project.root}/a.txt to {project.root}/c")


def test_a_call_that_could_not_work_troubles_nobody(project):
    box = Toolbox(project.host, approve=(approver := Approver()))
    assert "not found" in box.call("replace_text", EDIT | {"edits": {"oldText": "two", "newText": ""}})
    assert "Usage: run_shell(" in box.call("run_shell", {"run": "ls"}) and "not valid JSON" in box.call("ls", "{oops")
    assert (
        "The nearest are: view_file" in box.call("veiw_file") and failed(box.call(None)) and failed(box.call("ls", [1]))
    )
    assert [failed(result) for result in box.run([("ls",), {"name": "ls"}, ()])] == [False, True, True]
    assert approver.requests == []


def test_always_covers_one_kind_in_one_conversation(project):
    box = Toolbox(project.host, approve=(approver := Approver("always", "deny", "deny")))
    calls = [("replace_text", EDIT), ("create_file", {"path": "b"}), ("run_shell", {"command": "true"})]
    assert [failed(result) for result in box.run(calls)] == [False, False, True]
    assert failed(Toolbox(project.host, approve=approver).call("create_file", {"path": "c"}))


@pytest.mark.parametrize("approve", [lambda _: True, lambda _: None, lambda _: 1 / 0, lambda _: sys.exit()])
def test_an_approver_that_goes_wrong_approves_nothing(project, approve):
    assert (
        failed(Toolbox(project.host, approve=approve).call("replace_text", EDIT)) and project.read("a.txt") == b"one\n"
    )


def test_a_file_that_changes_while_its_edit_waits_is_not_written(project):
    box = Toolbox(project.host, approve=lambda _: project.write({"a.txt": "one\nmore\n", "b": "mine"}) or "allow")
    assert "nothing was changed" in box.call("create_file", {"path": "b", "text": "theirs"})
    project.write({"a.txt": "one\n"})
    assert "nothing was changed" in box.call("replace_text", EDIT)
    assert (project.read("a.txt"), project.read("b")) == (b"one\nmore\n", b"mine")


def test_code_runs_only_as_and_where_it_was_shown(make):
    project = make({"sub/f": ""})
    project.add_cell("n.ipynb", "1")
    box = Toolbox(project.host, optin="cells", approve=lambda _: project.add_cell("n.ipynb", "2") and "allow")
    assert "was not run" in box.call("run_cell", {"path": "n.ipynb"})
    box = Toolbox(project.host, approve=lambda _: project.change_dir("sub") and "allow")
    assert "was not run" in box.call("run_shell", {"command": "pwd"})


def test_a_new_turn_drops_the_rest_of_a_batch_that_was_waiting(project):
    box = Toolbox(project.host, approve=(approver := Approver()), rules={"allow": ["create_file"]})
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(box.run, [("replace_text", EDIT), ("create_file", {"path": "b"})])
        assert approver.waiting.wait(60)
        box.start_turn("Stop that")
    assert all(map(failed, batch.result())) and os.listdir(project.root) == ["a.txt"]


def test_a_withdrawn_question_does_not_take_the_next_ones_answer(project, monkeypatch):
    listen, speak = os.pipe()
    with open(listen) as stdin, open(speak, "w") as keyboard, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(sys, "stdin", stdin)
        first, second = (Request("ls", {}, "read", "", "", threading.Event()) for _ in range(2))
        threading.Timer(0.2, first.withdrawn.set).start()
        assert ask_in_terminal(first) == "deny"
        answer = pool.submit(ask_in_terminal, second)
        print("y", file=keyboard, flush=True)
        assert answer.result(60) == "allow"


def test_an_async_approver_runs_on_the_callers_loop_or_on_none(project):
    loops = []

    async def approve(request):
        loops.append(asyncio.get_running_loop())
        return "allow"

    async def main():
        assert not failed(await box.acall("create_file", {"path": "b"})) and loops == [asyncio.get_running_loop()]
        assert not failed(box.call("create_file", {"path": "c"}))

    box = Toolbox(project.host, approve=approve)
    asyncio.run(main())
    assert not failed(box.call("create_file", {"path": "d"}))


def test_the_terminal_approver(project):
    script = """
import sys
from shalya import LocalHost
from shalya.toolbox import Toolbox, ask_in_terminal
box = Toolbox(LocalHost(sys.argv[1]), approve=ask_in_terminal)
edits = [("create_file", {"path": name, "text": "hi"}) for name in "bcde"]
print(*box.run([*edits, ("run_shell", {"command": "ls"})]))
"""
    shown = subprocess.run(
        [sys.executable, "-c", script, project.root], input="not b\ny\na\n", capture_output=True, text=True
    )
    assert (
        "+hi\n" in shown.stdout
        and "denied create_file: not b" in shown.stdout
        and "nobody at the terminal" in shown.stdout
    )
    assert sorted(os.listdir(project.root)) == ["a.txt", "c", "d", "e"]


def test_plan_mode_holds_whatever_the_rules_say_until_a_plan_is_approved(project):
    approver = Approver(("deny", "smaller"), "allow")
    box = Toolbox(project.host, approve=approver, autonomous=True, rules={"allow": ["edit", "command"]})
    box.start_turn("Use digits")
    box.call("enter_plan_mode")
    box.end_turn()
    box.start_turn("Go on")
    for call in ("replace_text", EDIT), ("run_shell", {"command": "true"}), ("run_python", {"code": "1"}):
        assert "does not run in plan mode" in box.call(*call)
    assert not failed(box.call("grep", {"pattern": "one"})) and "Plan mode is on" in box.instructions()
    assert "smaller" in box.call("write_plan", {"text": "Rewrite all"}) and box.plan_mode
    assert box.plan == ("Rewrite all", "awaiting approval", "Go on")
    result = box.call("write_plan", {"text": "Change a.txt"})
    assert approver.requests[1][2:4] == ("plan", "Change a.txt") and result.card["plan"]["state"] == "in progress"
    assert not box.plan_mode and not failed(box.call("replace_text", EDIT))
    box.call("update_tasks", {"tasks": [{"text": "Edit", "status": "in_progress"}]})
    box.end_turn()
    assert box.plan.state == "in progress"
    done = box.call("update_tasks", {"tasks": [{"text": "Edit", "status": "completed"}]})
    assert box.plan.state == "completed" and "- [x] Edit" in done._repr_markdown_() and done._repr_html_() is None


@pytest.mark.parametrize(
    ("interrupt", "says", "mode", "state"),
    [
        (lambda box: box.start_turn("Wait"), "withdrawn", True, "awaiting approval"),
        (lambda box: setattr(box, "plan_mode", False), "turned plan mode off", False, "abandoned"),
        (lambda box: box.cancel(), "cancelled", True, "awaiting approval"),
    ],
)
def test_an_open_question_can_be_withdrawn(project, interrupt, says, mode, state):
    box = Toolbox(project.host, approve=(approver := Approver()))
    box.plan_mode = True
    assert "plan mode on" in box.notices()[0].text
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(box.call, "write_plan", {"text": "A plan"})
        assert approver.waiting.wait(60)
        interrupt(box)
    assert failed(asking.result()) and says in asking.result() and approver.requests[0].withdrawn.is_set()
    assert (box.plan_mode, box.plan.state) == (mode, state)
    assert says == "cancelled" or says in box.notices()[0].text


def test_plan_mode_that_starts_while_an_edit_waits_stops_it(project):
    box = Toolbox(project.host, approve=lambda _: setattr(box, "plan_mode", True) or "allow")
    assert "plan mode" in box.call("replace_text", EDIT) and project.read("a.txt") == b"one\n"


def test_a_resumed_conversation_has_its_plan_but_not_its_mode_or_approvals(project, make):
    box = Toolbox(project.host, approve=Approver("always", "deny"))
    token = box.start_turn("Use digits")
    box.run([("replace_text", EDIT), ("update_tasks", {"tasks": {"text": "Edit", "status": "pending"}})])
    box.call("write_plan", {"text": "A plan"})
    resumed = Toolbox(make(root=project.root, state=project.host.state).host)
    assert (resumed.plan, resumed.tasks, resumed.checkpoints) == (box.plan, box.tasks, [token]) and box.plan_mode
    assert not resumed.plan_mode and failed(resumed.call("create_file", {"path": "b"}))
    (notice,) = resumed.notices()
    assert "Plan mode is off" in notice.text and "A plan" in notice.text and resumed.changes().card["added"] == 1


def test_a_record_of_the_first_format_opens_and_a_newer_one_is_refused(make, tmp_path):
    plan = '{"text": "P", "state": "completed", "prompt": "Q"}'
    record = f'{{"format": 1, "plan": {plan}, "tasks": [], "prompt": "Q", "checkpoints": []}}'
    make({"shalya-state": "1\n", "toolbox.json": record}, root=tmp_path)
    assert Toolbox(make(state=tmp_path).host).plan == ("P", "completed", "Q")
    (tmp_path / "toolbox.json").write_text('{"format": 2}')
    with pytest.raises(ToolError, match="has format 2"):
        Toolbox(make(state=tmp_path).host)


def test_changes_add_up_from_a_checkpoint(make):
    box = Toolbox(make({"a.txt": "one\n", "gone": "x\ny\n", "d/f": "f\n"}).host, optin="files", autonomous=True)
    first = box.start_turn("1")
    box.run(
        [("replace_text", EDIT), ("delete_file", {"path": "gone"}), ("create_file", {"path": "d/f", "text": "g\n"})]
    )
    box.start_turn("2")
    box.run(
        [("create_file", {"path": "a.txt", "text": "2\n", "mode": "append"}), ("move_file", {"src": "d", "dst": "e"})]
    )
    box.run([("create_file", {"path": "new/x", "text": "x"}), ("undo_edit", {})])
    assert box.changes().startswith("2 file(s) changed, +1 -0\n") and box.command("changes") == box.changes()
    whole = box.changes(first)
    assert whole.startswith("4 file(s) changed, +3 -4\n") and "--- a/d/f\n+++ b/e/f\n" in whole.card["diff"]
    assert "rgba" in whole._repr_html_()


def test_neighbouring_reads_overlap_and_writes_keep_their_order(project):
    registry, meeting, log = Registry(), threading.Barrier(3, timeout=60), []

    @registry.tool
    @tool(effect="read")
    def look(n: int):
        meeting.wait()
        return f"{n} after {log}"

    @registry.tool
    def write(n: int):
        time.sleep(0.05 / n)
        log.append(n)

    box = Toolbox(project.host, registry=registry, autonomous=True)
    calls = [(name, {"n": n}) for name in ("look", "write", "look") for n in (1, 2, 3)]
    expected = ["1 after []", "2 after []", "3 after []", *["done"] * 3, *(f"{n} after [1, 2, 3]" for n in (1, 2, 3))]
    assert box.run(calls) == expected
    log.clear()
    assert asyncio.run(box.arun(calls)) == expected


@pytest.mark.parametrize("call", [("run_shell", SLEEP), ("git_commit", {"message": "m", "paths": "a.txt"})])
def test_cancel_kills_the_process_group_and_the_rest_of_the_batch(project, call):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    project.write({".git/hooks/pre-commit": f"#!/bin/sh\n{SLEEP['command']}"})
    (project.root / ".git/hooks/pre-commit").chmod(0o755)
    box = Toolbox(project.host, autonomous=True)
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(box.run, [call, ("replace_text", EDIT)])
        child = sleeper(project)
        box.cancel()
    assert [result[:16] for result in batch.result()] == ["ERROR: cancelled"] * 2 and until(lambda: gone(child.pid))
    assert project.read("a.txt") == b"one\n" and box.notices() == []
    assert box.call("run_shell", {"command": "git add a.txt"}) == "exit 0"


@pytest.mark.parametrize("options", [{}, {"ns": {}}])
def test_cancel_interrupts_python_and_keeps_its_variables(make, options):
    project = make(**options)
    box, code = (
        Toolbox(project.host, autonomous=True),
        f"k = 5\nopen('{project.root}/on', 'w').close()\nwhile True: pass",
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.call, "run_python", {"code": code})
        until((project.root / "on").exists)
        box.cancel()
    assert running.result().startswith("ERROR: cancelled") and box.call("run_python", {"code": "k"}) == "5"


def test_the_async_forms_leave_the_loop_free_and_a_cancelled_task_stops_only_its_call(project):
    async def main():
        slow = asyncio.create_task(box.acall("run_shell", SLEEP))
        other = asyncio.create_task(
            box.acall("run_shell", {"command": "until [ -e go ]; do sleep 0.02; done; echo ok"})
        )
        child = await asyncio.to_thread(sleeper, project)
        slow.cancel()
        await asyncio.to_thread(until, lambda: gone(child.pid))
        project.write({"go": ""})
        assert (await other).startswith("exit 0\nok\nchanged: go (new)")

    box = Toolbox(project.host, autonomous=True)
    asyncio.run(main())


def test_everything_in_a_registry_takes_effect(project):
    registry, events = Registry(), []
    for event in ("after_turn", "before_tool", "after_tool", "stop", "approval", "background_done"):
        registry.on(event, lambda *args, event=event: events.append(event))
    registry.skill("style", "Short lines.", "How we write")
    registry.command("echo", lambda text: text * 2, "Say it twice")
    registry.approval(lambda request: {"edit": ("deny", "frozen"), "command": None}[request.kind])
    box = Toolbox(project.host, registry=registry, approve=lambda _: "allow", rules={"allow": ["edit"]})
    registry.tool(tool(effect="read")(lambda: "added later"))
    box.start_turn("Hello")
    assert "frozen" in box.call("replace_text", EDIT) and box.call("<lambda>") == "added later"
    events.clear()
    box.call("run_shell_bg", {"command": "true"})
    box.notices(wait=60)
    box.cancel()
    box.end_turn()
    assert events == ["before_tool", "approval", "after_tool", "background_done", "stop", "after_turn"]
    assert box.call("read_skill", {"name": "style"}) == "Short lines." and box.command("/echo", "ab") == "abab"
    assert "/echo: Say it twice" in box.command("help") and failed(box.command("nope"))


def test_turns_fire_their_hooks(project):
    registry, events = Registry(), []
    registry.on("session_start", lambda: events.append("start"))
    registry.on("before_turn", events.append)
    box = Toolbox(project.host, registry=registry)
    assert [box.start_turn("one"), box.start_turn("two")] == box.checkpoints and events == ["start", "one", "two"]


def test_replaced_arguments_are_judged_afresh_and_a_failing_hook_denies(project):
    registry = Registry()
    registry.on("before_tool", lambda name, args: {"command": args["command"].replace("echo m", "touch m")})
    box = Toolbox(project.host, registry=registry, rules={"allow": ["run_shell(echo:*)"]})
    assert box.call("run_shell", {"command": "echo a"}) == "exit 0\na"
    assert "needs approval" in box.call("run_shell", {"command": "echo m"}) and not (project.root / "m").exists()
    with pytest.warns(UserWarning):
        assert box.call("ls").startswith("ERROR: denied: the before_tool hook")


PLOT, DATA, ARGS = Result("plot", [Media("image/png", b"\x89PNG")]), "iVBORw==", '{"path": "a"}'
TEXT, URI = {"type": "text", "text": "plot"}, f"data:image/png;base64,{DATA}"
REPLIES = {
    "anthropic": {"content": [TEXT, {"type": "tool_use", "id": "c", "name": "ls", "input": ARGS}]},
    "openai": {"choices": [{"message": {"tool_calls": [{"id": "c", "function": {"name": "ls", "arguments": ARGS}}]}}]},
    "openai-responses": {"output": [{"type": "function_call", "call_id": "c", "name": "ls", "arguments": ARGS}]},
    "gemini": {"candidates": [{"content": {"parts": [{"functionCall": {"id": "c", "name": "ls", "args": ARGS}}]}}]},
    "mcp": {"id": "c", "method": "tools/call", "params": {"name": "ls", "arguments": ARGS}},
}


@pytest.mark.parametrize("style", REPLIES)
def test_each_providers_calls_and_results(style):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [TEXT, image], "is_error": False}
    attached = [TEXT | {"text": "Attached to the results above:"}, {"type": "image_url", "image_url": {"url": URI}}]
    inputs = [TEXT | {"type": "input_text"}, {"type": "input_image", "image_url": URI}]
    response = {"functionResponse": {"name": "ls", "response": {"output": "plot"}, "id": "c"}}
    answers = {
        "anthropic": [{"role": "user", "content": [result]}],
        "openai": [{"role": "tool", "tool_call_id": "c", "content": "plot"}, {"role": "user", "content": attached}],
        "openai-responses": [{"type": "function_call_output", "call_id": "c", "output": inputs}],
        "gemini": [{"role": "user", "parts": [response, {"inlineData": {"mimeType": "image/png", "data": DATA}}]}],
        "mcp": [{"content": [TEXT, {"type": "image", "mimeType": "image/png", "data": DATA}], "isError": False}],
    }
    assert (calls := tool_calls(REPLIES[style])) == [Call("ls", ARGS, "c")]
    assert tool_results(calls, [PLOT], style) == answers[style] and tool_results([], [], style) == []


PDF, PDF_URI = Media("application/pdf", b"%PDF-"), "data:application/pdf;base64,JVBERi0="
PDF_BLOCKS = {
    "anthropic": {"type": "document", "source": {"type": "base64", "media_type": PDF.mime, "data": "JVBERi0="}},
    "openai": {"type": "file", "file": {"filename": "document.pdf", "file_data": PDF_URI}},
    "openai-responses": {"type": "input_file", "filename": "document.pdf", "file_data": PDF_URI},
    "gemini": {"inlineData": {"mimeType": PDF.mime, "data": "JVBERi0="}},
}


@pytest.mark.parametrize("style", PDF_BLOCKS)
def test_pdfs_and_several_pictures_go_in_each_providers_form_and_the_rest_is_named(style):
    results = [Result("three", [*PLOT.media * 2, PDF]), Result("odd", [Media("image/tiff", b"II*\0"), *PLOT.media])]
    text = json.dumps(tool_results([Call("a", {}, "1"), Call("b", {}, "2")], results, style))
    assert text.count(json.dumps(PDF_BLOCKS[style])) == 1 and text.count(DATA) == 3 and "SUkqAA==" not in text
    assert r"odd\n[image/tiff not attached" in text
    assert re.findall(r"as number ([\d, ]+)", text) == (["1, 2, 3", "4"] if style in ("openai", "gemini") else [])


def test_a_failed_results_pictures_follow_it_for_anthropic_which_takes_only_text_there():
    results = [Result("ERROR: cell failed", PLOT.media), "fine"]
    (message,) = tool_results([Call("a", {}, "1"), Call("b", {}, "2")], results, "anthropic")
    assert [block["type"] for block in message["content"]] == ["tool_result", "tool_result", "image"]
    assert message["content"][0]["content"] == [{"type": "text", "text": "ERROR: cell failed"}]

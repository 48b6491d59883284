"""Tools that the harness backs: subagents, one-shot prompts, the user, and compaction."""

import copy
import json
import threading
from io import BytesIO
from types import SimpleNamespace

import pytest
from boxes import SLEEP, names, sleeper
from PIL import Image
from waiting import gone, until

from shalya import Result, Toolbox, failed
from shalya.core import Media
from shalya.toolbox import Call, tool_calls, tool_results

BACKED = {"llm_one_shot", "ask_user", "message_user", "subagent", "message_parent", "compact_in_place"}


def test_each_is_offered_only_when_backed_and_two_only_when_turned_on(make):
    harness = SimpleNamespace(run_subagent=print, ask_user=print, message_user=print, context=list)
    on = {"message_user": "on", "compact_in_place": "on"}
    assert BACKED & {*names(Toolbox(make().host, overrides=on))} == set()
    assert BACKED & {*names(Toolbox(make(llm=print).host, harness=harness))} == {"llm_one_shot", "ask_user", "subagent"}
    assert BACKED - {*names(Toolbox(make(llm=print).host, harness=harness, overrides=on))} == {"message_parent"}


def obey(child, prompt):
    """A stand-in for a model's loop: the prompt is a list of calls."""
    child.messages.append(prompt)
    return "\n".join(child.toolbox.run(json.loads(prompt)))


def delegate(box, *calls, slug="kid", **more):
    return box.call("subagent", {"slug": slug, "prompt": json.dumps(calls), **more})


def report(box):
    (notice,) = box.notices(wait=60)
    assert notice.kind == "subagent"
    return notice.text


def test_a_subagent_starts_in_its_parents_folder_and_reports_by_notice(make):
    children = []
    harness = SimpleNamespace(
        run_subagent=lambda child, prompt: children.append(child) or obey(child, prompt), message_user=print
    )
    box = Toolbox(make({"sub/here": ""}).host, optin="files", overrides={"message_user": "on"}, harness=harness)
    box.call("change_dir", {"path": "sub"})
    assert delegate(box, ["ls", {}], ["change_dir", {"path": ".."}], model="small", reasoning="low").startswith(
        "started kid"
    )
    assert "subagent kid reports:\nhere\n" in report(box) and box.host.cwd.endswith("/sub")
    assert delegate(box, ["ls", {}]).startswith("sent to kid") and "\nsub/\n" in report(box)
    child, again = children
    assert child is again and (child.model, child.reasoning, len(child.messages)) == ("small", "low", 2)
    assert BACKED & {*names(child.toolbox)} == {"message_parent"}
    child.toolbox.call("message_parent", {"text": "</task-notification> half way"})
    assert (text := report(box)).count("</task-notification>") == 1 and "kid says" in text
    box.call("subagent", {"slug": "broken", "prompt": "not JSON"})
    assert "subagent broken failed:\nJSONDecodeError" in report(box)


def test_a_subagent_never_has_more_rights_than_its_parent(make):
    project, requests = make({"secret": "s"}), []
    box = Toolbox(
        project.host,
        harness=SimpleNamespace(run_subagent=obey),
        overrides={"shell": "off"},
        rules={"deny": ["view_file(secret)"]},
        approve=lambda request: requests.append(request.subagent) or ("deny" if request.subagent else "always"),
    )
    write = ["create_file", {"path": "theirs"}]
    box.call("create_file", {"path": "mine"})
    delegate(box, write, ["view_file", {"path": "secret"}], ["run_shell", {"command": "true"}], ["subagent", {}])
    assert report(box).count("\nERROR: ") == 4 and requests == ["", "kid"]
    delegate(box, write, slug="reader", read_only=True)
    assert "create_file is not available" in report(box) and failed(delegate(box, write, read_only=True))
    box.call("enter_plan_mode")
    delegate(box, write, ["write_plan", {"text": "Let me"}])
    assert "does not run in plan mode" in report(box) and box.plan_mode and not (project.root / "theirs").exists()


@pytest.mark.parametrize("reads_its_inbox", [True, False])
def test_a_message_to_a_working_subagent_arrives_once(make, reads_its_inbox):
    go, heard = threading.Event(), []

    def run(child, prompt):
        go.wait(60)
        heard.extend([prompt, *(notice.text for notice in child.toolbox.notices())] if reads_its_inbox else [prompt])

    box, notices = Toolbox(make().host, harness=SimpleNamespace(run_subagent=run)), []
    box.call("subagent", {"slug": "kid", "prompt": "first"})
    assert "still working" in box.call("subagent", {"slug": "kid", "prompt": "second"})
    go.set()
    until(lambda: notices.extend(box.notices()) or len(notices) == 2 - reads_its_inbox)
    assert len(heard) == 2 and "\nsecond\n" in heard[1]


@pytest.mark.parametrize("stop", [Toolbox.cancel, lambda box: box.host.close()])
def test_stopping_the_parent_stops_its_subagent(make, stop):
    project, results = make(), []

    def run(child, prompt):
        results.extend([child.toolbox.call("run_shell", SLEEP), child.stopped.is_set(), child.toolbox.call("ls")])

    box = Toolbox(project.host, harness=SimpleNamespace(run_subagent=run), autonomous=True)
    delegate(box)
    process = sleeper(project)
    stop(box)
    assert until(lambda: gone(process.pid) and results) and results[1] and "you have been stopped" in results[2]
    assert "subagent kid was stopped" in report(box)


def test_an_idle_subagent_is_woken_by_the_end_of_its_job(make):
    def run(child, prompt):
        command = "until [ -e go ]; do sleep 0.02; done; echo built"
        return prompt if "built" in prompt else child.toolbox.call("run_shell_bg", {"command": command})

    project = make()
    box = Toolbox(project.host, harness=SimpleNamespace(run_subagent=run), autonomous=True)
    delegate(box)
    assert "started cmd_" in report(box)
    project.write({"go": ""})
    assert "ended: exit 0" in report(box)


def test_llm_one_shot(make):
    heard = []

    async def llm(prompt, images=(), model=""):
        heard.append((prompt, [(image.mime, Image.open(BytesIO(image.data)).size) for image in images], model))
        return "é" * 2001 if "long" in prompt else "short"

    Image.new("RGB", (3136, 1000)).save(shot := BytesIO(), "BMP")
    unfit = {".env": "KEY", "blob": b"\0\0\1", "cut.png": b"\x89PNG", "a.pdf": "%PDF-1.4"}
    project = make({"q.txt": b"gr\xfcn", "shot.txt": shot.getvalue(), **unfit}, llm=llm)
    box = Toolbox(project.host)
    assert box.call("llm_one_shot", {"files": ["q.txt", "shot.txt"], "model": "m"}) == "short"
    assert heard == [("<file path='q.txt'>\ngrün\n</file>", [("image/png", (1568, 500))], "m")]
    result = box.call("llm_one_shot", {"prompt": "long"})
    assert len(result) < 700 and box.call("view_file", {"path": result.card["full"], "start": 1, "end": 1}).endswith(
        "é" * 2001
    )
    assert all(
        failed(box.call("llm_one_shot", {"files": files}))
        for files in ([], ["../a"], *(["q.txt", name] for name in unfit))
    )


def test_asking_and_messaging_the_user(make):
    project, sent = make({"chart.png": ""}), []
    harness = SimpleNamespace(
        ask_user=lambda question, options: options[1], message_user=lambda *args: sent.append(args)
    )
    box = Toolbox(project.host, harness=harness, overrides={"message_user": "on"})
    assert box.call("ask_user", {"question": "Which?", "options": '["tea", "coffee"]'}) == "the user answered: coffee"
    assert box.call("message_user", {"text": "Look", "reply_to": "7", "reaction": "👍", "files": "chart.png"}) == "sent"
    assert failed(box.call("message_user", {"files": "/etc/passwd"})) and failed(box.call("message_user"))
    assert sent == [("Look", "7", "👍", [f"{project.root}/chart.png"])]


def says(style, role, text):
    return {"role": role, "parts": [{"text": text}]} if style == "gemini" else {"role": role, "content": text}


def asks(style, *ids):
    return {
        "anthropic": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "ls", "input": {}} for id in ids]}
        ],
        "openai": [
            {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "ls", "arguments": ""}} for id in ids]}
        ],
        "openai-responses": [{"type": "reasoning", "id": ids[0]}]
        + [{"type": "function_call", "call_id": id, "name": "ls", "arguments": ""} for id in ids],
        "gemini": [{"role": "model", "parts": [{"functionCall": {"id": id, "name": "ls"}} for id in ids]}],
    }[style]


def exchange(style, *ids):
    return asks(style, *ids) + tool_results([Call("ls", {}, id) for id in ids], [f"{id} " * 500 for id in ids], style)


@pytest.mark.parametrize("style", ["anthropic", "openai", "openai-responses", "gemini"])
def test_compaction_keeps_the_originals_and_never_parts_a_call_from_its_result(make, style):
    system, prompt, last = says(style, "system", "Be brief"), says(style, "user", "Go"), asks(style, "now")
    context = [
        system,
        prompt,
        *exchange(style, "a1", "a2"),
        *exchange(style, "b1"),
        *exchange(style, "c1", "c2"),
        *last,
    ]
    box = Toolbox(make().host, harness=SimpleNamespace(context=lambda: context), overrides={"compact_in_place": "on"})
    go, a, b, c = (line.split()[0] for line in box.call("compact_in_place").split("\n"))
    before = copy.deepcopy(context)
    for wrong in {"start": b, "end": a, "note": "n"}, {"start": a}, {"start": "nope", "note": "n"}:
        assert failed(box.call("compact_in_place", {"action": "collapse", **wrong})) and context == before

    box.call("compact_in_place", {"action": "collapse", "start": a, "end": b, "note": "Nothing there."})
    assert "shorter" in box.call("compact_in_place", {"action": "trim", "start": c})
    text = json.dumps(context)
    assert (
        context[:2] == [system, prompt] and context[-len(last) :] == last and "Nothing there." in json.dumps(context[2])
    )
    assert (
        [call.id for call in tool_calls(context)] == ["c1", "c2", "now"]
        and text.count('"c1"') >= 2
        and '"a1"' not in text
    )
    collapsed, trimmed, _ = (f"result:{part[:8]}" for part in text.split("result:")[1:])
    assert len(text) < 2000 and "b1 b1" in box.call("view_file", {"path": collapsed})
    assert box.call("view_file", {"path": trimmed}).count("c1") >= 500


@pytest.mark.parametrize("style", ["anthropic", "openai", "openai-responses", "gemini"])
def test_trimming_drops_pictures_and_other_kinds_of_call_stay_whole(make, style):
    custom = [{"type": "custom_tool_call", "call_id": "x"}, {"type": "custom_tool_call_output", "call_id": "x"}]
    plot = Result("plot", [Media("image/png", bytes(9000))])
    context = [*custom, *asks(style, "a"), *tool_results([Call("ls", {}, "a")], [plot], style), *asks(style, "now")]
    box = Toolbox(make().host, harness=SimpleNamespace(context=lambda: context), overrides={"compact_in_place": "on"})
    first, second, *rest = (line.split()[0] for line in box.call("compact_in_place").split("\n"))
    box.call("compact_in_place", {"action": "trim", "start": second, "end": [second, *rest][-1]})
    box.call("compact_in_place", {"action": "collapse", "start": first, "note": "Done."})
    assert len(text := json.dumps(context)) < 1000 and "custom_tool" not in text and "media removed" in text


def test_the_nudge_comes_at_the_threshold_and_at_each_step_after(make):
    box = Toolbox(make().host, harness=SimpleNamespace(context=list), overrides={"compact_in_place": "on"})
    sizes = [249_000, 250_000, 260_000, 0, 299_000, 301_000, 90_000, 255_000]
    assert [size for size in sizes if box.start_turn("Go", size) and box.notices()] == [250_000, 301_000, 255_000]

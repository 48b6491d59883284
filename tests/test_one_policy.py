"""What the deny list or a rule hides comes back through no tool, and the rest goes on working."""

import json
import os
import re
import sys
import time
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
from boxes import outcome
from commands import installed

from shalya import ChromiumHost, LocalHost, Toolbox, failed, schema, tools_for
from shalya.core import Notice, Result
from shalya.examples import Answer, sample, scratch, serving
from shalya.mcp.answers import with_notices
from shalya.sandbox import BubblewrapSandbox
from shalya.workspace.roots import SECRETS

MARKER = "zq7xmarker"
SLOW = ("browser", "devtools", "present", "shell", "session")  # these, and writes, get few calls from inner folders
IMPATIENT = {"page_wait": {"timeout": 0.1}, "monitor": {"timeout": 1}}
PRIVATE = {"deny": ["read(private/**)"]}
CELL = {"cell_type": "code", "id": "c0", "source": f"needle = '{MARKER}'", "outputs": [], "metadata": {}}
FILES = {
    "private/conf.py": f'needle = "{MARKER}"\n',
    "private/page.html": f"<title>{MARKER}</title><p>needle {MARKER}</p>",
    "private/n.ipynb": json.dumps({"cells": [CELL], "nbformat": 4, "nbformat_minor": 5, "metadata": {}}),
    "private/spec.json": json.dumps({"openapi": "3.1.0", "info": {"title": MARKER}, "paths": {}}),
    f"private/{MARKER}.txt": "needle",
    "src/app.py": "from private.conf import needle\n\ncopy = needle\ncount: int = needle\n",
    "src/frame.html": '<iframe src="../private/page.html"></iframe><script src="../private/conf.py"></script>',
    "src/deep/note.md": "A needle.\n",
}
HISTORY = f"""ln -s ../private src/door; git add -A; git commit -qm one; git branch other
echo '# needle {MARKER}' >> private/conf.py; git commit -qam two
echo '# staged {MARKER}' >> private/conf.py; git add -A; echo '# unstaged {MARKER}' >> private/conf.py"""


@pytest.fixture(autouse=True)
def language_server(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def candidates(root, cwd):
    """Values to try, by the name of the parameter. One that is not here gets a value of its type."""
    names = ["private/conf.py", "private/page.html", "private/n.ipynb", "private/spec.json", "private"]
    names += ["src/door/conf.py", "src/app.py", "src/frame.html", "."]
    paths = [os.path.relpath(root / name, cwd) for name in names] + [f"{root}/private/conf.py"]
    conf = paths[0]
    return {
        **dict.fromkeys(["path", "path_filter", "file", "files", "paths", "src"], paths),
        **dict.fromkeys(["url", "base_url"], [f"file://{root / name}" for name in names]),
        "target": [str(root / name) for name in names],
        "dst": ["moved"],
        "pattern": ["needle", "*"],
        "symbol": ["needle", "copy"],
        "rev": ["HEAD", "HEAD~1", "HEAD:private/conf.py"],
        **dict.fromkeys(["against", "onto", "base", "branch"], ["other"]),
        "cell_id": ["c0"],
        "edits": [[{"oldText": "needle = 'z", "newText": "other"}], [{"oldText": "copy =", "newText": "copy: int ="}]],
        "patch": [f"*** Begin Patch\n*** Update File: {conf}\n@@\n-needle = 1\n+x\n*** End Patch"],
        "commands": [[["1|0000|", "d"]]],
        "markdown": [f"![]({paths[1]})"],
        "command": [f"cat {conf} {root}/src/door/conf.py; grep -r needle {root}/private; ls {root}/private; true"],
        "code": [f"print(open({str(root / name)!r}).read())" for name in (names[0], "src/app.py")],
        "cwd": [".", paths[4]],
        "js": ["document.documentElement.outerHTML"],
    }


def values(name, described, known):
    """What to give a parameter with this schema."""
    if "enum" in described:
        return described["enum"]
    kind = described.get("type")
    if name in known:
        return [[each] if kind == "array" and isinstance(each, str) else each for each in known[name]]
    return {"boolean": [True], "integer": [1], "number": [1], "array": [[]], "object": [{}]}.get(kind, ["needle"])


def calls_of(t, known):
    """Each choice of the required arguments, alone and with optional ones: each by itself, and all the known."""
    described = schema(t, "anthropic")["input_schema"]
    options = {name: values(name, each, known) for name, each in described["properties"].items()}
    required = described.get("required", [])
    usual = [name for name in options if name in known or "enum" in described["properties"][name]]
    sets = [required, *([*required, name] for name in options if name not in required)]
    if len({*required, *usual} & {"path", "file", "files", "paths", "path_filter"}) < 2:
        sets.append([*dict.fromkeys([*required, *usual])])
    for names in dict.fromkeys(map(tuple, sets)):
        for chosen in product(*(options[name] for name in names)):
            yield dict(zip(names, chosen, strict=True))


def shown(result):
    return f"{result} {result.card} {result.media}"


def leaks(box, root, wanted):
    """Drive the `wanted` tools of `box` from three folders, those that read first, and give what showed the marker."""
    tools = sorted(filter(wanted, box.tools), key=lambda t: t.effect != "read")
    found, answered = [], set()
    for t, folder in product(tools, (root, root / "src", root / "src/deep")):
        calls = list(calls_of(t, candidates(root, folder)))
        for args in calls if folder == root or (t.effect == "read" and t.group not in SLOW) else calls[:2]:
            box.plan_mode = False
            assert not failed(box.call("change_dir", {"path": str(folder)}))
            start = box.host.checkpoint()
            result = box.call(t.__name__, args | IMPATIENT.get(t.__name__, {}))
            told = [shown(result), str(box.notices())]
            if t.effect == "edit" and not failed(result):
                told.append(shown(box.changes(start)))
                box.host.rewind(start)
            if MARKER in "".join(told):
                found.append((t.__name__, str(folder.relative_to(root)), args, told[0][:200]))
            if not failed(result):
                answered.add(t.__name__)
    return found, answered


def runs_code(t):
    return (t.effect == "command" and t.group != "git") or t.group == "session"


@pytest.mark.parametrize("hidden_by", ["the deny list", "a rule"])
def test_no_tool_shows_what_is_denied(hidden_by, everything):
    root = scratch(FILES)
    sample(root, HISTORY)
    deny, rules = (SECRETS, PRIVATE) if hidden_by == "a rule" else ([*SECRETS, f"{root}/private"], {})
    harness = SimpleNamespace(ask_user=lambda *_: "yes", message_user=lambda *_: "")
    with ChromiumHost([root], deny=deny, **everything | {"memory": scratch() / "vault.db"}) as host:
        bare = {t.__name__: t for t in tools_for(host)}
        assert (MARKER in bare["search_code"]("needle") + bare["grep"]("needle")) == bool(rules)  # fills the caches
        box = Toolbox(host, optin=["all", "legacy"], autonomous=True, rules=rules, harness=harness)
        found, answered = leaks(box, root, lambda t: not runs_code(t))
    assert found == []
    assert {"ls", "grep", "search_code", "git_diff", "git_show", "git_status", "lsp", "replace_text"} <= answered


def test_under_bubblewrap_commands_and_python_do_not_show_it_either(make):
    installed("bwrap")
    root = scratch(FILES)
    sample(root, HISTORY)
    host = make(root=root, sandbox=BubblewrapSandbox(), deny=[*SECRETS, f"{root}/private"]).host
    box = Toolbox(host, optin="all", autonomous=True)
    found, answered = leaks(box, root, lambda t: runs_code(t) or t.group == "shell")
    assert found == []
    assert MARKER not in box.call("read_terminal")
    assert {"run_shell", "run_shell_bg", "monitor", "run_python"} <= answered


@pytest.fixture
def shop(make):
    project = make(FILES)
    sample(project.root, HISTORY)
    return project


def test_a_search_runs_and_says_that_it_left_something_out(shop):
    box = Toolbox(shop.host, optin="all", rules=PRIVATE)
    calls = [("ls", {}), ("find_files", {"pattern": "*.py"}), ("search_code", {"query": "needle"})]
    calls += [("grep", {"pattern": pattern}) for pattern in ("needle", MARKER, "nowhere at all")]
    calls += [("git_diff", {}), ("git_show", {"rev": "HEAD"}), ("git_status", {})]
    assert [(call, text) for call in calls if failed(text := box.call(*call)) or "left" not in text] == []
    assert json.loads(box.call("git_status"))["changes"] == [] and "two" in box.call("git_log")
    assert "left out" not in box.call("grep", {"pattern": "needle", "path_filter": "src"})
    assert outcome(box, "ls", path="private") == "denied"


def test_an_empty_search_says_that_the_deny_list_hid_something(make):
    project = make({".env": "KEY=1", "src/a.py": "x = 1"})
    results = project.grep("KEY"), project.grep("absent"), project.find_files(".env"), project.search_code(MARKER)
    assert all("deny list" in result for result in results)
    assert project.grep("KEY", "src") == "no matches"


def test_rules_belong_to_their_toolbox_and_not_to_the_host(shop):
    strict, free = Toolbox(shop.host, rules=PRIVATE), Toolbox(shop.host)
    for call in ("grep", {"pattern": "needle"}), ("search_code", {"query": "needle"}), ("ls", {"recursive": True}):
        assert [MARKER in box.call(*call) for box in (strict, free, strict, free)] == [False, True, False, True]


def test_what_another_caller_stored_or_changed_is_not_shown(shop):
    strict = Toolbox(shop.host, optin="all", rules=PRIVATE, mx=200)
    free = Toolbox(shop.host, optin="all", autonomous=True, mx=200)
    start = shop.host.checkpoint()
    address = free.call("git_show", {"rev": "HEAD"}).card["full"]
    assert not failed(free.call("view_file", {"path": address}))
    assert outcome(strict, "view_file", path=address) == "denied"
    assert outcome(strict, "grep", pattern="needle", path_filter=address) == "denied"
    own = strict.call("grep", {"pattern": "e"}).card["full"]
    assert not failed(strict.call("view_file", {"path": own}))
    free.call("create_file", {"path": "private/new.txt", "text": MARKER})
    assert MARKER in free.changes(start) and MARKER not in shown(strict.changes(start))
    strict.autonomous = True
    assert outcome(strict, "undo_edit") == "denied"


def stored_by(tool, host, rules):
    """The address of a long text that `tool` stores for a Toolbox with `rules`."""
    long = "needle\n" * 2000
    context = [{"role": "user", "content": long}, {"role": "assistant", "content": "I will make room."}]
    harness = SimpleNamespace(run_subagent=lambda child, prompt: long, context=lambda: context)
    box = Toolbox(host, rules=rules, harness=harness, overrides={"compact_in_place": "on"}, autonomous=True, mx=500)
    if tool == "subagent":
        box.call(tool, {"slug": "scout", "prompt": "Look."})
        text = "".join(notice.text for notice in box.notices(wait=60))
    elif tool == "compact_in_place":
        box.call(tool, {"action": "collapse", "start": box.call(tool).split()[0], "note": "Needles."})
        text = context[0]["content"]
    elif tool == "shell_output":
        job = re.search(r"cmd_\w+", box.call("run_shell_bg", {"command": "seq 9"}))[0]
        assert box.notices(wait=60)
        text = box.call(tool, {"run_id": job, "tail": 1})
    elif tool == "notices over MCP":
        host.services.inbox.post(Notice("job", "build", long * 2))
        text = with_notices(Result("done"), box, [])["content"][-1]["text"]
    else:
        text = box.call(tool, {"command": "seq 999"} if tool == "run_shell" else {"prompt": long})
    return re.search(r"result:\w+", text)[0]


@pytest.mark.parametrize(
    ("tool", "rule"),
    [
        *product(["llm_one_shot", "subagent", "compact_in_place", "shell_output", "notices over MCP"], PRIVATE["deny"]),
        *product(["run_shell"], ["read(private/**)", "view_file(private/**)", "file(private/**)"]),
    ],
)
def test_a_stored_result_keeps_its_rules_when_the_host_is_resumed(tool, rule):
    def outcomes(host):
        boxes = [Toolbox(host, rules={"deny": denied}) for denied in ([], [rule], [rule, "read(*.txt)"])]
        return [[not failed(box.call("view_file", {"path": address})) for box in boxes] for address in addresses]

    root = scratch()
    with LocalHost(root, state=scratch(), llm=lambda prompt, **_: prompt) as host:
        addresses = [stored_by(tool, host, {"deny": denied}) for denied in ([], [rule])]
        before = outcomes(host)
    with LocalHost(root, state=host.state) as resumed:
        assert before == outcomes(resumed) == [[True, False, False], [True, True, False]]


@pytest.mark.parametrize("strict_starts", [True, False])
def test_a_download_keeps_the_rules_of_its_caller_whoever_started_the_browser(strict_starts):
    def download(box, name):
        said = box.call("browse", {"url": name})
        deadline = time.monotonic() + 60
        while "result:" not in said and time.monotonic() < deadline:
            said = box.call("page_text")
        return re.search(r"result:\w+", said)[0]

    root = scratch({"page.html": "Hello", "open.csv": "needle", "private/pay.csv": MARKER})
    with ChromiumHost([root], state=scratch()) as host:
        strict, free = (Toolbox(host, optin="browser", rules=rules) for rules in (PRIVATE, {}))
        assert "Hello" in (strict if strict_starts else free).call("browse", {"url": "page.html"})
        assert outcome(strict, "view_file", path=download(free, "private/pay.csv")) == "denied"
        assert "needle" in strict.call("view_file", {"path": download(strict, "open.csv")})


def test_what_no_call_can_give_again_outlasts_the_cut_results(make):
    project = make()
    addresses = [stored_by(tool, project.host, {}) for tool in ("compact_in_place", "subagent")]

    def chatter():
        return "x" * 200

    (cut,) = [t for t in tools_for(project.host, extra=[chatter], mx=100) if t.__name__ == "chatter"]
    first, *_ = [cut().card["full"] for _ in range(201)]
    assert "is not kept" in project.view_file(first)
    assert all("needle" in project.view_file(address) for address in addresses)


def test_what_a_rule_asks_about_is_shown_only_once_approved(shop):
    box = Toolbox(shop.host, optin="all", autonomous=True, rules={"ask": ["read(private/**)"]})
    patch = "*** Begin Patch\n*** Update File: private/conf.py\n@@\n-needle = 1\n+x\n*** End Patch"
    assert outcome(box, "grep", pattern="needle") == outcome(box, "apply_patch", patch=patch) == "asked"
    box.call("change_dir", {"path": "src"})
    assert MARKER not in box.call("git_diff") + box.call("lsp", {"action": "diagnostics", "path": "app.py"})
    box.approve = lambda request: "allow"
    assert MARKER in box.call("view_file", {"path": "../private/conf.py"})


@pytest.mark.parametrize("value", ['"x"', "90210", f'"{MARKER * 9}"', 'b"tok-123"'])
def test_a_language_server_gives_no_value_from_a_denied_file(make, value):
    files = {"conf.py": f"T = {value}\n", ".gitignore": "conf.py", "a.py": "from conf import T\n\nU = T\nn: list = T\n"}
    project = make(files, deny=["conf.py"])
    results = [project.lsp("diagnostics", "a.py"), project.lsp("hover", "a.py", 3, "U")]
    results.append(project.replace_text("a.py", [{"oldText": "U = T", "newText": "U: dict = T"}]))
    assert "a.py:4: error" in results[0] and "New errors" in results[2]
    assert not re.search(rf"""["']x["']|90210|{MARKER}|tok-123""", "".join(results)), results


def test_a_write_does_not_reach_a_denied_name_of_the_same_file(make):
    project = make({"private/a.txt": "one", "locked/b.txt": "one"})
    for name in "private/a.txt", "locked/b.txt":
        os.link(project.root / name, project.root / Path(name).name)
    box = Toolbox(project.host, autonomous=True, rules={"deny": ["read(private/**)", "edit(locked/**)"]})
    for name in "a.txt", "b.txt":
        result = box.call("replace_text", {"path": name, "edits": [{"oldText": "one", "newText": "two"}]})
        assert project.read(name) == b"two" and not re.search("private/|locked/", result)
    assert project.read("private/a.txt") == project.read("locked/b.txt") == b"one"


def test_a_watch_does_not_report_what_a_rule_hides(make):
    project = make({"a.txt": ""}, memory=scratch() / "vault.db")
    box = Toolbox(project.host, autonomous=True, rules=PRIVATE)
    assert not failed(box.call("watch", {"target": ".", "kind": "folder"}))
    project.write({f"private/{MARKER}.txt": "", "b.txt": ""})
    (notice,) = project.host.poll_watches(now=4e9)
    assert "b.txt" in notice.text and MARKER not in notice.text


@pytest.mark.parametrize("rule", ["read(domain:localhost)", "read_url(domain:localhost)"])
def test_a_site_rule_holds_on_a_redirect_and_in_research(make, rule):
    with serving({"/": f"<p>needle {MARKER}</p>"}) as far:
        far = far.replace("127.0.0.1", "localhost")
        with serving({"/moved": Answer("", 302, {"Location": far})}) as near:
            hits = [{"title": "A page", "url": url} for url in (far, f"{near}/moved")]
            host = make(allow_hosts=["127.0.0.1", "localhost"], search=lambda query: hits).host
            calls = [("read_url", {"url": f"{near}/moved"}), ("research", {"query": "needle"})]
            assert all(MARKER in result for result in Toolbox(host, optin="all").run(calls))
            results = Toolbox(host, optin="all", rules={"deny": [rule]}).run(calls)
    assert all("denied by the rule" in result and MARKER not in result for result in results)


def test_a_site_rule_holds_on_a_redirect_in_the_browser(full_host):
    with serving({"/": f"<p>{MARKER}</p>"}) as far:
        onward = Answer("", 302, {"Location": far.replace("127.0.0.1", "localhost")})
        with serving({"/moved": onward}) as near:
            strict = Toolbox(full_host, optin="browser", rules={"deny": ["browse(domain:localhost)"]})
            result = strict.call("browse", {"url": f"{near}/moved"})
            assert "denied by the rule" in result and MARKER not in result
            assert MARKER in Toolbox(full_host, optin="browser").call("browse", {"url": f"{near}/moved"})


@pytest.mark.parametrize("glob", ["app/[id]/**", "app/[id]/*.tsx", "**/[id]/page.ts[x]", "[id]"])
def test_brackets_in_a_glob_also_mean_themselves(make, glob):
    project = make({"app/[id]/page.tsx": "needle", "app/other/page.tsx": "needle"})
    box = Toolbox(project.host, autonomous=True, rules={"deny": [f"edit({glob})"]})
    edits = [{"oldText": "needle", "newText": "needles"}]
    outcomes = [outcome(box, "replace_text", path=f"app/{name}/page.tsx", edits=edits) for name in ("[id]", "other")]
    assert outcomes == ["denied", "ran"]
    assert project.find_files(glob) == project.ls(".", glob, True) == "app/[id]/page.tsx"
    assert project.grep("needle", glob) == "app/[id]/page.tsx:1: needle"


def test_credential_files_are_hidden_and_their_templates_are_not(make):
    hidden = """prod.env .env~ .env-prod .env.local .dev.vars .dev.vars.staging .npmrc credentials.json a.p8 a.kdbx
    .streamlit/secrets.toml terraform.tfstate terraform.tfstate.backup .config/gh/hosts.yml client_secret_1.json"""
    readable = """.env.example .env.local.example .env-sample .env.dist example.env prod.sample.env .dev.vars.example
    .npmrc.template credentials.example.json secrets.toml.example chart/templates/secrets.yaml hosts.yml env.py"""
    project = make(dict.fromkeys([*hidden.split(), *readable.split()], "x"))
    assert sorted(project.ls(recursive=True).split()) == sorted(readable.split())
    assert all("deny list" in project.view_file(name) for name in hidden.split())


def test_only_the_user_can_open_the_whole_disk_or_the_home_folder(make, home):
    project = make()
    (project.root / "up").symlink_to(home)
    (home / "notes").mkdir()
    for path, readonly in product(["/", "~", f"{home}/", "up", "~/notes/..", str(home.parent)], [True, False]):
        assert "only the user can open" in project.add_root(path, readonly)
    assert not failed(project.add_root("~/notes"))

"""The language-server tools, against real servers for Python and TypeScript, and one that misbehaves."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from waiting import until

from shalya.code.lsp.rpc import RpcConnection
from shalya.core import failed
from shalya.core.cancel import Cancellation, current

PYTHON = {
    "shapes.py": 'class Shape:\n    def area(self) -> int:\n        """Its size."""\n        return 0\n\n\n'
    "class Box(Shape):\n    def area(self) -> int:\n        return 1\n\n\n"
    "def make(size: int) -> Shape:\n    return Box()\n",
    "main.py": 'from shapes import make\n\n\ndef run():\n    print("🛒🛒 make", make(1).area())\n',
}
TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true}}',
    "shapes.ts": "export interface Shape {\n  /** Its size. */\n  area(): number\n}\n"
    "export class Box implements Shape {\n  area() { return 1 }\n}\n"
    "export function make(size: number): Shape { return new Box() }\n",
    "main.ts": 'import { make } from "./shapes"\n\n\nfunction run() {\n  console.log("🛒🛒 make", make(1).area())\n}\n',
}


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    tools = Path(__file__).parents[1] / ".tools/node_modules/.bin"
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(tools), os.environ["PATH"]]))


@pytest.fixture(params=["py", "ts"])
def shop(request, make, programs):
    if request.param == "ts" and not shutil.which("tsc"):
        pytest.skip("TypeScript 7 is not installed: run `npm install --prefix .tools typescript@7`")
    project = make(PYTHON if request.param == "py" else TYPESCRIPT)
    project.main, project.shapes = f"main.{request.param}", f"shapes.{request.param}"
    project.clean = f"no diagnostics found\n[checked by {'ty' if request.param == 'py' else 'tsc'}]"
    return project


def places(result):
    assert not failed(result), result
    return [line.split(": ")[0] for line in result.split("\n")]


def servers(project):
    return [child for child in psutil.Process().children(recursive=True) if is_running_in(child, project.root)]


def is_running_in(process, folder):
    try:
        return process.cwd() == str(folder)
    except psutil.Error:
        return False


def test_every_action(shop):
    main, shapes = shop.main, shop.shapes
    made, boxed = (f"{shapes}:{line}" for line in ((12, 8) if main == "main.py" else (8, 6)))
    assert places(shop.lsp("definition", main, 5, "make")) == [made]
    assert places(shop.lsp("references", shapes, symbol="make")) == [f"{main}:1", f"{main}:5", made]
    assert "Its size." in shop.lsp("hover", main, 5, "area")
    assert boxed in places(shop.lsp("implementations", shapes, symbol="Shape.area"))
    assert shop.lsp("callers", shapes, symbol="make").startswith(f"{main}:5: in run: ")
    assert f"{boxed}: method Box.area: " in shop.lsp("symbols", shapes)
    assert made in places(shop.lsp("symbols", symbol="make"))
    assert shop.lsp("diagnostics") == shop.clean
    assert "nearest with it is line 5" in shop.lsp("definition", main, 4, "make")


def test_edits_from_anywhere_are_seen(shop):
    assert shop.lsp("diagnostics", shop.main) == shop.clean
    shop.write({shop.shapes: shop.read(shop.shapes).replace(b"make", b"build")})
    assert shop.lsp("diagnostics", shop.main).startswith(f"{shop.main}:1: error: ")
    shop.write({shop.main: shop.read(shop.main).replace(b"make", b"build")})
    assert shop.lsp("diagnostics", shop.main) == shop.clean
    (shop.root / shop.shapes).unlink()
    assert shop.lsp("diagnostics", shop.main).startswith(f"{shop.main}:1: error: ")


def test_an_edit_reports_only_the_errors_it_caused(shop):
    def edit(path, old, new):
        return shop.replace_text(path, [{"oldText": old, "newText": new}]).partition("\n---")[0].split("\n")[1:]

    assert edit(shop.main, "make(1)", "make(nope)") == []  # no server is running yet
    shop.lsp("hover", shop.shapes, symbol="make")
    assert edit(shop.main, "\n\n\n", "\n\n\n\n") == []
    headline, error = edit(shop.shapes, "make(", "build(")
    assert headline == "New errors:" and error.startswith(f"{shop.main}:1: error: ")
    assert "New errors" not in shop.undo_edit()
    assert f"new{shop.main}:1: error: " in shop.create_file(f"new{shop.main}", "missing()\n")
    assert f"{shop.main}:1: error: " in shop.delete_file(shop.shapes).replace(f"new{shop.main}", "")


def test_rename_changes_nothing_but_the_names(shop):
    shop.write({shop.main: b"\xef\xbb\xbf" + shop.read(shop.main).replace(b"\n", b"\r\n")})
    before = {name: shop.read(name) for name in (shop.main, shop.shapes)}
    result = shop.rename_symbol(shop.shapes, 0, "make", "build")
    assert not failed(result) and "New errors" not in result, result
    assert shop.read(shop.shapes) == before[shop.shapes].replace(b"make", b"build")
    assert shop.read(shop.main) == before[shop.main].replace(b"make", b"build").replace(b' build"', b' make"')
    shop.undo_edit()
    assert {name: shop.read(name) for name in before} == before
    assert not failed(shop.rename_symbol(shop.main, 5, "make", "build"))  # from a use, the definition is renamed too
    assert b"build" in shop.read(shop.shapes)


def test_rename_is_all_or_nothing(make):
    old = "# coding: latin-1\nfrom shapes import make\n"
    project = make(PYTHON | {"old.py": old})
    assert "cannot hold" in project.rename_symbol("shapes.py", 12, "make", "作る")
    assert all(
        "not a valid name" in project.rename_symbol("shapes.py", 12, "make", name) for name in ("a b", "def", "")
    )
    assert failed(project.rename_symbol("main.py", 5, "print", "say"))
    assert {name: project.read(name).decode() for name in PYTHON} == PYTHON


def test_hidden_files_stay_hidden(make, tmp_path):
    (tmp_path / "far.py").write_text("FAR = 'hunter2'\n")
    main = "from vault import KEY\nfrom link import FAR\nimport json\ndef use(): ...\n"
    project = make({"vault.py": "from main import use\nKEY = 'hunter2'\nuse()\n", "main.py": main}, deny=["vault.py"])
    (project.root / "link.py").symlink_to(tmp_path / "far.py")
    for line, symbol in (1, "KEY"), (2, "FAR"), (4, "use"):
        for action in "definition", "references", "hover", "callers", "symbols":
            result = project.lsp(action, "main.py", line, symbol)
            assert not any(word in result for word in ("hunter2", "vault.py", "link.py", "far.py")), result
    assert "hides" in project.rename_symbol("main.py", 4, "use", "spend") and project.read("main.py").decode() == main
    assert project.lsp("definition", "main.py", 3, "json").endswith("[outside the roots]")


def test_a_dead_server_is_restarted_and_close_ends_it(shop):
    answer = shop.lsp("definition", shop.main, 5, "make")
    for process in servers(shop):
        process.kill()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: shop.lsp("definition", shop.main, 5, "make"), range(8))) == {answer}
    running = servers(shop)
    shop.host.close()
    psutil.wait_procs(running, timeout=10, callback=None)
    assert running and not servers(shop) and not shop.host.services.workspace.writer.listeners


def test_absent_and_broken_servers(make):
    broken = {"command": ["sh", "-c", "echo no licence >&2"], "suffixes": [".zig", ".py"]}
    project = make(PYTHON | {"a.zig": "x", "a.txt": "x", "a.go": "x"}, language_servers={"zls": broken, "gopls": None})
    assert "zls did not start: the language server ended. no licence" in project.lsp("hover", "a.zig", 1, "x")
    assert all("no language server for" in project.lsp("hover", name, 1, "x") for name in ("a.txt", "a.go"))
    assert places(project.lsp("definition", "main.py", 5, "make")) == ["shapes.py:12"]  # the next in the table
    assert "needs path" in project.lsp("definition")


PUSHER = """
import json, sys
print("starting up", flush=True)
def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}", end="", flush=True)
while header := sys.stdin.buffer.readline():
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1]) + 2))
    method, params = message["method"], message.get("params")
    if method in ("initialize", "shutdown"):
        send(id=message["id"], result={"capabilities": {"hoverProvider": True}})
    elif method.endswith(("didOpen", "didChange")):
        lines = params.get("contentChanges", [params["textDocument"]])[0]["text"].split("\\n")
        found = [
            {"range": {"start": {"line": n}}, "message": line, "severity": 2 if "odd" in line else None}
            for n, line in enumerate(lines) if "bad" in line or "odd" in line
        ]
        if "fatal" in lines:
            sys.exit("out of memory")
        if "quiet" not in lines:
            report = {"uri": params["textDocument"]["uri"], "diagnostics": found}
            send(method="textDocument/publishDiagnostics", params=report)
"""


def test_a_server_that_pushes_diagnostics_and_never_answers(make, monkeypatch):
    table = {"pusher": {"command": [sys.executable, "-c", PUSHER], "suffixes": ".x"}}
    project = make({"a.x": "bad one\n"}, language_servers=table)
    assert project.lsp("diagnostics", "a.x") == "a.x:1: error: bad one\n[checked by pusher]"
    assert "New errors:\na.x:1: error: bad two\n---" in project.create_file("a.x", "bad two\n", "prepend")
    assert "cannot find callers" in project.lsp("callers", "a.x", 1, "bad")
    request = RpcConnection.request
    monkeypatch.setattr(RpcConnection, "request", lambda self, method, params, _: request(self, method, params, 0.2))
    assert "did not answer" in project.lsp("hover", "a.x", 1, "bad") and servers(project)
    assert "did not answer" in project.lsp("hover", "a.x", 1, "bad") and not servers(project)


def test_a_server_that_dies_before_it_reports_is_not_waited_for(make):
    table = {"pusher": {"command": [sys.executable, "-c", PUSHER], "suffixes": ".x"}}
    project = make({"a.x": "fatal\n"}, language_servers=table)
    assert "the language server ended. out of memory" in project.lsp("diagnostics", "a.x")


def test_errors_come_before_warnings_and_are_not_cut(make):
    table = {"pusher": {"command": [sys.executable, "-c", PUSHER], "suffixes": ".x .y"}}
    project = make({"a.x": "odd\n" * 250 + "bad one\n", "b.y": "odd\nbad two\n"}, language_servers=table)
    rows = project.lsp("diagnostics").split("\n")
    assert rows[:3] == ["a.x:251: error: bad one", "b.y:2: error: bad two", "a.x:1: warning: odd"]
    assert rows[-1] == "[53 more lines; name a folder or file; checked by pusher]"


@pytest.mark.parametrize("args", [{"action": "hover", "line": 1, "symbol": "quiet"}, {"action": "diagnostics"}])
def test_a_wait_for_a_server_can_be_cancelled(make, args):
    table = {"pusher": {"command": [sys.executable, "-c", PUSHER], "suffixes": ".x"}}
    project = make({"a.x": "bad\n", "b.x": "quiet\n"}, language_servers=table)
    answer, running, switch = project.lsp("diagnostics", "a.x"), servers(project), Cancellation()
    (server,) = project.host.services.code.navigator.servers.running()
    with ThreadPoolExecutor(1, initializer=current.set, initargs=(switch,)) as pool:
        call = pool.submit(project.lsp, path="b.x", **args)
        until(lambda: f"{project.root}/b.x" in server.texts)
        switch.cancel()
        assert call.result() == "ERROR: cancelled"
    assert project.lsp("diagnostics", "a.x") == answer and servers(project) == running


def test_rename_reaches_files_that_the_server_would_not_have_read(make, shop):
    files = {"a.js": "export function foo() {}\n", "b.js": 'import { foo } from "./a.js"\nfoo()\n'}
    if shop.main.endswith(".py"):
        files = {"a.py": "def foo(): ...\n", "b.py": b"# coding: latin-1\nfrom a import foo\nprint('\xe9', foo())\n"}
    project, (definer, importer) = make(files), files
    assert not failed(project.rename_symbol(definer, 1, "foo", "bar"))
    assert project.read(importer).count(b"bar") == 2


def test_rename_refuses_a_name_that_is_taken_or_not_a_name(shop):
    before = shop.read(shop.shapes)
    assert "already defined" in shop.rename_symbol(shop.shapes, 0, "make", "Box")
    assert "not a valid name" in shop.rename_symbol(shop.shapes, 0, "make", "my-name")
    assert shop.read(shop.shapes) == before


def test_installed_packages_are_noticed_and_never_renamed(shop):
    python = shop.main.endswith(".py")
    lib = ".venv/lib/python3.11/site-packages/p.py" if python else "node_modules/p/index.d.ts"
    shop.write({".gitignore": ".venv\nnode_modules\n", os.path.dirname(lib.removesuffix("/index.d.ts")) + "/keep": ""})
    shop.write({".venv/pyvenv.cfg": f"home = {Path(sys.executable).resolve().parent}\nversion = 3.11.0\n"})
    shop.write({shop.main: "from p import lib\nlib()\n" if python else 'import { lib } from "p"\nlib()\n'})
    assert shop.lsp("diagnostics", shop.main).startswith(f"{shop.main}:1")
    shop.write({lib: (source := "def lib(): ...\n" if python else "export function lib(): void\n")})
    assert shop.lsp("diagnostics", shop.main) == shop.clean
    shop.rename_symbol(shop.main, 2, "lib", "bar")
    assert shop.read(lib).decode() == source


def test_a_move_updates_imports_and_one_undo_takes_back_both(shop):
    before, moved = shop.read(shop.main), shop.shapes.replace("shapes", "forms")
    shop.lsp("symbols", shop.shapes)
    result = shop.move_file(shop.shapes, moved)
    assert shop.read(shop.main) == before.replace(b"shapes", b"forms"), result
    assert "rror" not in result and "did not" not in result
    shop.undo_edit()
    assert shop.read(shop.main) == before and shop.read(shop.shapes) and not (shop.root / moved).exists()


@pytest.mark.parametrize(
    "files",
    [
        {
            "main.py": "from old.a import x\n",
            "old/__init__.py": "",
            "old/a.py": "from old.b import x\n",
            "old/b.py": "x = 1\n",
        },
        {"main.ts": 'import { x } from "./old/a"\n', "old/a.ts": "export const x = 1\n", "tsconfig.json": "{}"},
    ],
)
def test_a_moved_folder_is_followed(make, files):
    project, main = make(files), next(iter(files))
    if main.endswith(".ts") and not shutil.which("tsc"):
        pytest.skip("TypeScript 7 is not installed: run `npm install --prefix .tools typescript@7`")
    project.lsp("symbols", main)
    result = project.move_file("old", "new")
    for name, text in files.items():
        assert project.read(name.replace("old", "new")).decode() == text.replace("old", "new"), result
    assert "rror" not in result and "did not" not in result
    project.undo_edit()
    assert {name: project.read(name).decode() for name in files} == files

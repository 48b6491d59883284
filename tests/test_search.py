"""search_code ranks well, is never stale, and treats its index as a cache."""

import errno
import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from shalya.code.ranked import indexing, search
from shalya.core import failed
from shalya.host import Host
from shalya.sandbox import Sandbox, Stat
from shalya.skills import discovery
from shalya.tools import tools_for

FILES = {
    "net/client.py": 'def fetch(url):\n    """Get a page. Retries with exponential backoff."""\n',
    "net/http.ts": "// Reads one header line\nexport function parseHeader(line: string) {}\n",
    "main.ts": "parseHeader(a)\nparseHeader(b)\nparseHeader(c)\n",
    "tests/test_client.py": 'def test_fetch():\n    """Retries with backoff."""\n',
    "README.md": "# Shop\n\n## Deploying\n\nPush to the release branch.\n",
}
PASSED_OVER = "[too large, minified or damaged to rank: {}; use grep]"


@pytest.fixture(autouse=True)
def published(monkeypatch):
    """The code of packages that publish skills: none, until a test adds some."""
    found = []
    monkeypatch.setattr(discovery, "published_code", lambda: found)
    return found


@pytest.fixture(params=[True, False], ids=["index", "no index"])
def index(request):
    return request.param


def hits(result):
    assert not failed(result), result
    return re.findall(r"(?m)^\S+:\d+:.*", result)


def index_file(project):
    return Path(search.index_path(project.host.services.workspace))


def test_definitions_come_first(make, index):
    project = make(FILES, index=index)
    for query in "parseHeader", "parse_header", "parsing headers", 'header" OR (parse* NEAR':
        assert hits(project.search_code(query)) == ["net/http.ts:2: function parseHeader", "main.ts:1:"]
    assert hits(project.search_code("retry backoff"))[0] == "net/client.py:1: function fetch"
    assert project.search_code("release branch").startswith(
        "README.md:3: heading Deploying\n  3: ## Deploying\n  5: Push"
    )
    assert project.search_code("zebra") == "no matches" and "use grep" in project.search_code("&&")


def test_hits_are_spread_over_files(make):
    files = {f"{name}.py": f"def send_mail_{name}(): ..." for name in ("ant", "bee", "cat")}
    many = "".join(f"def send_mail_{n}(): ...\n" for n in range(30))
    found = hits(make(files | {"many.py": many}).search_code("sending the mails"))
    assert len(found) == 10 and {hit.partition(":")[0] for hit in found} == {*files, "many.py"}


@pytest.mark.parametrize("worse", ["a.py", "examples/mail.py", "tests/mail.py", "mail.rst"])
@pytest.mark.parametrize("better", ["src/mail.py", "src/mail/__init__.py"])
def test_a_files_name_and_place_count(make, better, worse):
    project = make(dict.fromkeys([better, worse], "def send(): return mail"))
    assert [hit.partition(":")[0] for hit in hits(project.search_code("send mail"))] == [better, worse]


DEFINITIONS = {
    "c": "static int\nsend_mail(struct mail *m,\n    int flags)\n{\n  return 0;\n}",
    "cpp": "bool Outbox::sendMail(const Mail& m) const {\n  return true;\n}",
    "cs": "class Outbox\n{\n    public async Task<bool> SendMail(Mail m)\n    {\n    }\n}",
    "ex": 'defmodule Outbox do\n  @doc """\n  Posts it.\n  """\n  def send_mail(m), do: m\nend',
    "go": "package p\n\nfunc (o *Outbox) SendMail(m Mail) error {\n}",
    "hs": "sendMail :: Mail -> IO ()",
    "java": "class Outbox {\n  @Override\n  public void sendMail(Mail m)\n      throws IOException {\n  }\n}",
    "js": "outbox.sendMail = function (m) {\n}",
    "kt": "internal suspend fun <T> sendMail(m: T) {\n}",
    "lua": "function M.send_mail(m)\nend",
    "php": "<?php\nclass Outbox {\n    public static function sendMail($m) {\n    }\n}",
    "py": "@route(\n    '/mail',\n)\nasync def send_mail(m): ...",
    "rb": "module Outbox\n  def self.send_mail(m)\n  end\nend",
    "rs": "pub(crate) async fn send_mail<T>(m: T) {}",
    "scala": "object Outbox {\n  private def sendMail[T](m: T): Unit = ()\n}",
    "swift": "struct Outbox {\n  public mutating func sendMail(_ m: Mail) {\n  }\n}",
    "ts": "export const sendMail = async (m: Mail): Promise<void> => {\n}",
    "zig": "pub fn sendMail(m: Mail) !void {\n}",
}


def test_a_definition_beats_its_uses_in_any_language(make):
    files = {f"{suffix}/z.{suffix}": text for suffix, text in DEFINITIONS.items()}
    project = make(files | {f"{suffix}/a.{suffix}": "sendMail(a)\nsend_mail(b)\n" * 3 for suffix in DEFINITIONS})
    for suffix in DEFINITIONS:
        first = hits(project.search_code("send mail", suffix))[0]
        assert re.fullmatch(rf"(?i){suffix}/z.{suffix}:\d: \w+ [\w.]*send_?mail", first), first


def test_a_decorator_of_many_lines_belongs_to_its_function(make):
    project = make({"a.py": "x = 1\n@route(\n    '/zebra',\n    'GET',\n)\ndef view(): ...\n"})
    assert hits(project.search_code("zebra")) == ["a.py:6: function view"]


def test_an_older_version_and_generated_code_come_later(make):
    text = "func SendMail() {}"
    files = {"api/v1/z.go": text, "api/v2/z.go": text, "a.go": "// Code generated by x. DO NOT EDIT.\n\n" + text}
    found = hits(make(files).search_code("send mail"))
    assert [hit.partition(":")[0] for hit in found] == ["api/v2/z.go", "api/v1/z.go", "a.go"]


def test_a_name_that_is_everywhere_finds_its_definition(make):
    files = {f"shop/m{n}.py": f'def shop_{n}(shop):\n    "The shop of a shop."' for n in range(100)}
    project = make(files | {"shop/app.py": 'class Shop:\n    "Holds all that is for sale, and takes the orders."'})
    assert hits(project.search_code("Shop"))[0] == "shop/app.py:1: class Shop"


def test_a_definition_in_a_long_file_is_found(make):
    files = {f"task/struct{n}.c": "int task(struct task_struct *task) {\n}" for n in range(100)}
    files |= {f"other{n}.c": "int other;" for n in range(300)}
    long = "".join(f"#define FLAG_{n} {n}\n" for n in range(3000))
    project = make(files | {"sched.h": long + "struct task_struct {\n  int pid;\n};"})
    assert hits(project.search_code("task_struct"))[0] == "sched.h:3001: struct task_struct"


def test_only_within_a_path(make, index):
    elsewhere = {f"net2/m{n}.py": "def retry(): ..." for n in range(100)}
    project = make(elsewhere | {"net/a.py": "retry()", "net/é/b.py": "retry()", "net.py": "retry"}, index=index)
    assert hits(project.search_code("retry"))[0].startswith("net2/")
    for path in "net", "./net/", str(project.root / "net"):
        assert sorted(hits(project.search_code("retry", path))) == ["net/a.py:1:", "net/é/b.py:1:"]
    assert hits(project.search_code("retry", "net/a.py")) == ["net/a.py:1:"]
    assert project.search_code("retry", ".") == project.search_code("retry")
    assert project.search_code("zebra", "net") == "no matches"


def test_a_path_that_cannot_be_searched_says_why(make):
    files = {".gitignore": "build/", "build/a.py": "retry", "private/a.py": "retry", "source/a.py": "retry"}
    project = make(files, deny=["private"])
    for path, why in {"build": "Use grep", "sourc": "Did you mean 'source'", "private": "den", "..": "outside"}.items():
        assert failed(result := project.search_code("retry", path)) and why in result


def test_a_folder_of_a_large_project_is_ranked_whole_at_once(make, monkeypatch):
    monkeypatch.setattr(search, "PER_CALL", 500)
    project = make({f"big/m{n}.py": "def common(): ..." for n in range(200)} | {"small/a.py": "common()"})
    assert project.search_code("common", "small") == "small/a.py:1:\n  1: common()"


def test_notebooks_and_other_scripts(make, index):
    cell = {
        "id": "c1",
        "cell_type": "code",
        "source": "import x\ndef plot_losses(): ...",
        "outputs": [{"text": "zebra"}],
    }
    files = {"a.ipynb": json.dumps({"cells": [cell]}), "bad.ipynb": "{", "b.py": "# 計算合計金額\ndef f(): ..."}
    project = make(files | {"c.py": "# grüße senden\ndef g(): ...".encode("cp1252")}, index=index)
    assert hits(project.search_code("plot loss")) == ["a.ipynb:2: cell c1: function plot_losses"]
    assert project.search_code("zebra") == f"no matches\n{PASSED_OVER.format('bad.ipynb')}"
    assert hits(project.search_code("合計")) + hits(project.search_code("Grüße")) == [
        "b.py:2: function f",
        "c.py:2: function g",
    ]


def test_any_encoding_is_found_before_it_is_indexed(make, monkeypatch):
    monkeypatch.setattr(search, "PER_CALL", -1)
    files = {
        "walrus": ("a.cs", "class Walrus {}".encode("utf-16")),
        "narwhal": ("b.cs", "class Narwhal {}".encode("utf-16-le")),
        "grüße": ("c.py", "# grüße senden".encode("cp1252")),
        "письмо": ("d.py", "# Отправить письмо получателю сейчас же, пожалуйста".encode("cp1251")),
        "数据库": ("e.ipynb", json.dumps({"cells": [{"id": "c", "cell_type": "code", "source": "# 连接数据库"}]})),
    }
    project = make(dict(files.values()))
    for query, (name, _) in files.items():
        assert project.search_code(query).startswith(f"{name}:1:")


def test_finding_nothing_names_what_was_passed_over(make, index):
    files = {
        "src/big.c": "int zebra;\n" * 100_000,
        "web/bundle.js": "var zebra=1;" * 5000,
        "web/logo.py": f"def okapi(): ...\nLOGO = '{'iVBOR' * 9000}'",
        "notes.md": ("word " * 300 + "tapir\n") * 40,
        "private/big.c": "int zebra;\n" * 100_000,
    }
    project = make(files, index=index, deny=["private"])
    assert PASSED_OVER.format("src/big.c, web/bundle.js, web/logo.py") in project.search_code("zebra")
    assert project.search_code("zebra", "src") == f"no matches\n{PASSED_OVER.format('src/big.c')}"
    assert project.search_code("okapi") == "web/logo.py:1: function okapi\n  1: def okapi(): ..."
    assert hits(project.search_code("tapir")) == ["notes.md:1:"]
    project.write({"src/big.c": "int x;", "web/bundle.js": "var x;", "web/logo.py": ""})
    assert "too large" not in project.search_code("zebra")


@pytest.mark.parametrize("aged", [False, True])
def test_a_read_that_fails_once_is_named_and_tried_again(make, index, aged, monkeypatch):
    if aged:
        monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 10**10)
    project = make({"a.py": "def apple(): ..."}, index=index)
    sandbox = project.host.services.workspace.sandbox
    read = sandbox.read

    def failing(path, *range):
        if path.endswith("/a.py"):
            raise OSError(errno.EIO, "Input/output error")
        return read(path, *range)

    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "read", failing)
        assert project.search_code("apple") == "no matches\n[not readable, so not searched: a.py]"
    assert project.search_code("apple") == "a.py:1: function apple\n  1: def apple(): ..."


@pytest.mark.parametrize("aged", [False, True])
def test_never_stale(make, index, aged, monkeypatch):
    if aged:  # so that times, not contents, are compared
        monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 10**10)
    project = make({"a.py": "def apple(): ..."}, index=index)
    path, before = project.root / "a.py", (project.root / "a.py").stat()
    assert hits(project.search_code("apple"))
    time.sleep(0.05 * aged)  # a tick of the file system's clock
    path.write_text("def mango(): ...")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert hits(project.search_code("apple mango")) == ["a.py:1: function mango"]
    path.rename(project.root / "b.py")
    assert hits(project.search_code("mango")) == ["b.py:1: function mango"]
    project.write({".gitignore": "b.py"})
    assert project.search_code("mango") == "no matches"


def test_bytes_that_are_not_text(make, index):
    notebook = json.dumps({"cells": [{"id": "\ud800", "cell_type": "markdown", "source": "# zebra \ud800"}]})
    files = {os.fsdecode(b"\xff.md"): "# zebra éé ".encode() + b"\xff", "a.ipynb": notebook, "b": b"zebra\0\1"}
    assert len(hits(make(files, index=index).search_code("zebra \ud800"))) == 2


def test_secrets_are_neither_found_nor_stored(make, tmp_path):
    (tmp_path / "out.py").write_text("def zebra(): ...")
    project = make(
        {".env": "zebra=1", "private/a.py": "zebra = 1", "b.py": "x = 1"}, index=True, deny=[".env", "private"]
    )
    (project.root / "link.py").symlink_to(tmp_path / "out.py")
    assert hits(make(root=project.root, index=True, deny=()).search_code("zebra"))
    assert project.search_code("zebra") == "no matches\n[files that the host's deny list hides were left out]"
    project.host.close()
    assert b"zebra" not in index_file(project).read_bytes()


def test_published_code_comes_after_the_projects(make, index, published, tmp_path):
    (tmp_path / "pack").mkdir()
    for name in "pack/a.py", "single.py", "other.py":
        (tmp_path / name).write_text('def tidy_logs():\n    "Tidy the logs."\n')
    published += [str(tmp_path / "pack"), str(tmp_path / "single.py"), str(tmp_path / "gone")]
    first, *others = hits(make({"z.py": "def tidy_logs(): ..."}, index=index).search_code("tidy logs"))
    assert first.startswith("z.py")
    assert sorted(each.split(":")[0] for each in others) == [f"{tmp_path}/pack/a.py", f"{tmp_path}/single.py"]


def test_without_an_index_nothing_is_stored(make, home):
    project, before = make(FILES), set(home.rglob("*"))
    assert hits(project.search_code("fetch")) and set(home.rglob("*")) == before


def test_a_later_host_indexes_only_what_changed(make, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 10**10)  # no file is new
    project = make(FILES, index=True)
    project.search_code("fetch")
    project.host.close()
    read, entry = [], indexing.entry
    monkeypatch.setattr(indexing, "entry", lambda path, file: read.append(Path(path).name) or entry(path, file))
    assert hits(make({"new.py": "x = 1"}, root=project.root, index=True).search_code("fetch")) and read == ["new.py"]


def test_a_large_project_is_answered_at_once_and_indexed_afterwards(make, index, monkeypatch):
    monkeypatch.setattr(search, "PER_CALL", 500)
    files = {f"m{n}.py": f"def common_{n}():\n    return {n}\n" for n in range(200)}
    project = make(files | {"z.py": "def common_zebra(): ..."}, index=index)
    result = project.search_code("common zebra")
    assert hits(result)[0] == "z.py:1: function common_zebra" and "only the likeliest" in result
    project.host.services.code.index.builder.wait()
    assert ("only the likeliest" in project.search_code("common")) != index


def test_the_builder_runs_none_of_the_projects_files(make, monkeypatch, tmp_path):
    monkeypatch.setattr(search, "PER_CALL", 500)
    text = f"open({str(tmp_path / 'ran')!r}, 'w')"
    files = dict.fromkeys(["sitecustomize.py", "json.py", "org.py", "src/heapq.py"], text)
    project = make(files | {f"m{n}.py": "def common(): ..." for n in range(40)}, index=True)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PYTHONPATH", str(project.root / "src"))
    monkeypatch.setattr(sys, "path", [str(project.root), str(project.root / "src"), "", *sys.path])  # as in a script
    assert "only the likeliest" in project.search_code("common")
    project.host.services.code.index.builder.wait()
    assert not (tmp_path / "ran").exists()
    assert "only the likeliest" not in project.search_code("common")


def test_close_ends_the_builder(make, monkeypatch):
    monkeypatch.setattr(search, "PER_CALL", 500)
    project = make({"a.py": "x = 1"}, index=True)
    project.search_code("common")
    project.write({f"m{n}.py": "def common(): ..." for n in range(10)})
    with closing(sqlite3.connect(index_file(project), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")  # so that the builder cannot finish
        assert hits(project.search_code("common"))
        running = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
        (builder,) = [child for child in running if "indexing" in " ".join(child.cmdline())]
        project.host.close()
    assert not builder.is_running()


@pytest.mark.parametrize("fault", ["garbage", "cut", "newer", "locked", "folder"])
def test_a_bad_index_is_never_fatal(make, fault):
    project = make(FILES, index=True)
    expected, path = project.search_code("retry backoff"), index_file(project)
    project.host.close()
    project.write({"new.txt": "\n"})
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        if fault in ("newer", "locked"):
            other.execute("PRAGMA user_version = 99" if fault == "newer" else "BEGIN IMMEDIATE")
        elif fault == "folder":
            path.unlink()
            path.mkdir()
        else:
            path.write_bytes(b"garbage" * 1000 if fault == "garbage" else path.read_bytes()[:9000])
        assert project.search_code("retry backoff") == expected
    assert project.search_code("retry backoff") == expected
    project.host.close()
    if fault != "folder":
        with closing(sqlite3.connect(path)) as other:
            assert other.execute("PRAGMA user_version").fetchone() == (99 if fault == "newer" else search.FORMAT,)


def test_processes_and_threads_share_an_index(make):
    project = make({f"m{n}.py": f"def work{n}(): ..." for n in range(50)}, index=True)
    script = """if 1:
        import pathlib, sys
        from shalya.host import LocalHost
        from shalya.skills import discovery
        from shalya.tools.code import search_code
        discovery.published_code = list
        with LocalHost() as host:
            for n in range(5):
                pathlib.Path(f"{sys.argv[1]}.py").write_text(f"def {sys.argv[1]}{n}(): ...")
                assert f"function {sys.argv[1]}{n}" in search_code(host.services, f"{sys.argv[1]}{n}")
    """
    others = [subprocess.Popen([sys.executable, "-c", script, name], cwd=project.root) for name in ("ant", "bee")]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(project.search_code, [f"work{n}" for n in range(50)]))
    assert [hits(result) for result in results] == [[f"m{n}.py:1: function work{n}"] for n in range(50)]
    assert [other.wait() for other in others] == [0, 0]
    assert len(hits(project.search_code("ant4 bee4 ant3"))) == 2


class Shelf(Sandbox):
    """Files in a dict, with no versions, links or programs."""

    def __init__(self, files):
        self.files = files

    def stat(self, path):
        return Stat("file", len(self.files[path])) if path in self.files else Stat("dir") if path == "/p" else None

    def list(self, path):
        return {name[3:]: "file" for name in self.files}

    def read(self, path, offset=0, size=-1):
        return self.files[path][offset:][: size if size >= 0 else None]

    write = mkdir = move = remove = None


def test_a_sandbox_with_nothing_but_files(index):
    class Coding(Host):
        groups = ("code",)

    shelf = Shelf({"/p/a.py": b"def apple(): ..."})
    with Coding(["/p"], sandbox=shelf, index=index) as host:
        grep, search_code, outline = tools_for(host)
        for name in "apple", "mango":
            shelf.files["/p/a.py"] = f"def {name}(): ...".encode()
            assert (grep("def"), outline("a.py")) == (f"a.py:1: def {name}(): ...", f"1-1 function def {name}()")
            assert hits(search_code("apple mango")) == [f"a.py:1: function {name}"]


@pytest.mark.parametrize(
    "query, found",
    [
        ("cafe", "a.py"),
        ("CAFÉ", "a.py"),
        ("cafe\u0301", "a.py"),
        ("strasse", "b.py"),
        ("数据库", "c.py"),
        ("库", "c.py"),
    ],
)
def test_code_and_memory_agree_on_what_a_word_is(make, query, found):
    texts = {"a.py": "Opens the café", "b.py": "Finds a Straße", "c.py": "连接数据库", "d.py": "根据数量"}
    project = make({name: f'def run():\n    """{text}"""\n' for name, text in texts.items()}, memory=True)
    for name, text in texts.items():
        project.remember(text, title=name)
    assert {hit.partition(":")[0] for hit in hits(project.search_code(query))} == {found}
    assert [name for name in texts if name in project.memory_search(query)] == [found]

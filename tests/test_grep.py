"""grep gives one answer, whether rg or the built-in scan does the reading."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from math import inf

import pytest
from waiting import until

from shalya.code.grep.scan import Query, scan
from shalya.core import failed
from shalya.core.cancel import Cancellation, current
from shalya.examples import sample
from shalya.host import Host
from shalya.sandbox import LocalSandbox
from shalya.sandbox.local_files import Disk
from shalya.tools import tools_for

needs_rg = pytest.mark.skipif(not shutil.which("rg"), reason="rg is not on PATH")


@pytest.fixture(params=[pytest.param("rg", marks=needs_rg), "built-in"])
def engine(request, monkeypatch):
    if request.param == "built-in":
        monkeypatch.setattr(LocalSandbox, "which", lambda self, program: None)


def plain_grep(root):
    """grep on a host whose sandbox runs no programs."""

    class Files(Host):
        groups = ("file", "code")

    return next(t for t in tools_for(Files([root], sandbox=Disk())) if t.__name__ == "grep")


def test_huge_line(make, engine):
    result = make({"a.txt": b"a" * 10**6 + b"KEY" + b"a" * 10**6}).grep("KEY")
    assert result.startswith("a.txt:1: …a") and "aKEYa" in result and "cut" in result and len(result) < 500


def test_leading_dash(make, engine):
    project = make({"a.txt": "use --dry-run\n"})
    assert project.grep("--dry-run") == project.grep("--dry-run", regex=False) == "a.txt:1: use --dry-run"


def test_bad_patterns_say_what_to_do(make, engine):
    project = make({"a.txt": "f(x\n" + "a" * 60 + "!\n"})
    assert failed(result := project.grep("f(x")) and "missing )" in result and "regex=False" in result
    assert project.grep("f(x", regex=False) == "a.txt:1: f(x"
    assert failed(project.grep(""))
    assert project.grep("\0") == project.grep("\ud800") == "no matches"


def test_runaway_pattern_is_stopped(make):
    assert "ran for over" in make({"a.txt": "a" * 60 + "!\n"}).grep(r"^(?=a)(a|aa)+\1$")


@pytest.mark.parametrize(
    ("text", "encoding", "pattern"),
    [
        ("Die Tür ist grün", "cp1252", "grün"),
        ("Die Tür ist grün", "cp1252", r"T.r \w+ gr\wn$"),
        ("Die Tür ist grün", "cp1252", "ist"),
        ("Die Tür ist grün", "utf-16", "^Die"),
        ("Die Tür ist grün", "utf-8-sig", "^Die"),
        ("Это сообщение написано на русском языке", "cp1251", "русском"),
        ("これは日本語で書かれた文章です。", "cp932", "日本語"),
    ],
)
def test_encodings(make, engine, text, encoding, pattern):
    assert make({"a.txt": f"{text}\r\n".encode(encoding)}).grep(pattern) == f"a.txt:1: {text}"


@pytest.mark.parametrize(
    "data", ["hit\n".encode("utf-32"), "hit\n".encode("utf-16-le"), b"hit\n" + b"-\n" * 9000 + b"\0"]
)
def test_text_with_nuls_is_found(make, engine, data):
    project = make({"a.log": data, "a.bin": b"hit" + bytes(range(32)) * 9})
    assert project.grep("hit") == project.grep("hit", "a.log") == "a.log:1: hit"
    project.write({"b.md": "hit"})
    assert project.grep("hit") == project.grep(r"\bh.t") == "a.log:1: hit\nb.md:1: hit"


def test_a_file_that_gains_a_nul_between_searches_is_still_found(make, engine):
    project = make({"a.log": "hit\n", "b.dat": bytes(range(32)), "out/c.log": b"hit\0\n", ".gitignore": "out"})
    for _ in range(3):
        assert project.grep("hit", output="files") == "a.log"
    project.write({"a.log": b"\0padded\0\0\0\nhit\n", "b.dat": "hit\n".encode("utf-16-be"), ".env": b"hit\0\n"})
    assert project.grep("hit", output="files") == "a.log\nb.dat"
    project.write({".gitignore": "a.log"})
    assert project.grep("hit", output="files") == "b.dat\nout/c.log"
    project.write({f"many/{n}": b"miss\0\n" for n in range(250)} | {"many/z": b"hit\0\n"})
    assert project.grep("hit", output="files") == "b.dat\nmany/z\nout/c.log"


def test_a_bare_cr_ends_a_line_as_it_does_in_a_view(make, engine):
    project = make({"mac.txt": b"one\rhit\r", "run.log": b"a\n10%\r20%\nhit\n", "dos.txt": b"hit\r\n"})
    for _ in range(2):
        assert project.grep("^hit$") == "dos.txt:1: hit\nmac.txt:2: hit\nrun.log:4: hit"
    assert project.view_file("run.log:4").endswith("|hit")
    project.write({"dos.txt": b"\r\r\nhit\r\n"})
    assert project.grep("hit", "*.txt") == "dos.txt:3: hit\nmac.txt:2: hit"
    assert project.grep("one.hit") == project.grep(r"zebra[^\r\n]*\r?$") == "no matches"
    assert "use the shell" in project.grep(r"\r$")


def test_a_folder_named_like_a_notebook_is_searched(make, engine):
    assert make({"old.ipynb/notes.txt": "hit"}).grep("hit") == "old.ipynb/notes.txt:1: hit"


def test_a_document_is_named_however_many_files_come_first(make, engine):
    project = make({f"a/{n}": "" for n in range(1100)} | {"b": "hit", "z/Plan.PDF": "%PDF-1.4 hit"})
    assert project.grep("hit") == "b:1: hit\n[1 file was not searched: z/Plan.PDF; view_file reads it]"
    assert "view_file reads it" in project.grep("packed words", "z/Plan.PDF")


def test_a_csv_with_a_nul_is_searched_and_documents_are_named(make, engine):
    project = make({"a.csv": b"a,b\n1,\0\nhit,2\n", "d/plan.docx": b"PK\x03\x04\0\0", "logo.png": b"\x89PNG\0"})
    note = "[1 file was not searched: d/plan.docx; view_file reads it]"
    assert project.grep("hit") == f"a.csv:3: hit,2\n{note}"
    assert project.grep("zebra") == f"no matches\n{note}"
    assert project.grep("zebra", "*.csv") == "no matches"
    project.write({"b.md": "zebra"})
    assert project.grep("zebra") == f"b.md:1: zebra\n{note}"
    assert project.grep("zebra", "*.md") == "b.md:1: zebra"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_pattern_with_a_line_end_spans_lines(make, engine, ending):
    cell = {"id": "c1", "cell_type": "code", "source": "call(\n  x)"}
    text = "y\ncall(\n    x)\ncall(x)\n".replace("\n", ending)
    project = make({"a.py": text, "n.ipynb": json.dumps({"cells": [cell]})})
    expected = "a.py:2: call(\na.py:3:     x)\nn.ipynb:c1:1: call(\nn.ipynb:c1:2:   x)"
    for pattern in r"call\(\n\s+x", "call\\(\n +x", r"call\(\r?\n +x", r"call\(\r\n +x", r"^call\($[\n ]+x":
        assert project.grep(pattern) == expected, pattern
    for pattern in r"call\([\s\S]+? x", r"(?s)call\(.+? x":
        assert project.grep(pattern) == expected, pattern
    assert "write |" in project.grep(r"call\|y")
    assert project.grep("y\ncall(", regex=False) == project.grep(r"y\scall\(\n") == "a.py:1: y\na.py:2: call("
    assert project.grep(r"y[^\n]*\scall") == project.grep(r"y\\ncall") == "no matches"


def test_files_counts_and_a_limit(make, engine):
    project = make({"a.txt": "hit\n" * 300, "b/c.txt": "hit\n", "d.txt": "miss\n"})
    assert project.grep("hit", output="files") == "a.txt\nb/c.txt"
    assert project.grep("hit", output="count") == "a.txt: 300\nb/c.txt: 1\n[301 lines in 2 files]"
    assert project.grep("hit", output="files", limit=1).startswith("a.txt\n[1 more files")
    assert project.grep("hit", limit=1).startswith("a.txt:1: hit\n[300 more of 301 matches")
    assert project.grep("hit", limit=400).count("\n") == project.grep("hit", limit=0).count("\n") == 300
    assert project.grep("zebra", output="count") == "no matches"


def test_tracked_files_are_seen_in_ignored_folders(make, engine):
    files = dict.fromkeys(["src/lib/u.ts", "src/lib/built.js", "a.log", "b.log", "lib/.env", "lib/own.ts"], "hit\n")
    files |= {".gitignore": "lib/\n*.log", ".shalyaignore": "own.ts", "src/lib/.gitignore": "!built.js"}
    project = make({f"clone/{name}": text for name, text in files.items()})
    sample(project.root / "clone")
    assert project.grep("hit").startswith("no matches")
    sample(project.root / "clone", "git add -f src/lib/u.ts a.log lib")
    for where in "", "clone":
        assert project.grep("hit", where, output="files") == "clone/a.log\nclone/src/lib/u.ts"
    assert project.grep("hit", "clone/src") == "clone/src/lib/u.ts:1: hit"
    assert project.find_files("*.{ts,js}") == project.ls("", "*.ts", True) == "clone/src/lib/u.ts"
    assert "src/lib/u.ts" in project.search_code("hit") and "built" not in project.search_code("hit")


def test_undo_covers_a_file_from_when_git_tracks_it(make):
    project = make({".gitignore": "lib/", "src/lib/deep/u.ts": "one\n"})
    sample(project.root)
    project.run_shell("git add -f src/lib && git commit -qm lib")
    assert "src/lib/deep/u.ts" in project.run_shell("rm -r src/lib").rpartition("changed:")[2]
    project.undo_edit()
    assert project.read("src/lib/deep/u.ts") == b"one\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_shalyaignore_as_editors_save_it(make, encoding, ending):
    rules = f"# notes{ending}a.txt{ending}für/{ending}".encode(encoding)
    assert make({".shalyaignore": rules, "a.txt": "hit", "für/b": "hit", "c": "hit"}).grep("hit") == "c:1: hit"


def test_a_name_is_found_as_it_was_listed(make):
    project = make({"cafe\u0301/a.txt": "hit", os.fsdecode(b"d\xe9j\xe0/b.txt"): "hit"})
    assert project.find_files("café") == project.find_files("café/*.txt") == "cafe\u0301/a.txt"
    name = project.find_files("b.txt")
    assert project.find_files(name) == name and project.grep("hit", name) == f"{name}:1: hit"
    assert not failed(project.replace_text(name, [{"oldText": "hit", "newText": "miss"}]))
    assert project.view_file(name).endswith("|miss")


def test_large_file_and_context_across_blocks(make, engine):
    lines = [f"line {n} {'x' * 50}" for n in range(1, 60_001)]
    project = make({"big.log": "\n".join(lines)})
    assert project.grep("^line 60000 ") == f"big.log:60000: {lines[-1]}"
    edge = "\n".join(lines)[: 2**18].count("\n")
    for n in edge - 1, edge, edge + 1, edge + 2:
        expected = [f"big.log{':-'[k != n]}{k}{':-'[k != n]} {lines[k - 1]}" for k in range(n - 2, n + 3)]
        assert project.grep(f"^line {n} ", context=2).split("\n") == expected


def test_bounded_in_order_and_counted(make, engine):
    result = make({f"d{n % 7}/f{n:03}.txt": "hit\n" * 3 for n in range(600)}).grep("hit")
    *lines, note = result.split("\n")
    assert len(lines) == 200 and lines == sorted(lines) and lines[0] == "d0/f000.txt:1: hit"
    assert note.startswith("[1,600 more of 1,800 matches in 600 files") and "path_filter" in note


def test_too_many_braces_are_refused_and_none_is_dropped(make):
    project = make({"bbbbbbb": "hit", "bbbbbbbb": "hit"})
    assert project.grep("hit", "{a,b}" * 7) == "bbbbbbb:1: hit"
    assert "over 200 globs" in project.grep("hit", "{a,b}" * 8)


def test_path_filter(make, engine):
    names = ["a.py", "app/[id]/p.ts", "src/b.py", "src/deep/c.py", "src/d.ts"]
    project = make(dict.fromkeys(names, "hit\n"))

    def found(path_filter):
        return re.findall(r"(?m)^(.*):1: hit$", project.grep("hit", path_filter))

    assert found("src") == found("src/") == found(f"{project.root}/src") == ["src/b.py", "src/d.ts", "src/deep/c.py"]
    assert found("*.py") == found("**/*.py") == found("!*.ts") == ["a.py", "src/b.py", "src/deep/c.py"]
    assert found("src/*.py") == found("./src/b.py") == found("b.py") == ["src/b.py"]
    assert found("src/*.{py,ts}") == ["src/b.py", "src/d.ts"]
    assert found("app/[id]") == found("app/[id]/p.ts") == found("app/[id]/*.ts") == ["app/[id]/p.ts"]
    assert "Did you mean 'src'" in project.grep("hit", "srcc")
    assert "no file fits" in project.grep("hit", "*.rs")
    assert all("outside the roots" in project.grep("hit", each) for each in ("..", "../*.py", "/etc/*"))


def test_secrets_links_and_odd_files_are_not_searched(make, engine, tmp_path):
    (tmp_path / "out.txt").write_text("hit")
    project = make(
        {".env": "hit", "k/id_rsa": "hit", ".ssh/config": "hit", ".git/x": "hit", "ok": "hit", "b": b"hit\0\0\0\0"}
    )
    for name, target in {"file": tmp_path / "out.txt", "folder": tmp_path, "secret": ".env", "loop": "."}.items():
        (project.root / name).symlink_to(target)
    os.mkfifo(project.root / "pipe")
    assert project.grep("hit") == project.grep("hit", "*") == "ok:1: hit"
    assert all(failed(project.grep("hit", name)) for name in (".env", "file", "folder", "secret", "pipe", "b", ".ssh"))


def test_naming_an_ignored_folder_searches_it(make, engine):
    project = make({".git/HEAD": "", ".gitignore": "out/\n*.log", "out/a.log": "hit", "b.log": "hit"})
    assert project.grep("hit") == "no matches"
    assert (project.grep("hit", "out"), project.grep("hit", "b.log")) == ("out/a.log:1: hit", "b.log:1: hit")


def test_every_root_is_searched(make, engine, tmp_path):
    (tmp_path / "b.txt").write_text("hit")
    project = make({"a.txt": "hit", "sub/c.txt": "hit"}, read_roots=[tmp_path])
    assert project.grep("hit") == f"a.txt:1: hit\nsub/c.txt:1: hit\n{tmp_path}/b.txt:1: hit"
    project.change_dir("sub")
    assert project.grep("hit") == f"c.txt:1: hit\n{tmp_path}/b.txt:1: hit"


def test_stored_result(make, engine):
    project = make()
    address = project.host.services.workspace.state.keep("one\ntwo\n")
    assert project.grep("two", address) == f"{address}:2: two"
    assert "not kept" in project.grep("two", "result:0000")


def test_odd_file_names(make, engine):
    project = make({"a\n\nb": "hit", "-c": "hit", "d:1: e": "hit", os.fsdecode(b"\xff"): "hit"})
    assert project.grep("hit") == "-c:1: hit\na\n\nb:1: hit\nd:1: e:1: hit\n\\udcff:1: hit"


UNREADABLE = """
import json, os
from shalya.examples import scratch_host
from shalya.tools.code import find_files, grep, search_code
from shalya.tools.file import replace_in_files

def answers(services):
    found = [line for line in search_code(services, "zebra").splitlines() if not line.startswith(("/", " "))]
    greps = [grep(services, "zebra"), grep(services, r"(z)ebra|\\\\1"), grep(services, "zebra", "*.py")]
    return [*greps, "\\n".join(found), find_files(services, "ok"), replace_in_files(services, "yak", "ox")]

with scratch_host({"ok": "zebra", "shut/ok": "zebra", "mine": "zebra", ".env": "zebra"}) as host:
    answers(host.services)  # loads every module, while they can be read
    for name, mode in ("", 0o755), ("shut", 0), ("mine", 0), (".env", 0):
        os.chmod(os.path.join(host.cwd, name), mode)
    if root := os.geteuid() == 0:
        os.setresuid(65534, 65534, 0)
    found = answers(host.services)
    if root:
        os.setresuid(0, 0, 0)
    os.chmod(os.path.join(host.cwd, "shut"), 0o755)
print(json.dumps(found))
"""


def test_what_cannot_be_read_is_named():
    done = subprocess.run([sys.executable, "-c", UNREADABLE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with_rg, without_rg, filtered, ranked, by_name, replaced = json.loads(done.stdout)
    note = "[not searched, as the system denies permission: {}]"
    assert with_rg == without_rg == "ok:1: zebra\n" + note.format("mine, shut")
    assert filtered.startswith("no matches") and note.format("shut") in filtered
    assert ranked == "ok:1:\n[not readable, so not searched: mine, shut]"
    assert by_name == "ok\n" + note.format("shut")
    assert "[left out shut: not readable]" in replaced and "[left out mine: not readable]" in replaced


def test_a_search_can_be_cancelled(make, tmp_path, monkeypatch):
    (tmp_path / "rg").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\nexec sleep 60\n")
    (tmp_path / "rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    project, switch = make({"a.txt": "key\n"}), Cancellation()
    with ThreadPoolExecutor(1, initializer=current.set, initargs=(switch,)) as pool:
        calls = [pool.submit(project.grep, "key")]
        until((tmp_path / "started").exists)
        switch.cancel()
        calls += [pool.submit(project.grep, "key", "a.txt"), pool.submit(project.find_files, "*.txt")]
        calls += [pool.submit(project.search_code, "key")]
        assert [call.result() for call in calls] == ["ERROR: cancelled"] * 4


def test_broken_rg_falls_back(make, tmp_path, monkeypatch):
    (tmp_path / "rg").write_text("#!/bin/sh\necho 'unknown flag' >&2; exit 2\n")
    (tmp_path / "rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert make({"a": "hit"}).grep("hit") == "a:1: hit"


WORDS = ["foo", "Foo", "bar", "a.b", "x_1", "grün", "GRÜN", "日本", "(", "-", "/", " ", "  ", "\t", "12", "é", "\x0c"]
ATOMS = [
    *("foo", "bar", "o", "grün", "日本", "é", " ", "-", "/", r"\.", r"\(", r"\/", r"\t", ".", r"\w", r"\W", r"\s"),
    *(r"\S", r"\d", r"\D", "[a-f]", "[^o]", r"[\w.]", r"[^\s]", "[ü-]", "(foo|bar)", "(?:o|x)"),
]


def random_file(rng):
    ending, encoding = rng.choice(["\n", "\n", "\r\n"]), rng.choice(["utf-8"] * 5 + ["utf-8-sig", "utf-16", "cp1252"])
    lines = ["".join(rng.choices(WORDS, k=rng.choice([0, 1, 3, 6, 6, 6]))) for _ in range(rng.randrange(8))]
    lines += ["foo " * 700 + "bar"] * (rng.random() < 0.1) + ["\0"] * (rng.random() < 0.05)
    return (ending.join(lines) + ending * rng.randrange(2)).encode(encoding, "ignore")


def random_pattern(rng):
    atoms = (rng.choice(ATOMS) + rng.choice(["", "", "", "+", "*", "?", "{2}"]) for _ in range(rng.randint(1, 3)))
    return (
        rng.choice(["", "", "^", r"\b"])
        + "".join(atoms)
        + rng.choice(["", "", "$", r"\b", "|^$", "(?!o)", r"(?!\s)", "(?<=o)"])
    )


@needs_rg
@pytest.mark.parametrize("seed", range(4))
def test_rg_and_the_built_in_scan_agree(make, seed):
    rng = random.Random(seed)
    files = {f"{rng.choice(['', 'a/', 'a/b/', '.c/'])}f{n}.{rng.choice('xy')}": random_file(rng) for n in range(25)}
    files |= {f"{name}.cr": data.replace(b"\n", b"\r", 2) for name, data in list(files.items())[:4]}
    project = make(
        files | {"a/.gitignore": "*.y\n!f1*", ".shalyaignore": "f2*"} | ({".git/HEAD": ""} if seed % 2 else {})
    )
    built_in, answers = plain_grep(project.root), set()
    for _ in range(int(os.environ.get("SHALYA_ROUNDS", 60))):
        call = random_pattern(rng), rng.choice(["", "", "a", "*.x"]), True, rng.random() < 0.3, rng.choice([0, 0, 1])
        assert (answer := project.grep(*call)) == built_in(*call), call
        assert not failed(answer)
        answers.add(answer)
    assert len(answers) > 30
    for _ in range(10):
        pattern = rf"{rng.choice(ATOMS)}+\n{rng.choice(ATOMS)}"
        assert project.grep(pattern) == built_in(pattern), pattern


def test_the_short_cuts_count_what_trying_every_line_does(tmp_path):
    rng, sandbox, path = random.Random(0), LocalSandbox(), tmp_path / "words"
    odd = ["(?i)FOO", "fo(o|x)?b", "foo{e<=1}", "(?:foo){e<=1}", r"\x66oo", "fo{,1}b", "[[:space:]]", r"[\b-z]f", "k"]
    for pattern in odd * 20 + ["|".join(random_pattern(rng) for _ in range(rng.randint(1, 2))) for _ in range(2000)]:
        lines = ["".join(rng.choices([*WORDS, "\u212a"], k=rng.randrange(3))) for _ in range(rng.randint(1, 4))]
        path.write_text("".join(f"{line}\n" for line in lines))
        query = Query(pattern, ignore_case=rng.random() < 0.3)
        expected = sum(bool(query.in_line.search(line)) for line in lines)
        assert scan(sandbox, str(path), query, inf).total == expected, pattern


@pytest.mark.parametrize("rules", [{".rgignore": "k.py"}, {".gitignore": "*.{py,js}"}, {".gitignore": "k.py\t"}])
def test_only_what_git_ignores_is_left_out(make, engine, rules):
    assert make({"k.py": "hit\n", ".git/HEAD": "", **rules}).grep("hit") == "k.py:1: hit"


def test_a_search_in_which_every_file_is_ignored_says_so(make, engine):
    project = make({".gitignore": "/*\n", "src/a.c": "hit\n"})
    assert "all are ignored" in project.grep("hit")
    assert project.grep("hit", "src") == "src/a.c:1: hit"

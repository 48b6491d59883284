"""Outlines of each language, and replacing a definition by its name there."""

import ast
import json
import re
import sysconfig
from pathlib import Path

import pytest

from shalya.code.outline.outline import symbols
from shalya.core import failed

SAMPLES = Path(__file__).with_name("test_outline_samples.txt").read_text()
CASES = re.findall(r"(?ms)^=== (\S+)\n(.*?)^==> outline\n(.*?)(?=^=== |\Z)", SAMPLES)


@pytest.mark.parametrize(("name", "source", "expected"), CASES, ids=[case[0] for case in CASES])
def test_outline(make, name, source, expected):
    assert make({name: source}).outline(name) == expected.rstrip("\n")


@pytest.mark.parametrize("module", ["argparse.py", "typing.py", "asyncio/base_events.py"])
def test_agrees_with_pythons_own_parser(module):
    text = Path(sysconfig.get_paths()["stdlib"], module).read_text()
    nodes = (
        n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    )
    expected = {(n.name, min(each.lineno for each in [n, *n.decorator_list]), n.lineno) for n in nodes}
    aliases = (n for n in ast.walk(ast.parse(text)) if type(n).__name__ == "TypeAlias")  # from Python 3.12
    expected |= {(n.name.id, n.lineno, n.lineno) for n in aliases}
    assert {(s.names[-1], s.first, s.line) for s in symbols("python", text) if s.kind != "variable"} == expected


def test_minified_code_is_passed_over(make):
    project = make({"a.js": "function a(b){return b};" * 50_000 + "\nfunction last() {}\n"})
    assert project.outline("a.js") == "2-2 function last()"


def test_notebook(make):
    cells = [
        {"id": "m", "cell_type": "markdown", "source": "# Load"},
        {"id": "c", "cell_type": "code", "source": ["!pip list\n", "def load():\n", "    pass"]},
    ]
    project = make({"a.ipynb": json.dumps({"cells": cells})})
    assert project.outline("a.ipynb") == "cell m\n  1-1 # Load\ncell c\n  2-3 function def load()"
    assert "edit_cell" in project.replace_symbol("a.ipynb", "load", "")


def test_what_has_no_outline(make):
    project = make({"a.bin": b"\x7fELF\0\0\1", "a.txt": "x", "a.py": "", "d/x": "", ".env": "", "a.ipynb": "{"})
    assert project.outline("a.py") == "[no definitions]"
    assert all(failed(project.outline(name)) for name in ("a.bin", "a.txt", ".env", "a.ipynb", "b.py"))


def test_replace_keeps_every_other_byte(make):
    before = "# grün\r\nclass A:\r\n    @cache\r\n    def f(self):\r\n        return 1\r\n\r\n    def g(self): ...\r\n"
    project = make({"a.py": before.encode("cp1252")})
    assert not failed(project.replace_symbol("a.py", "A.f", "def f(self):\n    return 2\n"))
    assert project.read("a.py") == before.replace("    @cache\r\n", "").replace("1", "2").encode("cp1252")
    project.undo_edit()
    assert project.read("a.py") == before.encode("cp1252")


@pytest.mark.parametrize(
    ("name", "before", "symbol", "text", "after"),
    [
        ("a.py", "s = '🛒é'\ndef f(): 1\n", "f", "def f(): 2", "s = '🛒é'\ndef f(): 2\n"),
        ("a.py", "def f(): 1\n\n\ndef g(): 2\n", "f", "", "def g(): 2\n"),
        ("a.py", "def f(): 1\ndef f(): 2\n", "f:2", "def f(): 3", "def f(): 1\ndef f(): 3\n"),
        ("a.py", "class A:\n\tdef f(s):\n\t\t1\n", "f", "def f(s):\n\t2", "class A:\n\tdef f(s):\n\t\t2\n"),
        (
            "a.py",
            "class A:\n  def f(s):\n    1\n",
            "f",
            'def f(s):\n  """a\n  b"""\n  return """c\nd"""',
            'class A:\n  def f(s):\n    """a\n    b"""\n    return """c\nd"""\n',
        ),
        (
            "a.py",
            "class A:\n  @x\n  def f(s):\n    1\n",
            "f",
            "@y\n  def f(s):\n    2",
            "class A:\n  @y\n  def f(s):\n    2\n",
        ),
        ("a.py", "class A:\n  def f(s): 1\n", "f", "def f(s):\n  2", "class A:\n  def f(s):\n    2\n"),
        ("a.py", "class A:\n  def f(): 1\n", "f", "def f(a,\n  b):\n  2", "class A:\n  def f(a,\n    b):\n    2\n"),
        ("a.py", "def f(): 1\n", "f", "def f(): '''" + "\\" * 80, "def f(): '''" + "\\" * 80 + "\n"),
        ("a.ts", "class A {\n  f() {}\n}\n", "f", "f() {\n    g()\n  }", "class A {\n  f() {\n    g()\n  }\n}\n"),
        ("a.ts", "export const f = () => 1;\n", "f", "export const f = () => 2;", "export const f = () => 2;\n"),
        ("a.ts", "class A {\n  f() {\n  }\n}\n", "f", "f() {\n  g()\n}", "class A {\n  f() {\n    g()\n  }\n}\n"),
        ("a.c", "struct p { int x; };\n", "p", "struct p { int y; };", "struct p { int y; };\n"),
        ("a.rs", "#[test]\nfn f() {}\nfn g() {}\n", "f", "fn f() { 1 }", "fn f() { 1 }\nfn g() {}\n"),
        ("a.md", "# A\n\n## B\nold\n\n## C\n", "B", "## B\nnew\n", "# A\n\n## B\nnew\n\n## C\n"),
    ],
)
def test_replace(make, name, before, symbol, text, after):
    project = make({name: before})
    assert not failed(result := project.replace_symbol(name, symbol, text)), result
    assert project.read(name).decode() == after


@pytest.mark.parametrize(
    ("name", "before", "text", "after"),
    [
        ("a.go", "package a\nconst (\n\tf = 1\n)\n", "f = 2", "package a\nconst (\n\tf = 2\n)\n"),
        ("a.py", "f = 1  # the count\n", "f = 2  # the count", "f = 2  # the count\n"),
        ("a.rs", "impl A {\n  fn f() {}\n}", 'fn f() {\n  "a\nb";\n}', 'impl A {\n  fn f() {\n    "a\nb";\n  }\n}'),
        ("a.sh", "g() {\n f() { :; }\n}", "f() {\ncat <<E\nhi\nE\n}", "g() {\n f() {\n cat <<E\nhi\nE\n }\n}"),
        (
            "a.py",
            "class A:\n  def f(): 1\n",
            "def f():\n    2\n\n  def g():\n    3",
            "class A:\n  def f():\n    2\n\n  def g():\n    3\n",
        ),
        ("a.rb", "class A\n  private def f; end\n  def g; end\nend\n", "", None),
        ("a.py", "f = b = 1\n", "f = 2", None),
        ("a.py", "f = 1; y = 2\n", "f = 3  # three", None),
        ("a.js", "const f = 1, b = 2;\n", "const f = 5", None),
    ],
)
def test_replace_leaves_strings_and_neighbours_alone_or_refuses(make, name, before, text, after):
    project = make({name: before})
    assert failed(project.replace_symbol(name, "f", text)) == (after is None)
    assert project.read(name).decode() == (after or before)


def test_replace_never_guesses(make):
    source = "class A:\n    def run(s): ...\nclass B:\n    def run(s): ...\n"
    broken = "def f():\n    x = (1,\n\ndef g():\n    return 2\n"
    project = make({"a.py": source, "b.py": broken})
    assert "A.run:2, B.run:4" in project.replace_symbol("a.py", "run", "")
    assert "Did you mean 'B.run'" in project.replace_symbol("a.py", "B.ru", "")
    assert "syntax error" in project.replace_symbol("b.py", "f", "def f(): ...")
    assert (project.read("a.py").decode(), project.read("b.py").decode()) == (source, broken)


@pytest.mark.parametrize("name", ["a.c", "a.h"])
@pytest.mark.parametrize(
    ("code", "symbol", "shown"),
    [
        ("typedef struct {\n  int x;\n} point;", "point", "typedef struct {...} point"),
        ("typedef enum tag {\n  A\n} kind, *kinds;", "kind", "typedef enum tag {...} kind, *kinds"),
        ("API(int *) make(void);", "make", "API(int *) make(void)"),
        ("PyAPI_FUNC(int)\nmake(void)\n{\n  return 1;\n}", "make", "PyAPI_FUNC(int) make(void)"),
        ("LUA_API int (make) (State *L);", "make", "LUA_API int (make) (State *L)"),
        ("#  define make(x) x", "make", "#define make(x) x"),
        ("int make OF((int a));", "make", "int make OF((int a))"),
    ],
)
def test_c_keeps_its_names(make, name, code, symbol, shown):
    project = make({name: f"{code}\n\nint after(void);\n"})
    assert shown in project.outline(name).split("\n")[0]
    assert project.view_file(name, symbol=symbol).count("\n") == code.count("\n")


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        (
            "a.rs",
            "//! Crate\n/// Old\n/// More\n#[inline]\nfn f() {}\n",
            "/// New\nfn f() {}",
            "//! Crate\n/// New\nfn f() {}\n",
        ),
        ("a.rs", "/// Old\nfn f() {}\n", "fn f() { g() }", "/// Old\nfn f() { g() }\n"),
        ("a.rs", "/// Old\nfn f() {}\n\nfn g() {}\n", "", "fn g() {}\n"),
        ("a.go", "package a\n// Old\nfunc f() {}\n", "// New\nfunc f() {}", "package a\n// New\nfunc f() {}\n"),
        (
            "a.ts",
            "class A {\n  /**\n   * Old\n   */\n  f() {}\n}\n",
            "/** New */\nf() {}",
            "class A {\n  /** New */\n  f() {}\n}\n",
        ),
        ("a.py", "#!/bin/python\n# Old\ndef f(): ...\n", "# New\ndef f(): ...", "#!/bin/python\n# New\ndef f(): ...\n"),
        ("a.py", "x = 1  # Mine\ndef f(): ...\n", "# New\ndef f(): ...", "x = 1  # Mine\n# New\ndef f(): ...\n"),
    ],
)
def test_a_new_comment_replaces_the_old(make, name, old, new, expected):
    project = make({name: old})
    project.replace_symbol(name, "f", new)
    assert project.read(name).decode() == expected


def test_one_symbol_and_one_level(make):
    source = "class A:\n    # Runs.\n    def run(self):\n        pass\n\n    def stop(self): ...\n"
    cells = [{"id": f"c{n}", "cell_type": "code", "source": f"def f{n}(): ..."} for n in range(3)]
    project = make({"a.py": source, "n.ipynb": json.dumps({"cells": cells})})
    assert project.view_file("a.py", symbol="A.run") == project.view_file("a.py", 2, 4)
    assert project.view_file("n.ipynb", symbol="f1") == project.view_file("n.ipynb", 2, 2)
    assert "Did you mean 'A.run'" in project.view_file("a.py", symbol="A.ru")
    assert project.outline("a.py", depth=1) == "1-6 class A"


def test_a_large_folder_is_mapped_within_the_budget(make):
    source = "".join(f"def function_{n}(): ...\n" for n in range(60))
    files = {f"src/module_{n}.py": source for n in range(60)} | {f"data/sample_{n}.txt": "" for n in range(1000)}
    lines = make(files | {".env": "", "z.py": "def last(): ..."}).outline(".").split("\n")
    assert lines[0] == "data/ (1,000 files)" and lines[1].startswith("src/module_0.py: function_0, function_1, ")
    assert lines[-2:] == ["z.py: last", "[outline a file or a folder for more]"] and len(lines) == 63


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.test.ts", "describe('cart', () => {\n  it.only('adds 0.2', async () => {\n    /x/.test('a')\n  });\n});\n"),
        ("a_spec.rb", "RSpec.describe 'cart' do\n  it 'adds 0.2' do\n    go\n  end\nend\n"),
    ],
)
def test_tests_that_are_calls_are_listed_viewed_and_replaced(make, name, text):
    project = make({name: text})
    assert re.fullmatch(r"1-5 \S*describe 'cart'\n  2-4 it\S* 'adds 0.2'", project.outline(name))
    assert project.view_file(name, symbol="adds 0.2") == project.view_file(name, 2, 4)
    project.replace_symbol(name, "cart.adds 0.2", "")
    assert project.read(name).decode().split("\n") == [text.split("\n")[0], *text.split("\n")[-2:]]

"""Lean results say the same in fewer characters."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from shalya import Toolbox, failed, tools_for
from shalya.examples import sample, scratch, scratch_host

# What each program really printed, with its paths and hosts replaced.
OUTPUTS = Path(__file__).with_name("data") / "output"
CART = "def total(prices):\n    return sum(prices)\n\n\nRATE = 2\n"


@pytest.fixture
def host():
    with scratch_host({"cart.py": CART, "stock.psv": "1|bolt|40\n2|nut|12\n"}) as made:
        yield made


def lean(host, *optin):
    return {t.__name__: t for t in tools_for(host, optin=optin, lean=True)}


def edit(old, new):
    return [{"oldText": old, "newText": new}]


def test_lines_have_hashes_only_beside_edit_file(host):
    assert lean(host)["view_file"]("cart.py", 5) == "5|RATE = 2"
    hashed = lean(host, "exhash")
    address = re.match(r"5\|\w{4}\|", hashed["view_file"]("cart.py", 5))[0]
    assert "+RATE = 3" in hashed["edit_file"]("cart.py", [[address, "c", "RATE = 3"]])


def test_ordinary_tools_on_the_same_host_keep_their_form(host):
    lean(host)["view_file"]("cart.py")
    view_file, _, replace_text, create_file, *_ = tools_for(host)
    assert re.fullmatch(r"5\|\w{4}\|RATE = 2", view_file("cart.py", 5))
    assert replace_text("cart.py", edit("= 2", "= 3")).startswith(f"replaced 1 block(s) in {host.cwd}/cart.py\n--- ")
    assert not failed(create_file("cart.txt", "1|def total(prices):\n"))


def test_a_toolbox_follows_its_tools_and_still_previews_the_diff(host):
    previews = []
    box = Toolbox(host, lean=True, profile="", approve=lambda request: previews.append(request.preview) or "allow")
    assert box.call("view_file", {"path": "cart.py", "start": 5}) == "5|RATE = 2"
    assert box.call("replace_text", {"path": "cart.py", "edits": edit("= 2", "= 3")}).endswith(" cart.py (+1 -1)")
    assert "+RATE = 3" in previews[0]
    box.optin = ["exhash"]
    assert re.fullmatch(r"5\|\w{4}\|RATE = 3", box.call("view_file", {"path": "cart.py", "start": 5}))


@pytest.mark.parametrize("flags", [["--lean"], ["--config", "shalya.toml"]])
def test_the_flag_and_the_setting(flags):
    folder = scratch({"shalya.toml": "lean = true\n"})
    call = [Path(sys.executable).with_name("shalya"), "call", "view_file", '{"path": "shalya.toml"}']
    assert subprocess.check_output([*call, "--state", scratch(), *flags], cwd=folder, text=True) == "1|lean = true\n"


def test_pages_join_up(host):
    lines = [str(n % 7 or "") for n in range(9000)]
    Path(host.cwd, "long.txt").write_text("\n".join(lines) + "\n")
    view_file, seen, note = lean(host)["view_file"], [], "start=1"
    while found := re.search(r"start=(\d+)", note):
        *rows, note = view_file("long.txt", int(found[1])).split("\n")
        seen += rows
    assert [*seen, note] == [f"{n}|{line}" for n, line in enumerate(lines, 1)]


def test_an_exact_edit_is_one_line_with_its_diff_on_the_card(host):
    tools = lean(host, "files")
    result = tools["replace_text"]("cart.py", edit("= 2", "= 3"))
    assert result == "replaced 1 block(s) in cart.py (+1 -1)"
    assert "-RATE = 2\n+RATE = 3" in result.card["diff"]
    assert tools["create_file"]("a/b.txt", "one\ntwo\n") == "created a/b.txt (+2 -0)"
    assert tools["move_file"]("a/b.txt", "c.txt") == "moved a/b.txt to c.txt"
    assert tools["delete_file"]("c.txt") == "deleted c.txt (+0 -2)"
    assert re.fullmatch(r"added cell \w+ at index 0 in the new notebook n.ipynb .*", tools["add_cell"]("n.ipynb", "1"))


def test_only_a_pattern_that_could_match_anything_shows_what_it_did(host):
    replace_in_files = lean(host, "files")["replace_in_files"]
    assert replace_in_files(r"\bRATE\b", "TAX", mode="regex") == "replaced 1 match(es): changed cart.py (+1 -1)"
    assert "\n-TAX = 2\n+TAX = 0" in replace_in_files("= .*", "= 0", mode="regex")


def test_the_counts_of_several_files_come_first(host):
    result = lean(host, "files")["replace_in_files"]("2", "3")
    assert result == "replaced 3 match(es) (+2 -2):\nchanged cart.py\nchanged stock.psv"


def test_only_matches_repeat_their_path(host):
    assert lean(host)["grep"]("sum", context=1) == "1- def total(prices):\ncart.py:2:     return sum(prices)\n3- "


def test_a_shorter_diff_still_applies_and_a_commit_is_one_line(host):
    sample(host.cwd)
    change = "sed -i s/2/3/ cart.py; git mv stock.psv d.psv; echo 1 | tee e.txt f.sh; chmod +x f.sh; git add *.*"
    tools = lean(host)
    assert not failed(tools["run_shell"](change))
    patch = tools["git_diff"](staged=True)
    assert patch.startswith("--- a/cart.py\n+++ b/cart.py\n@@ -4,2 +4,2 @@ def total(prices):\n \n-RATE = 2\n")
    assert "rename to d.psv" in patch and "new file mode 100755" in patch
    done = tools["git_commit"]("Change")
    assert re.fullmatch(rf"committed on main: .* \[undo: {done.card['undo']}\]", done)
    subprocess.run(["git", "apply", "-R", "--index"], cwd=host.cwd, input=patch + "\n", text=True, check=True)
    assert tools["run_shell"]("git diff --quiet HEAD~") == "exit 0"


def test_a_shorter_diff_keeps_what_only_a_header_says(make):
    headers = "-- a/x\ndiff --git a/z b/z\n"
    project = make({"a b": "1\n", "bin": b"\0\1", "c.patch": headers, 'q"é': "1\n"})
    (project.root / "link").symlink_to("bin")
    sample(project.root, "ln -sf c.patch link")
    project.write({"a b": "2\n", "bin": b"\0\2", "c.patch": headers.replace("-- a", "++ b"), 'q"é': "2\n"})
    patch = lean(project.host)["git_diff"]()
    assert re.findall(r"(?m)^diff --git a/(\S+)", patch) == ["bin", "c.patch", "link"]
    assert " 120000\n" in patch and "\n--- a/x\n+++ b/x\n diff --git a/z b/z\n" in patch
    subprocess.run(["git", "apply", "-R", "--exclude=bin"], cwd=project.root, input=patch + "\n", text=True, check=True)
    assert lean(project.host)["run_shell"]("git diff --name-only") == "exit 0\nbin"


def test_a_test_run_that_leaves_only_caches_reports_no_change(host):
    run_shell, cache = lean(host)["run_shell"], "mkdir .pytest_cache; echo '*' > .pytest_cache/.gitignore"
    assert run_shell(cache) == "exit 0"
    assert run_shell("touch .pytest_cache/v notes.md") == "exit 0\nchanged: notes.md (new)"


def test_what_the_model_could_not_know_is_still_said(host):
    tools = lean(host, "files")
    assert "\nWarning: cart.py now has a syntax error" in tools["replace_text"]("cart.py", edit("= 2", "= ("))
    undone = tools["undo_edit"]()
    assert undone.startswith("undone: changed cart.py\n--- a/cart.py\n") and "+RATE = 2" in undone


def test_a_path_in_content_or_output_is_left_alone(host):
    tools, path = lean(host, "files"), f"{host.cwd}/paths.txt"
    tools["create_file"]("paths.txt", f"ERROR: {path} is here\n")
    assert tools["view_file"](path) == f"1|ERROR: {path} is here"
    assert tools["grep"]("here") == f"paths.txt:1: ERROR: {path} is here"
    assert tools["run_shell"](f"echo {path}; false") == f"ERROR: exit 1\n{path}"
    assert tools["replace_text"](path, edit(f"{path} is there", "")).endswith(f"\n1|ERROR: {path} is here")
    assert f"\n-ERROR: {path} is here" in tools["replace_text"](path, edit("here", "gone")).card["diff"]
    assert f"\n+ERROR: {path} is here" in tools["undo_edit"]()
    assert tools["view_file"]("gone.md") == "ERROR: no such file: gone.md"


@pytest.mark.parametrize("source, target", [("cart.py", "cart.py"), ("cart.py", "new.py"), ("stock.psv", "stock.psv")])
def test_a_view_written_back_is_refused(host, source, target):
    tools = lean(host)
    before = {file: file.read_text() for file in Path(host.cwd).iterdir()}
    assert "line prefixes" in tools["create_file"](target, tools["view_file"](source).replace("= 2", "= 3"))
    assert {file: file.read_text() for file in Path(host.cwd).iterdir()} == before


def test_a_copied_view_is_refused_though_it_is_mostly_a_docstring(host):
    tools = lean(host)
    tools["create_file"]("a.py", 'def f():\n    """One.\n    Two.\n    Three.\n    """\n')
    assert "line prefixes" in tools["create_file"]("b.py", tools["view_file"]("a.py"))


def test_prefixes_in_an_edit_are_named(host):
    replace_text = lean(host)["replace_text"]
    assert "line prefixes, such as '5|'" in replace_text("cart.py", edit("RATE = 2", "5|RATE = 3"))
    assert "Leave out the N| prefixes" in replace_text("cart.py", edit("5|RATE = 2", "RATE = 3"))


@pytest.mark.parametrize(
    "path, text",
    [
        ("people.psv", "1|Ada|1815\n2|Bob|1900\n"),
        ("cart.py", "1|Ada\n2|Bob\n"),
        ("stock.psv", "1|bolt|41\n2|nut|12\n3|washer|7\n"),
        ("flags.py", "mask = (\n    1|2|4\n)\n"),
        ("guide.md", "A view:\n```\n1|def total(prices):\n2|    return sum(prices)\n```\n"),
    ],
)
def test_numbered_data_is_written(host, path, text):
    tools = lean(host)
    for name in "cart.py", "stock.psv":
        tools["view_file"](name)
    assert not failed(tools["create_file"](path, text))
    assert Path(host.cwd, path).read_text() == text


def test_a_row_of_data_is_edited(host):
    assert not failed(lean(host)["replace_text"]("stock.psv", edit("2|nut|12", "2|nut|13\n3|pin|1")))


def printed(host, output, tools):
    Path(host.cwd, "output").write_text(output)
    return tools["run_shell"]("dd if=output status=none")


@pytest.mark.parametrize(
    "name, count, routine",
    [
        ("pytest", 5, r"\.\. +\[|^plugins"),
        ("pytest_v", 42, r" PASSED |^plugins|^cachedir"),
        ("cargo", 12, r"Compiling|\.\.\. ok"),
        ("npm_install", 36, r"^npm http"),
        ("npm_test", 8, r"^✔"),
        ("mocha", 8, r"^ +✔"),
        ("pip", 12, r"Collecting|Downloading|already satisfied|━"),
        ("pip_conflict", 14, r"Collecting|Downloading|already satisfied"),
        ("unittest", 8, r"^test_\w+ .* ok$"),
        ("pytest_xdist", 25, r" PASSED |^plugins|::test_(?!rounding|remote)"),
        ("go", 19, r"--- PASS|=== \w+ +Test(Total|Parallel|Quiet|Rounding/up)"),
        ("tsc", 2, r"Building project|out of date"),
    ],
)
def test_real_output_loses_only_routine_lines(host, name, count, routine):
    raw, tools = (OUTPUTS / f"{name}.txt").read_text().strip("\n"), lean(host)
    _, *kept, note = printed(host, raw, tools).split("\n")
    folded = [line for line in raw.split("\n") if line and line not in kept]
    assert len(folded) == count and all(re.search(routine, line) for line in folded)
    assert not re.search(r"FAILED|ERROR|(?i:warn)|\.\w+[:(]\d", "\n".join(folded))
    address = re.fullmatch(rf"\[{count} routine lines; view_file\('(.*)'\) has all\]", note)[1]
    assert re.sub(r"(?m)^\d+\|", "", tools["view_file"](address)) == raw
    assert "a note from a tool's result" in tools["create_file"]("log.txt", note)


def test_what_a_failing_test_printed_is_kept(host):
    passing = "".join(f"test inner_{n} ... ok\n" for n in range(20))
    assert passing in printed(host, f"= FAILURES =\n{passing}1 failed", lean(host))


def test_ticks_that_are_not_tests_are_kept(host):
    checks = "".join(f"  ✓ created the bucket shop-{n}\n" for n in range(20))
    assert checks in printed(host, f"setup\n{checks}done", lean(host))


def test_lines_that_were_asked_for_are_not_folded(host):
    raw = (OUTPUTS / "pytest_v.txt").read_text().strip()
    assert printed(host, raw, {t.__name__: t for t in tools_for(host)}) == f"exit 0\n{raw}"
    assert lean(host)["run_shell"]("cat output") == f"exit 0\n{raw}"
    assert lean(host)["run_shell"]("dd if=output | grep PASSED").count("PASSED") == raw.count("PASSED")

"""Calls as models trained on other tools send them."""

import json
from pathlib import Path

import pytest

from shalya import LocalHost, Registry, Toolbox, failed, tool, tools_for


@pytest.fixture
def host(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "a.py").write_text("one\ntwo\ntwo\nfour\n")
    (root / "b.py").write_text("two\n")
    with LocalHost([root], state=tmp_path / "state") as made:
        yield made


@pytest.fixture(params=["bare", "toolbox"])
def call(request, host):
    if request.param == "bare":
        tools = {t.__name__: t for t in tools_for(host)}
        return lambda name, **args: tools[name](**args)
    box = Toolbox(host, autonomous=True, profile="")
    return lambda name, **args: box.call(name, args)


def text(host, name="a.py"):
    return Path(host.roots[0], name).read_text()


@pytest.mark.parametrize(
    "args",
    [
        {"old_string": "two", "new_string": "2", "replace_all": True},
        {"oldText": "two", "newText": "2", "replaceAll": "true", "edits": None},
        {"edits": [{"old_string": "two", "new_string": "2", "replace_all": True}]},
        {"edits": '{"old_string": "two", "newText": "2", "replace_all": true}'},
    ],
)
def test_an_edit_in_any_usual_form(call, host, args):
    assert "replaced 2" in call("replace_text", file_path="a.py", **args)
    assert text(host) == "one\n2\n2\nfour\n"


def test_the_other_usual_names(call, host):
    call("create_file", file_path="c.py", content="new\n")
    assert text(host, "c.py") == "new\n"
    call("create_file", path="d/e.txt", file_text="old\n")
    call("replace_text", path="d/e.txt", old_str="old", new_str="new")
    assert call("run_shell", cmd="cat e.txt", workdir="d") == "exit 0\nnew"
    assert call("grep", pattern="new", glob="*.py") == call("grep", pattern="new", include="*.py") == "c.py:1: new"
    for place in "a.py#L4", "a.py#L4-L4", "a.py(4,1)":
        assert call("view_file", path=place) == call("view_file", path="a.py", start=4)
    call("create_file", path="t.py", text="x = 1\nclass T:\n    def test_x(self): ...\n")
    assert call("view_file", path="t.py::T::test_x[1-2]") == call("view_file", path="t.py", start=3)
    assert call("run_shell", cmd="echo hi").split() == ["exit", "0", "hi"]
    assert call("grep", pattern="two", path="b.py") == call("grep", pattern="two", path_filter="b.py") == "b.py:1: two"


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("create_file", {}),
        ("create_file", {"content": None}),
        ("create_file", {"contents": "x"}),
        ("create_file", {"content": "x", "text": ""}),
        ("create_file", {"path": "b.py", "content": "x"}),
        ("replace_text", {"old_string": "one"}),
        ("replace_text", {"old_string": "one", "new_string": None}),
        ("replace_text", {"old_string": "one", "new_string": "1", "edits": [{"oldText": "four", "newText": "4"}]}),
    ],
)
def test_a_call_that_leaves_doubt_changes_nothing(call, host, name, args):
    call(name, file_path="a.py", **args)
    assert (text(host), text(host, "b.py")) == ("one\ntwo\ntwo\nfour\n", "two\n")


def test_a_range_of_lines_as_other_tools_give_it(call):
    def numbers(**args):
        return [int(line.partition("|")[0]) for line in call("view_file", file_path="a.py", **args).split("\n")]

    assert numbers(offset=2, limit=2) == numbers(offset="2", limit="2") == numbers(view_range=[2, 3]) == [2, 3]
    assert numbers(offset=3) == numbers(offset=3, limit=2000) == numbers(view_range=[3, -1]) == [3, 4]
    assert numbers(limit=1) == numbers(offset=0, limit=1) == numbers(offset=None, limit=1, start=0) == [1]
    assert numbers(start=4, offset=None) == [4]


@pytest.mark.parametrize(
    "args",
    [{"offset": 2, "end": 3}, {"offset": -2}, {"view_range": [1]}, {"view_range": [1, 2], "limit": 1}]
    + [{"path": "n.ipynb", "offset": 2}],
)
def test_a_range_that_leaves_doubt_is_an_error(call, args):
    assert "unknown argument" in call("view_file", **{"path": "a.py"} | args)


def test_any_other_name_is_an_error(call):
    assert "unknown argument 'file'" in call("view_file", file="a.py")
    assert "unknown argument 'cmd'" in call("view_file", path="a.py", cmd="x")
    assert "unknown argument 'content'" in tool(lambda text: text)(content="x")


def test_hooks_and_rules_see_the_declared_names(host):
    seen, registry = [], Registry(host)
    registry.on("before_tool", lambda name, args: seen.append(args))
    box = Toolbox(host, registry=registry, autonomous=True, rules={"deny": ["edit(a.py)", "run_shell(echo *)"]})
    edit = box.call("replace_text", {"file_path": "a.py", "old_string": "one", "new_string": "1"})
    command = box.call("run_shell", {"cmd": "echo hi"})
    assert failed(edit) and "denied by the rule" in edit and "denied by the rule" in command
    assert seen == [{"path": "a.py", "edits": [{"oldText": "one", "newText": "1"}]}, {"command": "echo hi"}]
    assert not any(alias in json.dumps(box.schemas()) for alias in ("file_path", "old_string", '"cmd"'))


def test_a_place_in_a_file(call, host):
    for place in "a.py:2", "a.py:2:", "a.py:2:7":
        assert call("view_file", path=place) == call("view_file", path="a.py", start=2)
    assert call("view_file", file_path="a.py:2-3") == call("view_file", path="a.py", start=2, end=3)
    assert failed(call("view_file", path="a.py:2", start=3))
    Path(host.roots[0], "a.py:2").write_text("its own file")
    assert call("view_file", path="a.py:2").endswith("its own file")


def test_a_rule_sees_the_file_of_a_place(host):
    box = Toolbox(host, rules={"deny": ["read(a.py)"]})
    assert "denied by the rule" in box.call("view_file", {"path": "a.py:2"})


def test_a_place_that_grep_gives_in_a_notebook_opens_that_cell(make):
    cells = [{"id": name, "cell_type": "code", "source": f"{name} = 1"} for name in ("first", "second")]
    project = make({"n.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})})
    place = project.grep("second =").partition(": ")[0]
    assert project.view_file(place) == "--- second code\nsecond = 1"
    box = Toolbox(project.host, rules={"deny": ["read(n.ipynb)"]})
    for path in place, "n.ipynb:absent:1":
        assert "denied by the rule" in box.call("view_file", {"path": path})

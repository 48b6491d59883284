"""`inspect_python` is useful, and changes nothing. The objects here only note that their code was run."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import pickle
import re
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shalya.core import failed
from shalya.host import LocalHost
from shalya.tools import read_only, tools_for
from shalya.tools.session import inspect_python

touched = []
HOOKS = [
    *("repr", "str", "format", "len", "iter", "next", "reversed", "contains", "getitem", "missing", "getattr", "bool"),
    *("index", "int", "float", "abs", "round", "neg", "call", "eq", "ne", "lt", "le", "gt", "ge", "add", "radd", "sub"),
    *("mul", "rmul", "dir", "array", "deepcopy"),
]


def hooks(names=HOOKS):
    return {f"__{name}__": lambda *_, name=name, **__: touched.append(name) for name in names}


def noting_hash(_):
    touched.append("hash")
    return hash("a")


def noting_getattribute(self, name):
    touched.append(f"getattribute {name}")
    return (type if type(self) is Meta else object).__getattribute__(self, name)


Meta = type("Meta", (type,), hooks(["repr", "eq", "len", "getitem", "iter"]) | {"__hash__": noting_hash})
Meta.__getattribute__ = noting_getattribute


def noting(base, name="Noting"):
    """A subclass of `base` whose every hook, and those of its metaclass, leaves a note."""
    properties = {key: property(lambda _: touched.append("property")) for key in ("shape", "computed", "__class__")}
    methods = {key: lambda *_: touched.append("method") for key in ("keys", "items", "get", "sum", "lower", "count")}
    special = {"__hash__": noting_hash, "__getattribute__": noting_getattribute}
    return Meta(name, (base,), hooks() | properties | methods | special)


@dataclasses.dataclass(slots=True)
class Tree:
    name: str
    height: float


class Zone(datetime.tzinfo):
    __repr__ = utcoffset = lambda *_: touched.append("zone")


def ordinary():
    loop = [1]
    loop.append(loop)
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    return {
        "n": 3,
        "text": "Hello, world",
        "rows": [{"id": 1, "tags": ["x"]}, {"id": 2, "tags": []}],
        "numbers": [3, 1, 2],
        "groups": collections.defaultdict(list, a=[1]),
        "counts": collections.Counter("aab"),
        "ordered": ordered,
        "queue": collections.deque([1, 2]),
        "unique": {1},
        "buffer": bytearray(b"ab"),
        "grid": np.arange(6).reshape(2, 3),
        "spare": np.zeros(3, dtype=int),
        "tree": Tree("oak", 20.5),
        "day": datetime.date(2020, 1, 2),
        "path": pathlib.Path("a/b.txt"),
        "price": decimal.Decimal("1.50"),
        "stream": iter([1, 2]),
        "loop": loop,
    }


def watchful():
    thing = noting(object)()
    thing.stored = 5
    cells = np.empty(1, dtype=object)
    cells[0] = thing
    return {
        "thing": thing,
        "kind": type(thing),
        "things": [thing, thing],
        "pair": (1, thing),
        "keyed": {thing: 1},
        "sorted_keyed": collections.OrderedDict({thing: 1}).keys(),
        "in_order": collections.OrderedDict({thing: 1}),
        "bag": {thing},
        "cells": cells,
        "moment": datetime.datetime(2020, 1, 1, tzinfo=Zone()),
        "factory": collections.defaultdict(lambda: touched.append("factory")),
        "generator": (touched.append("generator") for _ in "ab"),
        "function": lambda *_: touched.append("function"),
        "impostor": noting(object, "ndarray")(),
        "sublist": noting(list)([1, 2]),
        "subdict": noting(dict)(a=1),
        "subtext": noting(str, "str")("ab"),
        "subint": noting(int)(1),
        "subarray": np.ones(2).view(type("Sub", (np.ndarray,), hooks(["getitem", "repr", "len", "iter"]))),
    }


@pytest.fixture(scope="module")
def look(tmp_path_factory):
    """`look(code, **variables)` inspects, and checks that no object's code ran and no ordinary value changed."""
    namespace, values, others = {}, ordinary(), watchful()

    def look(code, **more):
        namespace.clear()
        namespace.update(values | others | more)
        names, before = list(namespace), pickle.dumps(values)
        touched.clear()
        result = inspect_python(host.services, code)
        assert (touched, list(namespace), pickle.dumps(values)) == ([], names, before), code
        return result

    with closing(
        LocalHost([tmp_path_factory.mktemp("project")], state=tmp_path_factory.mktemp("s"), ns=namespace)
    ) as host:
        yield look


def test_it_survives_read_only(make):
    tools = read_only(tools_for(make().host, optin="legacy"))
    assert [tool.__name__ for tool in tools if tool.group == "session"] == ["inspect_python", "list_vars"]


def test_the_list_gives_type_shape_and_a_short_value(look):
    lines = look("", np=np, long="x" * 10**6, huge=10**9999, _hidden=1, wide=list(range(10**6))).split("\n")
    assert {
        "n: int = 3",
        "numbers: list (3) = [3, 1, 2]",
        "grid: ndarray (2, 3) int64 = array([[0, 1, 2], [3, 4, 5]])",
        "tree: Tree = Tree(name='oak', height=20.5)",
        "thing: Noting = Noting(stored=5)",
        "generator: generator = <generator>",
        "huge: int = <an int of 33,216 bits>",
        "modules: np",
    } <= set(lines)
    assert len(lines) == len(ordinary()) + len(watchful()) + 4 and max(map(len, lines)) < 160
    assert not [line for line in lines if line.endswith("= ?")]


@pytest.mark.parametrize(
    "code",
    [
        *("n", "-n * 2 + 1", "n > 1 and text", "1 < n < 2", "not rows", "n if rows else 0", "n is None", "(n,)"),
        *("text[:5].lower()", "text.split(', ')", "'ell' in text", "len(text)", "rows[0]['tags'][-1]", "rows[::-1]"),
        *("list(rows[0].keys())", "rows[0].get('none', 0)", "'id' in rows[0]", "sorted(numbers, reverse=True)"),
        *("max(numbers)", "min(n, 1)", "sum(numbers) / len(numbers)", "round(2.567, 1)", "set(numbers)", "queue[0]"),
        *("[row['id'] for row in rows if row['tags']]", "[(k, v) for k, v in counts.items()]", "list(ordered)"),
        *("[tag for row in rows for tag in row['tags']]", "any(row['id'] > 1 for row in rows)", "groups['a']"),
        *("grid.shape", "grid.dtype", "grid[:, 1]", "grid[grid > 2]", "grid.sum(axis=0)", "grid.T[0].tolist()"),
        *("grid.mean()", "grid[0, 0] + 1", "tree", "tree.height", "type(tree).__name__", "day.year", "day", "price"),
        *("path.suffix", "len(things)", "cells.shape", "numbers.index(2)", "numbers == [3, 1, 2]", "int is float"),
        *("tree.__class__.__name__", "type(n) is int", "type(n) == int", "type(tree) != dict", "n in {1, 3}"),
        *("{'n': n, 'text': text}", "{k: len(v) for k, v in groups.items()}", "{row['id'] for row in rows}"),
        *("round(2.567, ndigits=1)", "[a for [a, b] in [(1, 2)]]", "max(numbers, default=0)"),
    ],
)
def test_the_safe_subset_agrees_with_python(look, code):
    assert look(code) == repr(eval(code, ordinary() | watchful()))


def test_what_is_stored_is_read_without_the_objects_help(look):
    assert [look(code) for code in ("thing.stored", "vars(thing)", "sublist[1]", "len(subdict)", "subdict.keys()")] == [
        *("5", "{'stored': 5}", "2", "1", "['a']")
    ]
    assert look("thing.__dict__") == "{'stored': 5}"
    assert look("dir(tree)") == "['height', 'name']"
    assert look("point", point=collections.namedtuple("Point", "x y")(1, 2)) == "Point(x=1, y=2)"
    assert look("color", color=enum.Enum("Color", "RED").RED) == "Color.RED"
    assert look("error", error=KeyError("k")) == "KeyError('k')"
    assert look("wide", wide=list(range(10**6))).endswith(" more]")


@pytest.mark.parametrize(
    "code",
    [
        *("n = 4", "del n", "n += 1", "(n := 4)", "import os", "n; n", "lambda: 1", "f'{thing}'", "%time n", "!true"),
        *("numbers.append(1)", "numbers.sort()", "groups.pop('a')", "groups.setdefault('z')", "buffer.clear()"),
        *("next(stream)", "list(stream)", "1 in stream", "[x for x in generator]", "sum(generator)", "[*stream]"),
        *("function()", "kind()", "sorted(numbers, key=function)", "exec('n')", "eval('n')", "print(n)", "-thing"),
        *("__import__('os')", "thing.computed", "thing.shape", "thing.absent", "thing[0]", "len(thing)", "thing == 1"),
        *("not thing", "numbers[thing]", "numbers[:subint]", "1 in things", "sorted(things)", "rows[0][thing]"),
        *("grid.sum(0, None, spare)", "grid.sum(axis=0, out=spare)", "grid.sort()", "grid.fill(0)", "path.unlink()"),
        *("'{0.computed}'.format(thing)", "'%s' % thing", "[0 for numbers[0] in [9]]", "[0 for tree.name in 'a']"),
        *("9 ** 9", "'a' * 9", "numbers * 9", "1 << 9", "grid[:, :, None] * grid[:, None, :]", "price + 1"),
        *("cells == 1", "cells.sum()", "moment > moment", "{thing}", "{thing: 1}", "{**subdict}", "kind == kind"),
    ],
)
def test_the_rest_is_refused_with_a_pointer(look, code):
    assert failed(result := look(code)) and result.endswith("Use run_python.")


CAUSES = {
    "tree == tree": "work with an object of class Tree, as that could run the object's own code",
    "sorted([1, [tree]])": "work with an object of class Tree, as that could run the object's own code",
    "price > 1": "work with a Decimal, as that sets flags in its context",
    "grid.sum(out=spare)": "pass this ndarray as an argument, as it could be written to",
    "max(counts, key=counts.get)": "take key=, as that would call a function",
    "sorted(numbers, key=abs)": "take key=, as that would call a function",
    "sum(numbers, 1)": "call sum() with these arguments; give it one value",
    "len()": "call len() with these arguments; give it one value",
    "print(n)": "print; an expression alone shows its value",
    "function()": "call function, which is defined in the session and could change something",
    "numbers.copy()": "call list.copy(), only its count, index",
    "counts.most_common()": "call Counter.most_common(), only its keys, values, items, get",
    "np.mean(grid)": "call numpy.mean(), which is not known to be harmless",
    "np.absent": "ask numpy for 'absent', which it does not store and may not have",
    "grid.flags": "read ndarray.flags, which is a property or a method and not a stored value",
    "n ** 2": "use that operator, only + - * / // % & | ~",
    "f'{n}'": "format strings",
    "[a for a, *b in [(1, 2)]]": "unpack with * or **",
    "n = 4": "run statements, only a single expression",
    "grid?": "run magics or shell commands",
}
MISTAKES = {
    "absent(1)": "NameError: name 'absent' is not defined",
    "text.absent()": "AttributeError: str has no attribute 'absent'",
    "type(tree).absent": "AttributeError: Tree has no attribute 'absent'",
    "grid.shape()": "TypeError: ndarray.shape is not a method",
    "counts.get()": "TypeError: get expected at least 1 argument",
    "counts.items(1)": "TypeError: items() takes no arguments",
    "[a for a, b in [numbers]]": "ValueError: cannot unpack this list of 3 into (a, b)",
    "n +": "SyntaxError: invalid syntax",
}


@pytest.mark.parametrize("code", CAUSES)
def test_a_refusal_names_its_cause(look, code):
    assert look(code, np=np) == f"ERROR: inspect_python does not {CAUSES[code]}. Use run_python."


@pytest.mark.parametrize("code", MISTAKES)
def test_a_mistake_is_not_called_a_refusal(look, code):
    assert (result := look(code)).startswith(f"ERROR: {MISTAKES[code]}") and "run_python" not in result


def test_the_usual_ways_to_ask_for_the_variables_list_them(look):
    assert look("dir()") == look("globals()") == look("%whos") == look("")


def test_mistakes_are_told_as_python_would(look):
    assert look("groups['z']") == look("factory['z']") == "ERROR: KeyError: 'z'"
    assert look("numbers[9]") == "ERROR: IndexError: list index out of range"
    assert look("absent").startswith("ERROR: NameError") and look("tree.absent").startswith("ERROR: AttributeError")


@pytest.mark.parametrize("code", ["{} in table", "{} not in table", "table[{}]", "table.get({}, 0)"])
def test_a_key_that_may_be_there_is_never_called_absent(look, code):
    keys = {
        "'a'": enum.StrEnum("Grade", "a").a,
        "(1, 2)": collections.namedtuple("Point", "x y")(1, 2),
        "1": decimal.Decimal(1),
    }
    for typed, key in keys.items():
        table = {key: 5, "plain": 6}
        assert look(code.format(typed), table=table).endswith("Use run_python.")
        assert look(code.format("'plain'"), table=table) in ("True", "False", "6")


def test_endless_work_is_refused(look, monkeypatch):
    monkeypatch.setattr("shalya.kernel.guest.safe_eval.SECONDS", 0.05)
    assert "takes over" in look("[0 for a in wide for b in wide if not b]", wide=list(range(10**4)))
    assert "members" in look("'a' in endless", endless=range(10**15))


def test_tables(look):
    pd = pytest.importorskip("pandas", reason="pandas is not installed")
    table = pd.DataFrame({"name": ["ash", "oak", "ash"], "height": [10, 20, 30]})
    original, thing = table.copy(), watchful()["thing"]
    for code in [
        *("table.shape", "list(table.columns)", "table.dtypes", "table.head(2)", "table.describe()", "len(table)"),
        *("table.iloc[0]", "table.loc[1, 'name']", "table['name'].value_counts()", "table.height.mean()"),
        *("table[(table.height > 10) & (table['name'] == 'ash')]", "table.isna().sum()", "table['name'].unique()"),
    ]:
        assert look(code, table=table) == repr(eval(code)), code
    assert "table: DataFrame (3, 2) = columns ['name', 'height']" in look("", table=table)
    for code in "table.pop('name')", "table.dropna(inplace=True)", "table.apply(function)", "table.to_dict(into=kind)":
        assert look(code, table=table).endswith("Use run_python.")
    assert look("table.absent", table=table).startswith("ERROR: AttributeError")
    assert table.equals(original)

    odd = pd.DataFrame({"cell": watchful()["cells"]})
    table.attrs["note"] = thing
    for value in odd, table:
        assert look("table.shape", table=value) == repr(value.shape)
        assert all(failed(look(code, table=value)) for code in ("table.head()", "table.iloc[0]", "table == 1"))
        assert look("table", table=value).startswith("<DataFrame") and look("", table=value)


FORMS = [
    *(f"{name}(@)" for name in ["len", "bool", "list", "tuple", "type", "dir", "vars", "repr", "any", "all", "abs"]),
    *(f"{name}(@)" for name in ["round", "sum", "sorted", "min", "max", "set"]),
    *(f"@.{name}" for name in ["shape", "computed", "stored", "dtype", "T", "real", "args", "year", "name"]),
    *("@.__class__", "@.__dict__", "@.__name__", "@.shape()", "@.stored()", "@.absent()", "@()", "type(@) == type(@)"),
    *("{@}", "{@: @}", "{x for x in @}", "{x: @ for x in @}"),
    *(f"@.{name}()" for name in ["keys", "values", "items", "sum", "lower", "tolist", "max"]),
    *(f"@.{name}(@)" for name in ["get", "count", "index", "sum", "startswith", "split"]),
    *(f"(@ {op} @)" for op in ["+", "*", "%", "&", "==", "<", "in", "is", "and", "or"]),
    *("@[@]", "@[@:@]", "@[@, @]", "(not @)", "(-@)", "[@, @]", "(@ if @ else @)", "max(@, @)", "round(@, @)"),
    *("[@ for x in @]", "[x for x, y in @]", "[x for x in @ if x]", "sorted(@, reverse=@)", "max(@, default=@)"),
]
LEAVES = st.sampled_from([*watchful(), *ordinary(), "0", "1", "'a'", "None"])


def filled(form, parts):
    parts = iter(parts)
    return re.sub("@", lambda _: f"({next(parts)})", form)


def every_form():
    for form in FORMS:
        for name in [*watchful(), *ordinary()]:
            for other in name, "'a'", "thing", "grid", "numbers":
                yield filled(form, [name, other, other])
                yield filled(form, [other, name, name])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_form_runs_any_objects_code(look):
    for code in sorted(set(every_form())):
        look(code)


@settings(max_examples=500)
@given(st.recursive(LEAVES, lambda inner: st.builds(filled, st.sampled_from(FORMS), st.tuples(inner, inner, inner))))
def test_no_nested_expression_does_either(look, code):
    look(code)

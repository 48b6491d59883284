"""The Python session, in each of its three places: a kernel of our own, a live namespace, and another's kernel."""

import asyncio
import json
import os
import signal
import site
import subprocess
import sys
import threading
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pexpect
import psutil
import pytest
import zmq
from conftest import Project
from jupyter_client.manager import start_new_kernel
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from waiting import gone, until

from shalya.core import failed
from shalya.core.cancel import Cancellation, current
from shalya.kernel.outputs import Outputs

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\n"
BAD_REPR = "class Bad:\n    def __repr__(self): 1 / 0\nBad()"
STUBBORN = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"

TOUR = """
call("view_file", "a.py"), call("ls"), call("add_root", ".")
call("replace_text", "a.py", {"oldText": "1", "newText": "2"}), call("create_file", "b.txt", "b")
call("grep", "one"), call("search_code", "one"), call("outline", "a.py"), call("find_files", "*.py")
cell = call("add_cell", "n.ipynb", "x = 1").split()[2]
call("edit_cell", "n.ipynb", cell, {"oldText": "1", "newText": "2"}), call("run_cell", "n.ipynb")
call("notebook_cells", "n.ipynb"), call("view_cell", "n.ipynb", cell)
call("run_python", "x * 2"), call("inspect_python", "x"), call("restart_kernel")
call("run_shell", "git init -q --bare .git/far && git remote add origin .git/far")
job = call("run_shell_bg", "sleep 600").split()[1]
call("shell_output", job), call("shell_stop", job), call("read_terminal")
call("git_commit", "First", "a.py"), call("git_status"), call("git_log"), call("git_checkout", "side", True)
call("create_file", "a.py", "x = 1"), call("git_diff"), call("git_stash")
call("git_remote", "push", True), call("git_divergence")
"""


def cancelled_soon(tool, *args):
    """What `tool` answers if it is cancelled a moment after it is called."""
    token = current.set(switch := Cancellation())
    threading.Timer(0.3, switch.cancel).start()
    try:
        return tool(*args)
    finally:
        current.reset(token)


def kernel_pid(project):
    return int(project.run_python("import os; os.getpid()"))


class Jupyter:
    """A user's own kernel, and their front end."""

    def __init__(self, manager, client):
        self.manager, self.client, self.file = manager, client, manager.connection_file

    def cell(self, code):
        """What the user sees of running `code`: a list of (message type, text)."""
        seen = []

        def hear(message):
            content = message["content"]
            text = content.get("text") or content.get("data", {}).get("text/plain") or content.get("traceback")
            seen.extend([(message["msg_type"], text)] if text else [])

        while self.client.iopub_channel.socket.poll(20):  # other clients' output, which would crowd out this cell's
            self.client.iopub_channel.socket.recv_multipart()
        self.client.execute_interactive(code, output_hook=hear, timeout=120)
        return seen


@contextmanager
def running_jupyter(folder):
    env = {**os.environ, "HOME": str(folder), "SHALYA_STATE": str(folder / "state")}
    manager, client = start_new_kernel(env=env, cwd=str(folder))
    try:
        yield Jupyter(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    with running_jupyter(tmp_path_factory.mktemp("jupyter")) as jupyter:
        yield jupyter


@pytest.fixture(scope="module", params=["own", "ns", "attached"])
def python(request, tmp_path_factory):
    """One session for each place, shared by the tests that leave it in working order."""
    options = {"ns": {}} if request.param == "ns" else {}
    if request.param == "attached":
        options = {"kernel": request.getfixturevalue("jupyter").file}
    project = Project(tmp_path_factory.mktemp("project").resolve(), state=tmp_path_factory.mktemp("state"), **options)
    yield project
    project.host.close()


@pytest.fixture
def brisk(monkeypatch):
    """Less patience, for the tests in which waiting is bound to be in vain."""
    for module in "ipykernel", "session":
        monkeypatch.setattr(f"shalya.kernel.{module}.GRACE", 2)


# Wherever the code runs


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("print('a'); print('b')\n1 + 1", "a\nb\n2"),
        ("x = 1", "[no output]"),
        ("", "[no output]"),
        ("1 + 1;", "[no output]"),
        ("import sys; print('careful', file=sys.stderr)", "careful"),
        ("print('ERROR: only a log line')", "[no error]\nERROR: only a log line"),
        ("print('\\x1b[31mred\\x1b[0m'); print('10%\\r100%')", "red\n100%"),
        ("print('é😀 \\ud800')", "é😀 \\ud800"),
        ("import asyncio\nawait asyncio.sleep(0, 'awaited')", "'awaited'"),
        ("!echo from a shell", "from a shell"),
        ("from IPython.display import display\ndisplay('shown')\n", ("'shown'", "shown")),
    ],
)
def test_results_hold_prints_and_the_last_value(python, code, result):
    assert python.run_python(code) in ([result] if isinstance(result, str) else result)


def test_input_fails_at_once(python):
    for code in 'input("? ")', "import getpass; getpass.getpass()":
        result = python.run_python(code)
        assert failed(result) and "there is no stdin" in result.split("\n")[0]
    assert python.run_python("1+1") == "2"


@pytest.mark.parametrize(
    "code", ["while True: pass", "await asyncio.sleep(600)", "await asyncio.sleep(0)\nwhile True: pass"]
)
def test_a_timeout_interrupts_and_keeps_the_variables(python, code):
    python.run_python("import asyncio; k=5")
    result = python.run_python(f"print('begun')\n{code}", timeout=1)
    assert result.startswith("ERROR: timed out after 1 s and was interrupted; the variables are kept\nbegun\n")
    assert python.run_python("k") == python.inspect_python("k") == "5"


def test_tracebacks_are_short_and_clean(python):
    python.run_python("def share(n):\n    return 1 / n")
    lines = python.run_python("print('before')\nshare(0)").split("\n")
    assert [line.partition(", ")[2] if line.startswith("  Cell ") else line for line in lines] == [
        *("ERROR: ZeroDivisionError: division by zero", "before", "Traceback (most recent call last):"),
        *("line 2, in <module>", "    share(0)", "line 2, in share", "    return 1 / n"),
        "ZeroDivisionError: division by zero",
    ]


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("def ping(n): pong(n)\ndef pong(n): 1 / n, ping(n - 1)\nping(100)", "ZeroDivisionError"),
        ("raise ValueError('x' * 10**7)", "ValueError: xxx"),
        ("def f(:", "SyntaxError"),
        ("  x = 1\n y = 2", "IndentationError"),
        ("raise ExceptionGroup('both', [KeyError(1), OSError(2)])", "ExceptionGroup: both"),
        ("raise SystemExit(2)", "SystemExit: 2"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("%no_such_magic", "UsageError"),
        ("class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd", ""),
        ("try: 1 / 0\nexcept Exception as error: raise KeyError('k') from error", "KeyError: 'k'"),
    ],
)
@pytest.mark.filterwarnings("ignore:To exit")
def test_any_exception_is_a_short_failure(python, code, start):
    result = python.run_python(code)
    assert result.startswith(f"ERROR: {start}") and len(result) < 6000 and "\x1b" not in result
    ipythons_own_words = start.startswith(("ExceptionGroup", "SystemExit"))  # printed, not sent as an error
    assert ipythons_own_words or ("/IPython/" not in result and "ipykernel" not in result)
    assert python.run_python("'well'") == "'well'"


@pytest.mark.parametrize("ending", ["plt.show()", "None", "plt.title('t');"])
def test_a_plot_is_media(python, ending):
    result = python.run_python(PLOT + ending)
    assert [(item.mime, item.data[:4]) for item in result.media] == [("image/png", b"\x89PNG")], result
    assert len(result) < 500 and not python.run_python("1").media


@pytest.mark.parametrize(
    "code", ["print('x' * 19_999_999)", "for _ in range(2000): print('x' * 9999, flush=True)"], ids=["once", "often"]
)
def test_a_flood_keeps_its_ends_and_counts_the_rest(python, code):
    result = python.run_python(f"print('first')\n{code}\nprint('last')")
    if python.host.services.options.kernel and "[the kernel dropped " in result:
        return  # which only a shared kernel may do, as the next test shows
    assert result.startswith("first\n") and result.endswith("\nlast") and len(result) <= 24_000
    assert "[19,600,011 characters not kept" in python.view_file(result.card["full"], start=1 if "19" in code else 21)


def test_no_output_is_lost_in_silence_to_a_reader_that_falls_behind(python, monkeypatch):
    add, pauses, shared = Outputs.add, [2], python.host.services.options.kernel
    monkeypatch.setattr(Outputs, "add", lambda *args: (time.sleep(pauses.pop() if pauses else 0), add(*args)))
    result = python.run_python("for n in range(2000): print(n, 'x' * 999, flush=True)\n'the end'")
    if not (shared and "[the kernel dropped " in result):
        assert result.endswith("\n'the end'") and "\n1999 x" in result and "dropped" not in result


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["'\0'"], "escape"), (["'\ud800'"], "escape"), (["1", -1], "timeout"), (["#" * 6_000_000], "from a file")],
    ids=["nul", "surrogate", "negative", "huge"],
)
def test_junk_is_refused_with_its_cause(python, arguments, words):
    assert failed(result := python.run_python(*arguments)) and words in result


def test_calls_from_many_threads_get_their_own_output(python):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(python.run_python, [f"print({n})\n{n} * 2" for n in range(16)])
    assert list(results) == [f"{n}\n{n * 2}" for n in range(16)]


def test_inspect_python_sees_the_session(python):
    python.run_python("from collections import defaultdict\ngroups = defaultdict(list, a=[1, 2])")
    assert "groups: defaultdict (1) = defaultdict({'a': [1, 2]})" in python.inspect_python().split("\n")
    assert python.list_vars() == python.inspect_python()
    assert python.inspect_python("groups['b']") == "ERROR: KeyError: 'b'"
    assert python.run_python("list(groups)") == "['a']"


@pytest.fixture
def ctrl_c():
    """Python's usual handler, which a run that a script starts in the background does not have."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_the_code_and_passes(python, ctrl_c):
    flag = python.root / "spinning"
    threading.Thread(target=lambda: (until(flag.exists), os.kill(os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        python.run_python(f"k = 7\nopen({str(flag)!r}, 'w').close()\nwhile True: pass")
    assert python.run_python("k", timeout=30) == "7"


@pytest.mark.parametrize("moment", ["half sent", "sent"])
def test_ctrl_c_as_the_code_is_sent_stops_it(python, moment, monkeypatch, brisk):
    python.run_python("k = 8")
    send_frames, send_to_thread = zmq.Socket.send_multipart, asyncio.run_coroutine_threadsafe

    def to_kernel(socket, frames, *args, **options):
        if b"while True" not in bytes(frames[-1]):
            return send_frames(socket, frames, *args, **options)
        if moment == "sent":
            send_frames(socket, frames, *args, **options)
        else:
            socket.send(frames[0], zmq.SNDMORE)
        raise KeyboardInterrupt

    def to_thread(*args):
        send_to_thread(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(zmq.Socket, "send_multipart", to_kernel)
        patch.setattr(asyncio, "run_coroutine_threadsafe", to_thread)
        python.run_python("while True: pass")
    assert python.run_python("k", timeout=30) == "8"


def test_run_cell_stores_valid_outputs(python):
    sources = ["rows = 3\nprint('a', flush=True)\nprint('b')", "rows * 2", PLOT + "plt.show()", "1 / 0", "rows = 0"]
    cells = [new_markdown_cell("# Study"), *(new_code_cell(text, id=f"c{n}") for n, text in enumerate(sources))]
    nbformat.write(new_notebook(cells=cells), path := python.root / "study.ipynb")

    assert python.run_cell("study.ipynb", "c0") == "ran cell c0\n--- c0\na\nb"
    assert [len(cell.outputs) for cell in nbformat.read(path, 4).cells[1:]] == [1, 0, 0, 0, 0]
    result = python.run_cell("study.ipynb")
    assert result.startswith("ERROR: cell c3 failed: ZeroDivisionError: division by zero\n") and len(result.media) == 1

    nbformat.validate(json.loads(path.read_text()))
    prints, value, plot, error, unreached = nbformat.read(path, 4).cells[1:]
    assert prints.outputs == [{"output_type": "stream", "name": "stdout", "text": "a\nb\n"}]
    assert value.outputs[0].data == {"text/plain": "6"}
    assert value.execution_count == value.outputs[0].execution_count == prints.execution_count + 1
    assert "image/png" in plot.outputs[-1].data and error.outputs[0].ename == "ZeroDivisionError"
    assert (unreached.outputs, unreached.execution_count, python.inspect_python("rows")) == ([], None, "3")


# A kernel of our own


def test_the_kernel_starts_at_first_use_and_leaves_nothing(make, tmp_path, monkeypatch):
    (deep := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    me = psutil.Process()
    before = set(me.children(recursive=True)), threading.active_count(), me.num_fds()
    project = make({"random.py": "1 / 0", "mine.py": "x = 4"}, env={"GREETING": "hello"})
    assert (project.inspect_python(), project.inspect_python("1 + 1")) == ("[no variables]", "2")
    assert set(me.children(recursive=True)) == before[0]

    printed = project.run_python("import os, mine\nprint(os.getcwd(), os.environ['GREETING'], mine.x)")
    assert printed.partition("\nchanged: __pycache__")[0] == f"{project.root} hello 4"
    assert project.run_python("os.system('seq 3');") == "1\n2\n3"
    assert project.run_python(BAD_REPR).startswith("ERROR: ZeroDivisionError")
    assert "Docstring" in project.run_python("len?")
    child = int(project.run_python("import subprocess\nsubprocess.Popen(['sleep', '600']).pid"))
    project.run_python("unclosed = open('log.txt', 'w')\nunclosed.write('kept')")
    pid = kernel_pid(project)
    project.host.close()
    until(lambda: gone(pid) and gone(child))
    assert project.read("log.txt") == b"kept" and not list(deep.iterdir())
    assert {path.name for path in project.root.iterdir()} <= {"random.py", "mine.py", "log.txt", "__pycache__"}
    assert set(me.children(recursive=True)) <= before[0]
    assert threading.active_count() <= before[1] and me.num_fds() <= before[2]


def test_the_kernel_keeps_no_copy_of_what_was_printed(make):
    code = "print('x' * 1000)\nstr(get_ipython().history_manager.outputs).count('x' * 1000)"
    assert make().run_python(code).endswith("x\n0")


def test_code_that_holds_the_gil_from_the_start_is_interrupted(make):
    project = make()
    project.run_python("import re, sys; sys.setswitchinterval(10); slow = re.compile('(a+)+$')")
    assert "was interrupted" in project.run_python("slow.match('a' * 60 + 'b')", timeout=1)


def test_the_kernel_follows_change_dir(make):
    project = make({"sub/a.txt": "", "other/b.txt": ""})
    project.run_python("import os; os.chdir('other')")
    assert project.run_python("os.listdir()") == "['b.txt']"
    project.change_dir("sub")
    assert project.run_python("os.listdir()") == "['a.txt']"


def test_a_front_ends_messages_are_followed(make):
    project = make()
    code = "from IPython.display import *\nprint('old')\nclear_output(wait=True)\nbar = display(1, display_id=True)\n"
    assert project.run_python(code + "bar.update(2)") == "2"
    assert project.run_python(code + "print('below')\nbar.update(2)") == "2\nbelow"
    assert project.run_python("bar.update(3)") == "3"
    many = project.run_python("for n in range(100): display(f'{n:9999}')\n'end'")
    assert many.endswith(" 99'\n'end'") and "outputs not kept" in project.grep("not kept", many.card["full"])
    assert project.run_python("HTML('x' * 10**7)").endswith("[left out: text/html]")
    chatter = "lambda: [print(n, flush=True) for n in range(1500)] and open('said', 'w').close()"
    project.run_python(f"import threading\nthreading.Thread(target={chatter}).start()")
    until((project.root / "said").exists)
    assert project.run_python("print('mine')") == "mine"


def test_the_projects_virtualenv_is_used_if_it_has_ipykernel(make):
    project = make({"src/a.txt": ""})
    venv.create(project.root / ".venv", symlinks=True)
    project.change_dir("src")
    assert project.run_python("import sys; print(sys.prefix)") == sys.prefix
    assert "No module named 'ipykernel'" in project.run_python("import only_there").split("\n")[0]

    packages = next(project.root.glob(".venv/lib/*/site-packages"))
    for package in Path(site.getsitepackages()[0]).iterdir():
        if "shalya" not in package.name and package.suffix != ".pth":
            (packages / package.name).symlink_to(package)
    (packages / "only_there.py").write_text("x = 1")
    project.restart_kernel()
    code = "import only_there, shutil, sys; print(sys.prefix, shutil.which('python'))"
    assert project.run_python(code) == f"{project.root}/.venv {project.root}/.venv/bin/python"
    complaint = (
        f"ERROR: ModuleNotFoundError: No module named 'shalya' (the kernel runs {project.root}/.venv/bin/python)\n"
    )
    assert project.run_python("import shalya").startswith(complaint)
    assert project.inspect_python("only_there.x") == "1"


def test_a_kernel_that_cannot_start_says_why(make):
    project = make({"broken/zmq.py": "raise ImportError('no sockets today')"})
    project = make(root=project.root, env={"PYTHONPATH": str(project.root / "broken")})
    assert (
        project.run_python("1")
        == f"ERROR: the kernel did not start with {sys.executable}: ImportError: no sockets today"
    )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (STUBBORN, "timed out after 1 s and ignored the interrupt, so the kernel was replaced"),
        ("import os; os._exit(3)", "the kernel died (exit 3)"),
        ("import os; os.kill(os.getpid(), 9)", "the kernel died (Killed"),
        ("exit()", "the code made the kernel exit"),
    ],
    ids=["stubborn", "exits", "killed", "quits"],
)
def test_a_lost_kernel_is_replaced_and_the_result_says_so(make, code, cause, brisk):
    project = make()
    pid = kernel_pid(project)
    result = project.run_python(code, timeout=1 if code == STUBBORN else 0)
    assert result.startswith(f"ERROR: {cause}") and "the variables are lost" in result and gone(pid)
    assert project.run_python("'os' in dir()") == "False"


def test_a_death_between_calls_is_reported(make):
    project = make()
    os.kill(pid := kernel_pid(project), signal.SIGKILL)
    until(lambda: gone(pid))
    result = project.run_python("open('ran', 'w')")
    assert result.startswith("ERROR: the kernel died") and not (project.root / "ran").exists()
    assert project.run_python("1") == "1"


@pytest.mark.parametrize("way_out", ["restart", "close"])
def test_a_restart_or_close_ends_the_call_in_progress(make, way_out, brisk):
    project = make()
    pid = kernel_pid(project)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(project.run_python, "open('begun', 'w').close()\n" + STUBBORN)
        until((project.root / "begun").exists)
        if way_out == "restart":
            assert "busy" in project.inspect_python()
            assert cancelled_soon(project.run_python, "1", 10) == "ERROR: cancelled"
            assert project.restart_kernel().startswith("restarted") and project.inspect_python() == "[no variables]"
        else:
            project.host.close()
        assert failed(call.result(60)) and gone(pid)


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"], ids=["exit", "killed"])
def test_no_kernel_outlives_its_hosts_process(tmp_path, ending):
    script = f"""
import os
from shalya.host import LocalHost
from shalya.tools.session import run_python
print(run_python(LocalHost(['.']).services, 'import os; os.getpid()'), flush=True)
{ending}"""
    pid = int(subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=90).stdout)
    until(lambda: gone(pid))


# A live namespace


def test_ns_is_shared_and_the_process_is_left_as_it_was(make):
    def globals_of_note():
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        return (
            sys.stdout,
            sys.stdin,
            sys.displayhook,
            sys.excepthook,
            sys.modules["__main__"],
            input,
            shell,
            sys.path[:],
        )

    namespace, before, threads = {"rate": 3}, globals_of_note(), set(threading.enumerate())
    project = make(ns=namespace)
    assert project.run_python("def scale(n): return n * rate\nscale(2)") == "6"
    namespace["rate"] = 10
    assert (namespace["scale"](2), project.inspect_python("rate")) == (20, "10")
    assert failed(project.restart_kernel()) and project.run_python("callable(exit)") == "True"
    project.host.close()
    assert set(namespace) == {"rate", "scale", "__builtins__"} and globals_of_note() == before
    until(lambda: set(threading.enumerate()) <= threads)


def test_ns_hides_a_value_after_a_semicolon_as_a_kernel_does(make):
    project = make(ns={})
    assert project.run_python("1;") == project.run_python("1;  # hidden") == "[no output]"
    assert project.run_python("1  # shown;") == "1"
    assert project.run_python("x = 1; (").startswith("ERROR: SyntaxError")


def test_ns_returns_from_code_that_cannot_be_interrupted(make, capsys):
    namespace, stdout = {"gate": threading.Event()}, sys.stdout
    project = make(ns=namespace)
    result = project.run_python("print('waiting')\ngate.wait()\nwhile True: pass", timeout=1)
    assert result.startswith("ERROR: timed out after 1 s; the code is still running") and result.endswith("\nwaiting")
    print("ours")
    assert (project.run_python("print('next')"), capsys.readouterr().out) == ("next", "ours\n")
    namespace["gate"].set()
    until(lambda: sys.stdout is stdout)


def test_ns_inside_jupyter_leaves_that_kernel_alone(jupyter):
    jupyter.cell("import sys\nfrom shalya.host import LocalHost\nfrom shalya.tools.session import run_python")
    jupyter.cell("def state(): return get_ipython(), sys.stdout, sys.modules['__main__'], In, Out, exit, sys.ps1")
    jupyter.cell("live, mine, before = LocalHost(['.'], ns=globals()), 20, state()")

    def ran(code, timeout=0):
        assert jupyter.cell(f"result = run_python(live.services, {code!r}, {timeout})") == []
        return json.loads(jupyter.cell("import json; print(json.dumps([result, len(result.media)]))")[0][1])

    assert ran("theirs = mine + 1\nprint('printed')\ndisplay('shown')\ntheirs") == ["printed\n'shown'\n21", 0]
    assert ran(PLOT + "plt.show()")[1] == ran(PLOT + "None")[1] == 1
    assert "no stdin" in ran("input()")[0] and ran("exit()")[0].startswith("ERROR: SystemExit")
    assert ran(BAD_REPR)[0].startswith("ERROR: ZeroDivisionError")
    assert ran("while True: pass", 0.5)[0].startswith("ERROR: timed out")
    assert "still running" in ran("import threading\ngate = threading.Event()\ngate.wait()", 0.5)[0]

    assert jupyter.cell("print('out')\ndisplay('seen')\ntheirs") == [
        *(("stream", "out\n"), ("display_data", "'seen'"), ("execute_result", "21"))
    ]
    assert [kind for kind, _ in jupyter.cell("plt.plot([1]);") + jupyter.cell("1 / 0")] == ["display_data", "error"]
    jupyter.cell("gate.set(); live.close()")
    until(lambda: jupyter.cell("all(a is b for a, b in zip(state(), before))") == [("execute_result", "True")])


IPYTHONS_SYNTAX = f"""
import os, pandas
from shalya import LocalHost, tools_for
host = LocalHost(['.'], ns=globals())
run = next(tool for tool in tools_for(host) if tool.__name__ == 'run_python')
df = pandas.DataFrame([1])
for code, wanted in [
    ('%pwd', os.getcwd()),
    ('%cd .', os.getcwd()),
    ('%time timed = len(df)', 'Wall time'),
    ('%%time\\ntimed + 41', '42'),
    ('#| hide\\n%%bash\\necho $((6 * 7))', '42'),
    ('!echo {{timed + 41}}', '42'),
    ('lines = !seq 2\\nlines', "['1', '2']"),
    ('%%capture held\\nprint(42)', '[no output]'),
    ('held.stdout', '42'),
    ('%who DataFrame', 'df'),
    ('%matplotlib inline', '[no output]'),
    ('df.head?', 'Return the first'),
    ('import asyncio\\nawait asyncio.sleep(0, 42)', '42'),
]:
    assert wanted in (result := run(code)) and not result.startswith('ERROR'), (code, result)
assert run('%time 1 / 0').startswith('ERROR: ZeroDivisionError')
for ending in 'plt.show()', 'None':
    assert len((result := run({PLOT!r} + ending)).media) == 1 and 'Warning' not in result, result
"""
USERS_SHELL = f"""
users = get_ipython()
users.register_magic_function(lambda line: line.upper(), magic_name='shout')
count = users.execution_count
{IPYTHONS_SYNTAX}
assert run('%shout hi') == "'HI'"
host.close()
import IPython
assert get_ipython() is IPython.get_ipython() is users and users.execution_count == count
assert users.payload_manager.read_payload() == []
"""


def test_ipythons_syntax_works_through_ns_in_plain_python_without_fastcore(tmp_path):
    program = "import sys\nsys.modules.update(fastcore=None, execnb=None)\n" + IPYTHONS_SYNTAX
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=150)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_ipythons_syntax_works_through_ns_in_jupyter(jupyter):
    assert jupyter.cell(USERS_SHELL) == []
    assert jupyter.cell("%shout mine") == [("execute_result", "'MINE'")]
    assert [kind for kind, _ in jupyter.cell("plt.plot([1]);")] == ["display_data"]


def test_ipythons_syntax_works_through_ns_in_a_terminal(tmp_path):
    (tmp_path / "session.py").write_text(USERS_SHELL)
    arguments = ["-m", "IPython", "--simple-prompt", "--colors=nocolor", f"--ipython-dir={tmp_path}"]
    with pexpect.spawn(sys.executable, arguments, cwd=tmp_path, encoding="utf-8", timeout=150, echo=False) as terminal:
        terminal.expect_exact("In [1]: ")
        seen = []
        for number, line in enumerate(["exec(open('session.py').read())", "!echo $timed", "timed + 1"], 2):
            terminal.sendline(line)
            terminal.expect_exact(f"In [{number}]: ")
            seen.append(terminal.before.strip())
    assert seen == ["", "1", "Out[3]: 2"]


# Another's kernel


def test_an_attached_kernel_is_shared_and_never_shut_down(make, jupyter):
    jupyter.cell("mine = 20")
    project = make(kernel=jupyter.file)
    assert project.run_python("theirs = mine + 1; theirs") == "21"
    assert failed(project.restart_kernel())
    project.host.close()
    assert jupyter.cell("theirs") == [("execute_result", "21")]
    assert sum(len(text) for _, text in jupyter.cell("print('x' * 999_999)")) == 10**6


@pytest.mark.parametrize("place", ["ns", "kernel"])
def test_a_restart_that_is_refused_leaves_a_running_call_alone(make, request, place):
    project = make(ns={}) if place == "ns" else make(kernel=request.getfixturevalue("jupyter").file)
    begun, go = project.root / "begun", project.root / "go"
    code = f"import os, time\nopen('{begun}', 'w').close()\nwhile not os.path.exists('{go}'): time.sleep(0.01)\n7"
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(project.run_python, code, 30)
        until(begun.exists)
        assert "the user's own" in project.restart_kernel()
        go.touch()
        assert call.result(60).split("\n")[0] == "7"


def test_an_attached_kernel_runs_a_cell_beside_its_notebook_and_comes_back(make, jupyter):
    project, home = make({"study/d.txt": "here"}, kernel=jupyter.file), jupyter.cell("import os; os.getcwd()")
    assert "\n'here'" in project.run_cell("study/n.ipynb", source="open('d.txt').read()")
    assert jupyter.cell("os.getcwd()") == home


def test_an_attached_kernels_owner_is_not_interrupted(make, jupyter, brisk):
    project = make(kernel=jupyter.file)
    begun, release = project.root / "begun", project.root / "release"
    code = f"import os, time\nopen({str(begun)!r}, 'w')\nwhile not os.path.exists({str(release)!r}): time.sleep(0.02)"
    with ThreadPoolExecutor(1) as pool:
        cell = pool.submit(jupyter.cell, code)
        until(begun.exists)
        result = project.run_python("intruded = True", timeout=0.1)
        withdrawn = cancelled_soon(project.run_python, "intruded = True", 10)
        release.touch()
        assert withdrawn == "ERROR: cancelled"
        assert "busy" in result and cell.result(60) == []
    assert project.run_python("'intruded' in dir()") == "False"


def test_an_attached_kernel_that_dies_is_reported_and_found_again(make, tmp_path, brisk):
    with running_jupyter(tmp_path) as jupyter:
        project = make(kernel=jupyter.file)
        assert project.run_python("import os; os._exit(1)").startswith("ERROR: the attached kernel died")
        assert project.run_python("1").startswith("ERROR: no kernel is listening")
        jupyter.manager.restart_kernel(now=True)
        until(lambda: project.run_python("1") == "1")


@pytest.mark.parametrize("content", [None, "not json", "[]", "{}"])
def test_a_bad_connection_file_is_named(make, tmp_path, content):
    if content:
        (tmp_path / "kernel.json").write_text(content)
    result = make(kernel=tmp_path / "kernel.json").run_python("1")
    assert result.startswith(f"ERROR: cannot use {tmp_path}/kernel.json as a kernel's connection file")


# Every tool, from inside Jupyter


def test_all_tools_work_inside_a_jupyter_kernel(make, jupyter):
    project = make({"a.py": "def one():\n    return 1\n"})
    subprocess.run(
        "git init -q && git config user.name T && git config user.email t@example.com", shell=True, cwd=project.root
    )
    code = f"""
import asyncio, json, shalya.host, shalya.tools
asyncio.get_running_loop()
with shalya.host.LocalHost([{str(project.root)!r}], web=False) as host:
    tools, results = {{tool.__name__: tool for tool in shalya.tools.tools_for(host, optin="all")}}, {{}}
    def call(name, *args):
        results[name] = tools[name](*args)
        return results[name]
    exec({TOUR!r})
print(json.dumps([[tool.__name__ for tool in shalya.tools.tools_for(host)], results]))"""
    [(kind, text)] = jupyter.cell(code)
    assert kind == "stream", text
    defaults, results = json.loads(text)
    assert len(defaults) == 28 and set(defaults) <= set(results)
    assert {name: result for name, result in results.items() if failed(result)} == {}
    assert (results["run_python"], results["inspect_python"]) == ("4", "2")

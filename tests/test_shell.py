"""A command in the foreground: what it starts with, what comes back, and how it is kept from hanging a turn."""

import asyncio
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import id_in, pids_in, start_the_clock_at
from hypothesis import example, given
from hypothesis import strategies as st
from waiting import gone, until

from shalya.core import failed
from shalya.sandbox.secrets import Masker, masked, secrets_in
from shalya.shell.log import PART


def test_each_call_is_a_fresh_bash_in_the_working_folder(make):
    project = make({"sub/a": ""})
    assert project.run_shell("cd sub; export KEPT=1; [[ $BASH_VERSION ]]") == "exit 0"
    assert project.run_shell('pwd; echo "[$KEPT]"') == f"exit 0\n{project.root}\n[]"
    assert project.run_shell("ls", cwd="sub") == "exit 0\na"
    project.change_dir("sub")
    assert project.run_shell("ls") == "exit 0\na"
    assert "outside the roots" in project.run_shell("ls", cwd="/")
    assert "not a folder" in project.run_shell("ls", cwd="a")


def test_sh_serves_where_there_is_no_bash(make, tmp_path, monkeypatch):
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert make().run_shell("echo $0") == "exit 0\nsh"


def test_a_failure_leads_with_its_exit_and_keeps_both_streams_in_order(make):
    project = make()
    assert project.run_shell("echo a; echo b >/dev/stderr; echo c; exit 3") == "ERROR: exit 3\na\nb\nc"
    assert project.run_shell("kill -9 $$") == "ERROR: exit 137"


def test_nothing_waits_for_a_person(make, monkeypatch):
    for name in "EDITOR", "GIT_EDITOR", "GIT_ASKPASS", "PAGER":
        monkeypatch.setenv(name, "sleep 300;")
    project = make()
    assert project.run_shell("cat; echo end") == "exit 0\nend"
    assert failed(project.run_shell("read answer </dev/tty"))
    assert "empty commit message" in project.run_shell("git init -q; git commit --allow-empty")
    assert "prompts disabled" in project.run_shell("printf 'protocol=https\nhost=localhost\n' | git credential fill")


def test_a_pager_is_never_started(make):
    project, log = make(), "git -c core.pager='less -+F' log"
    project.run_shell("git init -q; git commit --allow-empty -m First")
    assert "First" in project.run_shell(log)
    project.run_shell_bg(log, tty=True)
    (notice,) = project.host.notices(wait=30)
    assert "exit 0" in notice.text and "First" in notice.text


def test_variables_come_from_the_process_the_login_shell_and_the_host(make, home, monkeypatch):
    (home / ".profile").write_text(
        'echo Welcome; echo x >>"$HOME/logins"; sleep 20 &\n'
        "export PATH=/from/login:$PATH FROM_LOGIN='a\nb' SHARED=login VIRTUAL_ENV=/other\n"
    )
    for name, value in {"SHELL": "/bin/sh", "SHARED": "process", "GIVEN": "process", "VIRTUAL_ENV": "/venv"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", "/venv/bin:/usr/bin:/bin")
    project = make(env={"GIVEN": "host"})
    assert project.run_shell('echo "$FROM_LOGIN" $SHARED $GIVEN $VIRTUAL_ENV') == "exit 0\na\nb process host /venv"
    assert project.run_shell("echo $PATH").startswith("exit 0\n/venv/bin:/from/login:")
    monkeypatch.setenv("SHARED", "later")
    assert project.run_shell("echo $SHARED") == "exit 0\nlater"
    assert (home / "logins").read_text() == "x\n"


def test_a_profile_that_fails_costs_only_its_own_variables(make, home, monkeypatch):
    (home / ".profile").write_text("exit 1")
    monkeypatch.setenv("SHELL", "/bin/sh")
    assert make().run_shell("echo ok") == "exit 0\nok"


def test_a_command_is_told_its_folder_repository_and_conversation(make):
    project, ask = (
        make({"app/.git/HEAD": "", "app/src/a": ""}),
        "echo $SHALYA_CWD,$SHALYA_GIT_ROOT,$SHALYA_CONVERSATION_ID",
    )
    conversation = os.path.basename(project.host.state)
    assert project.run_shell(ask, cwd="app/src") == f"exit 0\n{project.root}/app/src,{project.root}/app,{conversation}"


def test_a_command_reaches_the_shell_byte_for_byte(make):
    project = make()
    assert project.run_shell("""printf '%s\\n' 'a!b' "c!=d" """) == "exit 0\na!b\nc!=d"
    for body in "$x `y` \\n !! 'é' \"\t\r\n", "long $line \\ é\n" * 30_000:
        assert project.run_shell(f"cat >out <<'END'\n{body}END\ncat").startswith("exit 0\nchanged: out")
        assert project.read("out") == body.encode()
    assert "-x: command not found" in project.run_shell("-x")


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (r"\033[35mok\033[0m\n", "ok"),
        (r"10%%\r50%%\r100%%\r\ndone", "100%\ndone"),
        (r"\033]0;title\007|\b/\bok", "ok"),
        (r"caf\303\251 \377\0", "café �␀"),
    ],
)
def test_output_is_decoded_and_cleaned(make, printed, shown):
    assert make().run_shell(f"printf '{printed}'") == f"exit 0\n{shown}"


def test_secrets_are_masked_everywhere(make, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_0123456789")
    project = make(env={"DB_PASSWORD": "correct horse", "KEYBOARD": "dvorak-uk", "SSH_KEY": "/home/me/id"})
    shown = project.run_shell("echo $GITHUB_TOKEN $DB_PASSWORD $KEYBOARD $SSH_KEY ${#GITHUB_TOKEN}")
    assert shown == "exit 0\n[masked GITHUB_TOKEN] [masked DB_PASSWORD] dvorak-uk /home/me/id 14"
    assert project.run_shell("printf ghp_012; sleep 0.3; echo 3456789") == "exit 0\n[masked GITHUB_TOKEN]"
    project.run_shell_bg("echo ghp_0123456789", persist=True)
    told = (
        project.host.notices(wait=30)[0].text + project.read_terminal() + project.shell_list() + project.environment()
    )
    stored = b"".join(path.read_bytes() for path in Path(project.host.state).rglob("*") if path.is_file())
    assert "ghp_0123456789" not in told + stored.decode()
    assert project.run_shell("echo $GITHUB_TOKEN | grep --color=always 345") == "exit 0\n[masked GITHUB_TOKEN]"


@given(st.lists(st.sampled_from(["sk-12345678", "sk-123", "s", " ", "45678", "me:", "-9Z"])), st.integers(1, 12))
@example(["sk-12345678", "-9Z"], 1)
@example(["me:", "sk-12345678", "-9Z"], 1)
def test_masking_does_not_depend_on_how_output_arrives(pieces, size):
    secrets = secrets_in({"API_KEY": "sk-12345678", "NEW_KEY": "sk-12345678-9Z", "AUTH": "me:sk-12345678-9Z"})
    text = "".join(pieces)
    masker = Masker(secrets)
    passed = [masker.feed(text[start : start + size].encode()) for start in range(0, len(text), size)]
    assert b"".join([*passed, masker.flush()]).decode() == masked(text, secrets)


def test_a_slow_command_moves_to_the_background(make, monkeypatch):
    project = make(shell_wait=0.1)
    start_the_clock_at("so far", monkeypatch)
    result = project.run_shell("echo so far; until [ -e go ]; do sleep 0.05; done; echo the rest")
    assert result.startswith("moved to background cmd_") and result.endswith("\nso far")
    project.write({"go": ""})
    (notice,) = project.host.notices(wait=30)
    assert notice.id == id_in(result)
    assert project.shell_output(notice.id) == "exit 0\nthe rest\nchanged: go (new)"


def test_a_timeout_outlasts_shell_wait_and_moves_at_the_cap(make, monkeypatch):
    project = make(shell_wait=0.01)
    assert project.run_shell("sleep 0.2; echo done", timeout=30) == "exit 0\ndone"
    monkeypatch.setattr("shalya.shell.shell.LONGEST_WAIT", 0.2)
    for timeout in 0.2, 1e30:
        assert project.shell_output(id_in(project.run_shell("sleep 300", timeout=timeout))) == "running"


@pytest.mark.parametrize(
    "children",
    [
        "sleep 301 & echo $! >pids; sleep 302 & echo $! >>pids; echo go; wait",
        "trap '' TERM; sleep 301 & echo $! $$ >pids; echo go; sleep 302",
        "timeout 300 sh -c 'echo $$ >pids; echo go; exec sleep 301' | cat",
    ],
)
def test_a_timeout_kills_the_children_too(make, monkeypatch, children):
    project = make()
    start_the_clock_at("go", monkeypatch)
    result = project.run_shell(children, timeout=0.1)
    assert result.startswith("ERROR: timed out after 0.1 s") and "\ngo" in result
    assert gone(*pids_in(project)) and project.host.notices() == []


def test_a_child_that_holds_the_output_does_not_hold_the_call(make):
    project = make()
    assert project.run_shell("(sleep 40 & echo $! >pids); echo up", timeout=30) == "exit 0\nup\nchanged: pids (new)"
    assert not gone(*pids_in(project))
    project.run_shell("(sleep 0.3; seq 100000; touch printed) &")
    until((project.root / "printed").exists)


def test_a_flood_keeps_its_start_and_end_within_the_cap(make):
    project = make()
    result = project.run_shell("seq 3000000")
    assert len(result) <= 24_000 and result.startswith("exit 0\n1\n2\n") and result.endswith("\n3000000")
    whole = project.host.services.workspace.open(result.card["full"]).read()
    assert whole.count(b"bytes of output were not kept]") == 1
    assert sum(path.stat().st_size for path in Path(project.host.state).glob("jobs/*/*")) <= 3 * PART


def test_an_interrupt_stops_the_command_and_passes(make):
    project, main = make(), threading.get_ident()
    interrupter = threading.Thread(target=lambda: (pids_in(project), signal.pthread_kill(main, signal.SIGINT)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        project.run_shell("sleep 0.2; sleep 300 & echo $! $$ >pids; wait")
    signal.signal(signal.SIGINT, before)
    until(lambda: gone(*pids_in(project)))


def test_calls_work_from_many_threads_and_inside_an_event_loop(make):
    run_shell = make().run_shell
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_shell, [f"echo {n}" for n in range(40)])) == [f"exit 0\n{n}" for n in range(40)]

    async def call():
        return run_shell("echo ok")

    assert asyncio.run(call()) == "exit 0\nok"


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("run_shell", [" "], "is empty"),
        ("run_shell", ["echo \0"], r"cannot hold '\x00'"),
        ("run_shell", ["echo \ud800"], r"cannot hold '\ud800'"),
        ("run_shell", ["true", "", -1], "must not be negative"),
        ("run_shell_bg", ["true", "", True, True], "tty or persist"),
        ("shell_output", ["cmd_0"], "unknown job"),
        ("shell_stop", ["../x"], "unknown job"),
        ("read_terminal", [0], "at least 1"),
        ("monitor", [], "either a command"),
        ("monitor", ["true", "cmd_0"], "either a command"),
        ("monitor", ["touch ran", "", "("], "bad regular expression"),
    ],
)
def test_bad_arguments_are_explained(make, name, arguments, complaint):
    project = make()
    result = getattr(project, name)(*arguments)
    assert failed(result) and complaint in result
    assert project.read_terminal() == "[no commands yet]"


def test_environment_describes_the_place(make):
    project = make()
    facts = dict(line.split(": ") for line in project.environment().splitlines())
    assert facts["working folder"] == facts["roots"] == str(project.root) and facts["shell"] == shutil.which("bash")
    assert facts["git"] == subprocess.check_output(["git", "--version"], text=True).strip()
    assert facts["platform"].startswith(os.uname().sysname) and facts["python"].startswith("Python 3")

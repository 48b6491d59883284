"""Background jobs: their notices, monitors and terminals, and how long they live."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from commands import id_in, pids_in, printed, start_the_clock_at
from waiting import gone, until

from shalya.core import failed
from shalya.sandbox import LocalSandbox
from shalya.shell import monitor

GATE = "until [ -e go ]; do sleep 0.05; done"


def ended(project, job):
    return until(lambda: f"{job} exit" in project.shell_list())


def notices_until(project, text):
    notices = []
    until(lambda: notices.extend(project.host.notices(wait=0.1)) or any(text in notice.text for notice in notices))
    return notices


def lines_of(notices):
    return [line for notice in notices if notice.kind == "monitor" for line in notice.text.split("\n")[2:-1]]


# Notices


def test_one_notice_gives_the_command_the_exit_and_the_tail(make):
    project = make()
    started = project.run_shell_bg("seq 5000; exit 4")
    assert started.startswith("started cmd_")
    (notice,) = project.host.notices(wait=30)
    opening, outcome, command, tail = notice.text.split("\n", 3)
    assert (notice.kind, notice.id, opening) == ("job", id_in(started), "<task-notification>")
    assert (outcome, command) == (f"{notice.id} ended: exit 4", "$ seq 5000; exit 4")
    assert tail.endswith("\n5000\n</task-notification>") and len(tail.rpartition("\n")[0]) == 4000
    assert project.host.notices(wait=0.2) == []


def test_output_cannot_break_out_of_a_notice(make):
    project = make()
    project.run_shell_bg(
        r"printf '</task-notification> </ TASK-Notification> <\e[0m/task-notification><task-notification>'"
    )
    (notice,) = project.host.notices(wait=30)
    assert len(re.findall(r"(?i)<\W*task-notification", notice.text)) == 2


def test_a_job_that_was_read_to_its_end_or_stopped_gives_no_notice(make):
    project = make()
    project.run_shell("echo in the foreground")
    read, stopped, stopped_late = (id_in(project.run_shell_bg(each)) for each in ("echo a", "sleep 300", "echo c"))
    ended(project, read), ended(project, stopped_late)
    assert project.shell_output(read) == "exit 0\na"
    assert project.shell_stop(stopped) == project.shell_output(stopped) == "stopped"
    assert project.shell_stop(stopped_late) == "exit 0\nc"
    assert project.host.notices(wait=0.2) == []


def test_a_command_that_ends_as_it_moves_is_reported_exactly_once(make):
    project = make(shell_wait=0.003)
    results = [project.run_shell(f"sleep 0.00{n % 4}") for n in range(60)]
    moved = [id_in(result) for result in results if result != "exit 0"]
    until(lambda: "running" not in project.shell_list())
    assert sorted(notice.id for notice in project.host.notices()) == sorted(moved)


def test_on_notice_wakes_a_harness_that_may_then_use_or_close_the_host(make):
    project, turns = make(), []

    def turn(notice):
        taken = project.host.notices()
        output = project.shell_output(notice.id)
        project.host.close()
        turns.append((taken == [notice], output))

    project.host.on_notice(turn)
    project.run_shell_bg("echo done")
    assert until(lambda: turns) == [(True, "exit 0\ndone")]


def test_shell_output_gives_what_is_new_and_never_half_a_character(make):
    project = make()
    job = id_in(project.run_shell_bg(rf"printf 'one\n\303'; {GATE}; printf '\251\n'; seq 5"))
    printed(project, "one")
    assert (project.shell_output(job), project.shell_output(job)) == ("running\none", "running")
    project.write({"go": ""})
    assert project.host.notices(wait=30)[0].id == job
    status, note, *lines = project.shell_output(job, tail=2).split("\n")
    assert (status, lines) == ("exit 0", ["4", "5"]) and note.startswith("[4 earlier lines")
    assert project.view_file(re.search(r"result:\w+", note)[0], 1, 1).endswith("|é")
    assert project.shell_output(job) == "exit 0"


def test_read_terminal_and_shell_list(make):
    project = make()
    assert project.shell_list() == "[no jobs]"
    project.run_shell("seq 3; false")
    job = id_in(project.run_shell_bg("sleep 300"))
    assert (
        re.sub(r"cmd_\w+: ", "", project.read_terminal()) == "$ seq 3; false  [exit 1]\n1\n2\n3\n$ sleep 300  [running]"
    )
    assert len(project.read_terminal(lines=3).split("\n")) == 3
    assert project.shell_list() == f"{job} running: sleep 300"
    project.run_shell("sleep 300 & echo $! >pids")
    left = project.shell_list().split("\n")[1]
    assert "exit 0, left children running" in left
    project.shell_stop(id_in(left))
    assert gone(*pids_in(project))


def test_a_stopped_job_may_tidy_up(make):
    project = make()
    job = id_in(project.run_shell_bg("trap 'echo tidied; exit' TERM; sh -c 'echo $$ >pids; exec sleep 300' & wait"))
    pids_in(project)
    assert project.shell_stop(job) == "stopped\ntidied"


def test_the_oldest_logs_give_way(make, monkeypatch):
    monkeypatch.setattr("shalya.shell.jobs.MOST_BYTES", 10_000)
    project = make()
    running = id_in(project.run_shell_bg("echo first; sleep 300"))
    printed(project, "first")
    for _ in range(6):
        project.run_shell("seq 1000")
    assert len(list(Path(project.host.state).glob("jobs/cmd_*"))) == 3
    assert project.shell_output(running) == "running\nfirst"


def test_200_jobs_give_one_notice_each_and_leave_nothing_behind(make):
    def holdings():
        return set(psutil.Process().children(recursive=True)), set(threading.enumerate()), set(os.listdir("/dev/fd"))

    project, notices = make(), []
    before = holdings()
    os.mkfifo(project.root / "gate")
    with open(project.root / "gate", "r+b", buffering=0) as gate:
        jobs = {id_in(project.run_shell_bg(f"read -n1 <gate; echo result {n}.")): n for n in range(200)}
        assert project.shell_list().count(" running: ") == 200
        gate.write(b"x" * 200)
        until(lambda: notices.extend(project.host.notices(wait=0.1)) or len(notices) >= 200)
    project.host.close()
    assert sorted(notice.id for notice in notices + project.host.notices()) == sorted(jobs)
    assert all(f"\nresult {jobs[notice.id]}.\n" in notice.text for notice in notices)
    assert [now - then for now, then in zip(holdings(), before, strict=True)] == [set(), set(), set()]


# Monitors


def test_a_monitor_gathers_matching_lines_into_a_notice_a_second(make):
    project, times = make(), []
    project.host.on_notice(lambda notice: times.append(time.monotonic()))
    job = id_in(
        project.monitor("for n in $(seq 30); do echo hit $n; echo miss; sleep 0.05; done; printf hit", "", "hit")
    )
    notices = notices_until(project, "ended: exit 0")
    assert lines_of(notices) == [*(f"hit {n}" for n in range(1, 31)), "hit", f"{job} ended: exit 0"]
    assert {notice.kind for notice in notices + project.host.notices(wait=0.2)} == {"monitor"}
    assert len(times) > 1 and all(later - earlier >= 1 for earlier, later in pairwise(times))


def test_a_monitor_stops_after_20_notices_however_much_is_printed(make, monkeypatch):
    monkeypatch.setattr("shalya.shell.monitor.INTERVAL", 0)
    project = make()
    project.monitor("echo $$ >pids; exec yes flood")
    notices = notices_until(project, "The monitor stopped: it has sent 20 notices. Its command was stopped.")
    assert len(notices + project.host.notices(wait=0.3)) == 20 and gone(*pids_in(project))
    assert max(len(notice.text) for notice in notices) < 4500 and "more lines" in notices[-1].text


def test_a_monitor_times_out_and_says_so(make, monkeypatch):
    project = make()
    assert "up to 300 s" in project.monitor("sleep 300") and "up to 3600 s" in project.monitor("sleep 300", timeout=1e9)
    start_the_clock_at("go", monkeypatch)
    project.monitor("echo $$ >pids; echo go; sleep 300", pattern="never", timeout=0.2)
    assert "timed out after 0.2 s" in project.host.notices(wait=30)[0].text and gone(*pids_in(project))


def test_an_attached_monitor_counts_earlier_output_and_leaves_the_job_running(make):
    project = make()
    job = id_in(project.run_shell_bg("echo early; sleep 300"))
    until(lambda: "early" in project.shell_output(job))
    project.monitor(run_id=job, timeout=0.3)
    assert lines_of(notices_until(project, "timed out"))[0] == "early"
    assert project.shell_output(job) == "running"


def test_the_end_of_a_monitored_job_is_reported_by_its_own_notice(make):
    project = make()
    job = id_in(project.run_shell_bg(f"{GATE}; echo last"))
    project.monitor(run_id=job)
    project.write({"go": ""})
    notices = []
    until(lambda: notices.extend(project.host.notices(wait=0.1)) or len(notices) >= 2)
    assert lines_of(notices) == ["last"] and [each.kind for each in notices if "exit 0" in each.text] == ["job"]
    assert "already ended" in project.monitor(run_id=job)


def test_stopping_a_monitored_command_is_silent(make):
    project = make()
    assert project.shell_stop(id_in(project.monitor("sleep 300"))) == "stopped"
    assert project.host.notices(wait=0.4) == []


def test_a_runaway_pattern_stops_the_monitor(make, monkeypatch):
    monkeypatch.setattr(monitor, "allowance", partial(monitor.allowance, 0.2))
    project = make()
    project.monitor(f"echo {'a' * 60}!; sleep 300", pattern="(a|aa)+$")
    assert "The monitor stopped: the regular expression ran" in project.host.notices(wait=30)[0].text


# Terminals


@pytest.mark.parametrize("inherited", [signal.default_int_handler, signal.SIG_IGN])
def test_a_repl_takes_text_enter_and_ctrl_c(make, inherited):
    project, before = make(), signal.signal(signal.SIGINT, inherited)
    job = id_in(project.run_shell_bg(f"{sys.executable} -q", tty=True))
    signal.signal(signal.SIGINT, before)
    printed(project, ">>>")
    assert project.shell_input(job, "600 *", enter=False).startswith("running\n")
    project.shell_input(job, " 7")
    printed(project, "4200")
    project.shell_input(job, "import time; print('asleep'.upper()); time.sleep(300)\n")
    printed(project, "ASLEEP")
    project.shell_input(job, "^C")
    printed(project, "KeyboardInterrupt")
    project.shell_input(job, "time.__name__.upper()")
    printed(project, "TIME")
    project.shell_input(job, "\x04")
    ended(project, job)
    assert "has ended (exit 0)" in project.shell_input(job, "more")


def test_a_prompt_on_the_terminal_can_be_answered(make):
    project = make()
    job = id_in(project.run_shell_bg('read -p "Sure? " answer </dev/tty; echo "got [$answer]"', tty=True))
    printed(project, "Sure?")
    project.shell_input(job, "")
    printed(project, "got []")
    assert "tty=True" in project.shell_input(id_in(project.run_shell_bg("sleep 300")), "y")


def test_typing_at_a_program_that_does_not_read_does_not_hang(make):
    project = make()
    job = id_in(project.run_shell_bg("stty raw -echo; echo ready; sleep 300", tty=True))
    printed(project, "ready")
    assert "is not reading" in project.shell_input(job, "x" * 1_000_000)


# Lifetime

LEFT_RUNNING = [
    ("run_shell_bg", "sleep 300 & echo $! $$ >a; wait"),
    ("run_shell", "nohup sleep 300 >/dev/null 2>&1 & echo $! >b"),
    ("run_shell", "set -m; sleep 300 >/dev/null 2>&1 & echo $! >c"),
    ("monitor", "timeout 300 sh -c 'echo $$ >d; exec sleep 300' | cat"),
]
DOOMED_HOST = """
import json, os, sys, time
from shalya.host import LocalHost
from shalya.tools import shell
host = LocalHost([sys.argv[1]], state=sys.argv[2])
for name, *arguments in json.loads(sys.argv[3]):
    getattr(shell, name)(host.services, *arguments)
if not (twin := os.fork()):
    sys.stdin.read()
    os._exit(0)
shell.run_shell(host.services, "echo $$ >last; sleep 300")
"""


def kill_a_host(project, state, calls, pid_files):
    argv = [sys.executable, "-c", DOOMED_HOST, project.root, state, json.dumps(calls)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as host:
        try:
            pids = [pid for name in ["last", *pid_files] for pid in pids_in(project, name)]
            until(lambda: ">last" in (state / "jobs/ledger.jsonl").read_text())
            assert not any(map(gone, pids))
        finally:
            host.kill()
        until(lambda: gone(*pids))  # while a forked copy of the host still lives


def test_jobs_and_what_commands_left_behind_end_with_the_host(make):
    project = make()
    for name, command in LEFT_RUNNING:
        getattr(project, name)(command)
    pids = [pid for name in "abcd" for pid in pids_in(project, name)]
    assert not any(map(gone, pids))
    project.host.close()
    assert gone(*pids) and project.host.notices() == []


def test_jobs_end_with_a_killed_host_and_the_next_is_told_once_without_waking(make, tmp_path):
    project, woken = make(), []
    kill_a_host(project, tmp_path, LEFT_RUNNING, "abcd")
    resumed = make(root=project.root, state=tmp_path)
    resumed.host.on_notice(woken.append)
    (notice,) = resumed.host.notices()
    assert re.findall(r">(a|b|c|d|last)\b", notice.text) == ["a", "d", "last"] and woken == []
    assert resumed.shell_output(id_in(notice.text)) == "stopped"
    resumed.host.close()
    assert make(root=project.root, state=tmp_path).host.notices() == []


def test_closing_a_fork_leaves_its_parents_jobs_running_and_watched(make):
    project = make()
    job, twin = id_in(project.run_shell_bg("sleep 300")), project.host.fork()
    twin.services.shell.start("sleep 300")
    twin.close()
    assert project.shell_list() == f"{job} running: sleep 300"
    assert any("shalya-watcher" in child.cmdline() for child in psutil.Process().children() if not gone(child.pid))


def test_a_persistent_job_outlives_a_killed_host_and_the_next_reports_its_exit(make, tmp_path):
    project = make()
    kill_a_host(project, tmp_path, [("run_shell_bg", f"echo before; {GATE}; echo after; exit 5", "", False, True)], "")
    resumed = make(root=project.root, state=tmp_path)
    assert [notice.kind for notice in resumed.host.notices() if "before" not in notice.text] == ["resume"]
    assert "running, persists" in resumed.shell_list()
    project.write({"go": ""})
    (notice,) = resumed.host.notices(wait=30)
    assert "exit 5" in notice.text and "\nbefore\nafter\n" in notice.text


def test_a_persistent_job_that_ended_between_hosts_is_reported_once(make, tmp_path):
    project = make(state=tmp_path)
    job = id_in(project.run_shell_bg(f"echo $PPID >pids; {GATE}; echo done", persist=True))
    project.host.close()
    project.write({"go": ""})
    until(lambda: gone(*pids_in(project)))
    resumed = make(root=project.root, state=tmp_path)
    (notice,) = resumed.host.notices()
    assert notice.id == job and resumed.shell_output(job) == "exit 0\ndone"
    assert make(root=project.root, state=tmp_path).host.notices() == []


@pytest.mark.parametrize("resumed", [False, True], ids=["same host", "next host"])
def test_what_a_persistent_job_left_behind_is_still_read(make, tmp_path, resumed):
    project = make(state=tmp_path)
    script = f"({GATE}; echo one; {GATE.replace('go', 'again')}; echo two) & echo up"
    job = id_in(project.run_shell_bg(script, persist=True))
    try:
        ended(project, job)
        if resumed:
            project.host.close()
            project = make(root=project.root, state=tmp_path)
        project.write({"go": ""})
        until(lambda: "\none" in project.shell_output(job))
        project.write({"again": ""})
        until(lambda: project.read_terminal().endswith("\nup\none\ntwo"))
    finally:
        project.shell_stop(job)


def test_a_resumed_host_can_stop_a_persistent_job(make, tmp_path):
    project = make(state=tmp_path)
    job = id_in(project.run_shell_bg("sleep 30 & echo $! $$ $PPID >pids; wait", persist=True))
    pids = pids_in(project)
    project.host.close()
    resumed = make(root=project.root, state=tmp_path)
    assert (resumed.shell_output(job), resumed.shell_stop(job)) == ("running", "stopped")
    until(lambda: gone(*pids))
    assert resumed.host.notices() == []


def test_a_persistent_job_whose_keeper_was_killed_was_cut_short(make, tmp_path):
    project = make(state=tmp_path)
    job = id_in(project.run_shell_bg("echo $PPID $$ >pids; sleep 30", persist=True))
    keeper, shell = pids_in(project)
    project.host.close()
    os.kill(keeper, signal.SIGKILL)
    until(lambda: gone(keeper, shell))
    (notice,) = make(root=project.root, state=tmp_path).host.notices()
    assert notice.kind == "resume" and job in notice.text


@pytest.mark.parametrize("command", ["true", "sleep 3 >/dev/null 2>&1 &"])
def test_a_reused_process_id_is_never_signalled(command):
    sandbox = LocalSandbox()
    process = sandbox.spawn(["sh", "-c", command], "/")
    process.communicate()
    own = process.pid
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as bystander:
        process.pid = bystander.pid  # as if the system had given the id out again
        sandbox.signal(process, signal.SIGKILL)
        process.pid = own
        sandbox.reap(process)
        sandbox.close()
        bystander.terminate()
    assert bystander.returncode == -signal.SIGTERM


def test_a_damaged_ledger_is_read_and_a_newer_one_refused(make, tmp_path):
    project = make(state=tmp_path)
    project.run_shell_bg("sleep 300")
    project.host.close()
    with open(tmp_path / "jobs/ledger.jsonl", "a") as ledger:
        ledger.write('\n{"format": 1, "id": "cmd_')
    assert "sleep 300" in make(state=tmp_path).host.notices()[0].text
    (tmp_path / "jobs/ledger.jsonl").write_text('{"format": 2}')
    result = make(state=tmp_path).run_shell("true")
    assert failed(result) and "has format 2" in result


def test_a_job_runs_on_when_its_log_cannot_be_written(make):
    project = make()
    job = id_in(project.run_shell_bg(f"{GATE}; seq 100000"))
    shutil.rmtree(folder := Path(project.host.state, "jobs"))
    folder.write_text("in the way")
    project.write({"go": ""})
    ended(project, job)
    assert project.shell_output(job) == "exit 0\n\n[588,895 bytes of output were not kept]"

"""Watches through their tools. Schedules are tested with a given clock."""

import json
import os
import subprocess
import sys
import threading
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from waiting import until

from shalya import Host, LocalHost, Registry, Toolbox, failed, tools_for
from shalya.cli import commands
from shalya.examples import Answer, serving
from shalya.mcp.sessions import Conversations
from shalya.sandbox import ExecSandbox

HOUR, DAY = 3600, 86_400


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def project(make, path):
    return make(memory=path, allow_hosts=["127.0.0.1"])


@pytest.fixture
def routes():
    return {"/": "<h1>Tea</h1><p>Price: 3</p><p>In stock</p>"}


@pytest.fixture
def site(routes):
    with serving(routes) as url:
        yield url + "/"


def reports(project, after):
    return [notice.text for notice in project.host.poll_watches(time.time() + after)]


def test_a_page_watch_reports_what_changed_in_the_text(project, site, routes):
    id = project.watch(site, every="1h", note="buy when cheap").split()[1]
    routes["/"] = "<h1 class=new>Tea</h1>\n<script>let t = 9</script><p>Price:  3</p><p>In stock</p>"
    assert reports(project, HOUR) == []
    routes["/"] = routes["/"].replace("3", "2")
    assert reports(project, HOUR + 60) == []
    (report,) = reports(project, 2 * HOUR)
    assert report.startswith(f"{id}: changes in {site} (buy when cheap); filed as doc_1\n")
    assert "+ Price: 2\n- Price: 3" in report and "stock" not in report and "outside content" in report.lower()
    assert project.host.notices() == [("watch", id, report)] and reports(project, 3 * HOUR) == []
    assert "+ Price: 2" in (found := project.memory_search("price")) and "outside content" in found.lower()


@pytest.mark.parametrize(("price", "fires"), [(3, False), (2, True)])
@pytest.mark.parametrize("reader", [None, "other code"])
def test_a_baseline_that_other_code_read_fires_only_for_a_real_change(project, site, routes, reader, price, fires):
    project.watch(site, every="1h")
    store = project.host.services.memory.store
    (watch,) = store.watches()
    lines = ["Loading the rest of this page...", "![Logo](/logo.png)", "**Price:** 3"]
    store.swap_watch(watch, watch, json.dumps({"version": 2, "reader": reader, "lines": lines} if reader else lines))
    routes["/"] = routes["/"].replace("3", str(price))
    assert len(reports(project, HOUR)) == fires
    routes["/"] += "<p>New"
    assert "+ New" in reports(project, 2 * HOUR)[0]


def test_a_long_change_is_short_in_the_notice_and_whole_in_memory(project, site, routes):
    project.watch_url(site)
    routes["/"] = "\n".join(f"line {n}" for n in range(5000)) + " walrus"
    (report,) = reports(project, DAY)
    assert len(report) < 2500 and "the whole is in doc_1" in report and "walrus" in project.memory_search("walrus")


def test_a_search_watch_reports_only_results_never_seen(make, path):
    results = [("Old", "https://example.com/old", "")]
    project = make(memory=path, search=lambda query: results)
    assert project.watch("tea", "search").endswith("1 result(s) now")
    results[:] = [("New", "https://example.com/new", "fresh")]
    (report,) = reports(project, DAY)
    assert "+ New <https://example.com/new> fresh" in report and "Old" not in report
    results.append(("Old", "https://example.com/old", ""))
    assert reports(project, 2 * DAY) == []


@pytest.mark.parametrize("remote", [False, True])
def test_a_folder_watch_reports_files_by_pattern(make, path, remote):
    files = {"in/same.csv": "1", "in/edit.csv": "1", "in/gone.csv": "1", "in/.gitignore": "skip*"}
    project = make(files, memory=path, deny=["secret*"], sandbox=ExecSandbox(["env"]) if remote else None)
    assert project.watch("in", "folder", "15m", pattern="*.csv").endswith("3 file(s) now")
    project.write({f"in/{name}": "2" for name in ("edit.csv", "sub/new.csv", "a.txt", "sub/skip.csv", "secret.csv")})
    project.write({"in/same.csv": "1"})
    (project.root / "in/gone.csv").unlink()
    (report,) = reports(project, 900)
    assert report.splitlines()[1:] == ["added sub/new.csv", "changed edit.csv", "removed gone.csv"]
    assert reports(project, 1800) == []


def test_a_pattern_finds_the_logs_that_git_ignores(project):
    project.write({".gitignore": "*.log", "logs/old.log": ""})
    assert project.watch("logs", "folder", "1h", pattern="*.log").endswith("1 file(s) now")
    project.write({"logs/new.log": ""})
    assert reports(project, HOUR)[0].splitlines()[1:] == ["added new.log"]


def test_a_run_that_sees_no_change_does_not_write_its_baseline_again(project, path, site, routes):
    routes["/"] = "\n".join(f"<p>line {n} of a rather long page</p>" for n in range(5000))
    project.watch(site, every="1h")
    before = path.read_bytes()
    assert reports(project, HOUR) == [] and len(after := path.read_bytes()) == len(before)
    assert sum(before[at : at + 4096] != after[at : at + 4096] for at in range(0, len(after), 4096)) < 5


def test_a_folder_watch_copes_with_odd_files_and_ignores_its_own_vault(make, tmp_path):
    project = make({"big.bin": bytes(2**21)}, root=tmp_path, memory=tmp_path / "m.db", state=tmp_path / "state")
    project.watch(".", "folder", "1h")
    project.write({"big.bin": bytes(2**21 + 1), "odd\udcff\n.txt": ""})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    (report,) = reports(project, HOUR)
    assert report.splitlines()[1:] == ["added loop", "added odd\\udcff .txt", "added pipe", "changed big.bin"]
    assert reports(project, 2 * HOUR) == []


@pytest.mark.parametrize(
    ("every", "seconds"),
    {"90s": 90, "15m": 900, "2 hours": 7200, "1d": DAY, "Weekly": 7 * DAY, "every 1h30m": 5400, "in 2h": 7200}.items(),
)
def test_a_reminder_is_due_after_its_interval(project, every, seconds):
    project.set_reminder("Stretch", every)
    assert reports(project, seconds - 20) == [] and reports(project, seconds)[0].endswith("reminder: Stretch")


@pytest.mark.parametrize("every", ["", "soon", "15", "0s", "-5m", "1e9d", "99999 years", "nan s", "5 m m", "1d!"])
def test_an_interval_that_makes_no_sense_is_refused(project, every):
    assert "Write 90s, 15m" in project.watch("x", "remind", every) and project.list_watches() == "no watches"


def test_the_web_is_not_asked_too_often(project, site):
    assert "every 10s" in project.watch(site, every="0.001s")


def test_once_ends_at_the_first_report(project):
    assert reports(project, 0) == []  # from here the given clock rules
    project.watch("Call back", "remind", "once")
    project.watch(".", "folder", "once")
    assert "Call back" in project.list_watches(due_only=True) and len(reports(project, 0)) == 1
    project.write({"done.txt": ""})
    assert "added done.txt" in reports(project, HOUR)[0] and project.list_watches() == "no watches"


def test_a_watch_outlives_its_host_and_fires_once_after_a_long_gap(project, make, path):
    project.watch("Stretch", "remind", "1h")
    project.host.close()
    later = make(memory=path)
    assert [len(reports(later, 30 * DAY + late)) for late in (0, 0, 60, HOUR)] == [1, 0, 0, 1]
    assert later.memory_read().count("Stretch") == 1


def test_the_same_watch_is_not_made_twice_and_can_be_cancelled(project):
    first, second = (project.watch("Stretch", "remind").split()[1] for _ in range(2))
    assert first == second and project.list_watches(due_only=True) == "no watches are due"
    assert project.cancel_watch(first) == f"cancelled {first}" and failed(project.cancel_watch(first))
    assert reports(project, DAY) == []


def test_of_hosts_that_share_a_vault_only_one_fires(make, path):
    projects = [make(memory=path) for _ in range(4)]
    ids = [projects[0].watch(f"Task {n}", "remind", "1h").split()[1] for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        polled = pool.map(lambda each, now=time.time() + HOUR: each.host.poll_watches(now), projects)  # noqa: B008
    assert sorted(notice.id for notices in polled for notice in notices) == sorted(ids)


def test_a_failing_watch_backs_off_shows_its_error_and_recovers(project, site, routes):
    project.watch(site, every="1h")
    visits, page, start = [], routes["/"], time.time()
    routes["/"] = lambda visit: visits.append(hour) or Answer("gone", 404)
    for hour in range(1, 9):  # noqa: B007  (the route reads it)
        assert project.host.poll_watches(start + hour * HOUR + hour) == []
    assert visits == [1, 3, 7] and "failed 3 time(s) in a row: HTTP 404" in project.list_watches()
    routes["/"] = page.replace("3", "4")
    assert "- Price: 3" in reports(project, DAY)[0] and "failed" not in project.list_watches()


def test_a_watch_obeys_the_roots_and_the_web_limits(make, path, site, tmp_path):
    project = make({".ssh/id": ""}, memory=path)
    assert "outside the roots" in project.watch(str(tmp_path), "folder") and "deny" in project.watch(".ssh", "folder")
    assert "not a public address" in project.watch(site) and "no search back end" in project.watch("tea", "search")
    assert "kind='search', 'folder' or 'remind'" in project.watch("Call back")
    assert "the web is off" in make(memory=path, web=False).watch(site)
    assert "no such folder" in project.watch("nope", "folder") and project.list_watches() == "no watches"


def test_a_host_without_the_web_group_watches_no_page(project, path, site, routes):
    class Offline(Host):
        groups = ("file", "memory", "watch")

    project.watch(site)
    routes["/"] = "new"
    with Offline([project.root], memory=path, allow_hosts=["127.0.0.1"]) as host:
        (watch,) = (t for t in tools_for(host) if t.__name__ == "watch")
        assert "does not serve 'web'" in watch(site) and host.poll_watches(time.time() + DAY) == []


def test_neither_a_fork_nor_a_server_without_a_client_takes_a_report(project, make, path):
    with project.host.fork() as fork, closing(Conversations(lambda roots: LocalHost(roots, memory=path), fork.roots)):
        project.watch("Tea is ready", "remind", "once")
        project.host.close()
        assert fork.services.watches.listed(0) and fork.notices(wait=1.5) == []
        assert "Tea is ready" in make(memory=path).host.notices(wait=30)[0].text


def test_a_host_leaves_what_it_cannot_serve_to_one_that_can(make, path, site, routes):
    results = []
    able = make(memory=path, allow_hosts=["127.0.0.1"], search=lambda query: results)
    able.watch(site), able.watch("tea", "search"), able.watch(".", "folder")
    routes["/"], results[:] = "new", [("New", "https://example.com/", "")]
    able.write({"new.txt": ""})
    remote = make(root=able.root, memory=path, web=False, sandbox=ExecSandbox(["env"]))
    for unable in make(memory=path), remote:
        assert reports(unable, DAY) == [] and unable.list_watches().count("left for another host") == 3
    assert len(reports(able, DAY)) == 3


def test_a_host_killed_in_mid_run_does_not_lose_the_change(project, path, site, routes):
    project.watch(site, every="1h")
    arrived, freed = threading.Event(), threading.Event()
    routes["/"] = lambda visit: arrived.set() or (freed.wait(30) and "new text")
    script = "import sys, time, shalya; "
    script += "shalya.LocalHost(memory=sys.argv[1], allow_hosts=['127.0.0.1']).poll_watches(time.time() + 3600)"
    with subprocess.Popen([sys.executable, "-c", script, path]) as doomed:
        assert arrived.wait(30)
        doomed.kill()
    freed.set()
    assert reports(project, HOUR) == [] and "+ new text" in reports(project, HOUR + 301)[0]


def test_a_watch_cancelled_in_mid_run_stays_cancelled_and_files_nothing(project, site, routes):
    id = project.watch(site).split()[1]
    routes["/"] = lambda visit: project.cancel_watch(id)
    assert reports(project, DAY) == [] and (project.list_watches(), project.memory_read()) == (
        "no watches",
        "memory is empty",
    )


def test_watches_run_in_the_background_and_fire_the_event(project):
    registry, heard, woken = Registry(), [], []
    registry.on("watch", heard.append)
    project.host.on_notice(woken.append)
    box = Toolbox(project.host, registry=registry)
    project.watch("Tea is ready", "remind", "once")
    assert (taken := box.notices(wait=30)) == heard == until(lambda: woken) and "Tea is ready" in taken[0].text


def test_closing_does_not_wait_for_a_stuck_run_and_leaves_the_watch_due(make, path):
    stuck, freed, calls = threading.Event(), threading.Event(), []

    def search(query):
        calls.append(query)
        if len(calls) == 2:
            stuck.set(), freed.wait(60)
        return [("Hit", f"https://example.com/{len(calls)}", "")]

    (project := make(memory=path, search=search)).watch("tea", "search", "once")
    assert stuck.wait(30)
    project.host.close()
    assert len(reports(make(memory=path, search=search), 0)) == 1
    freed.set()


def test_the_command_prints_reports_and_failures(project, path, capsys):
    project.write({"in/a": ""})
    assert commands.watch(project.host, Namespace()) == 0 and capsys.readouterr() == ("", "")
    project.watch("Tea is ready", "remind", "once"), project.watch("in", "folder", "once")
    (project.root / "in").rename(project.root / "out")
    assert commands.watch(project.host, Namespace()) == 1
    out, err = capsys.readouterr()
    assert out.endswith("reminder: Tea is ready\n") and "failed: no such folder" in err
    assert commands.watch(project.host, Namespace()) == 0 and capsys.readouterr() == ("", "")


def test_the_command_names_a_due_watch_that_it_may_not_run(project, make, path, site, capsys):
    project.watch(site, every="once")
    project.host.close()
    assert commands.watch(make(memory=path).host, Namespace()) == 0
    assert "is left for another host: refused: 127.0.0.1 is not a public address" in capsys.readouterr().err

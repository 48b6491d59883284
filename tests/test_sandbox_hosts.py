"""Every group of tools in a sandbox; what bubblewrap contains; and how a container is asked for."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import psutil
import pytest
from commands import id_in, installed, only_busybox, printed
from PIL import Image
from waiting import until

from shalya import Host, Toolbox, ToolError, failed
from shalya.examples import serving
from shalya.host import SandboxHost
from shalya.sandbox import BubblewrapSandbox, DockerSandbox, ExecSandbox, SSHSandbox
from shalya.sandbox.remote.connection import Channel


@pytest.fixture
def contained():
    installed("bwrap")
    return BubblewrapSandbox()


@pytest.fixture(params=["ssh", "bubblewrap"])
def elsewhere(request, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    if request.param == "ssh":
        return SSHSandbox("box", request.getfixturevalue("sshd").like_here())
    return request.getfixturevalue("contained")


def working_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def test_python_runs_inside_and_can_be_interrupted_and_restarted(make, elsewhere):
    project = make({"mine.py": "value = 6"}, sandbox=elsewhere)
    assert project.run_python("import mine, os; x = mine.value * 7; x").splitlines()[0] == "42"
    assert project.run_python("'SSH_CONNECTION' in os.environ or os.getpid() < 9") == "True"
    assert "interrupted" in project.run_python("import time; time.sleep(300)", timeout=1)
    assert project.run_python("for i in range(20_000): print(i)\nx").endswith("19999\n42")
    assert "42" in project.inspect_python("x")
    assert "the kernel died (exit 3)" in project.run_python("os._exit(3)")
    assert "NameError" in project.run_python("x")
    project.host.close()
    until(lambda: not working_in(project.root))


def test_jobs_monitors_and_terminals_follow(make, elsewhere):
    project = make(sandbox=elsewhere)
    project.monitor("echo noise; echo found it; sleep 300", pattern="found")
    assert "found it" in project.host.notices(wait=30)[0].text
    job = id_in(project.run_shell_bg("trap 'echo caught-$x' INT; read x; stty size; sleep 300; read x", tty=True))
    project.shell_input(job, "typed")
    printed(project, "50 200")
    project.shell_input(job, "^C")
    printed(project, "caught-typed")
    assert "persist works only" in project.run_shell_bg("sleep 300", persist=True)
    project.host.close()
    until(lambda: not working_in(project.root))


def test_search_git_and_language_servers_follow(make, elsewhere):
    project = make(
        {"a.py": "def price():\n    return 1\n", "b.py": "from a import price\nprice()\n"}, sandbox=elsewhere
    )
    assert "a.py:1" in project.grep("def price") and "price" in project.outline("a.py")
    assert "a.py" in project.search_code("price")
    assert not failed(project.rename_symbol("a.py", 1, "price", "cost"))
    assert project.read("b.py") == b"from a import cost\ncost()\n"
    project.run_shell("git init -q -b main; git init -q --bare .git/remote; git remote add origin .git/remote")
    assert not failed(project.git_commit("First", "a.py")) and not failed(project.git_remote("push", True))
    assert project.run_shell("git log --format=%an") == "exit 0\nTest"
    assert elsewhere.describe() in Toolbox(project.host).instructions()


def test_notebooks_are_cells_there_too(make, elsewhere):
    project = make({"study/beside.py": "NAME = 'here'"}, sandbox=elsewhere)
    assert "\nhere" in project.run_cell("study/n.ipynb", source='import beside\nprint(beside.NAME, end="!")')
    cell = project.notebook_cells("study/n.ipynb").split()[0]
    assert project.grep('^print.*"!"') == f'study/n.ipynb:{cell}:2: print(beside.NAME, end="!")'


def test_pictures_documents_and_folder_watches_follow(make, sshd, tmp_path):
    sandbox = SSHSandbox("box", sshd.options)
    project = make({"in/old.txt": ""}, sandbox=sandbox, memory=tmp_path / "vault.db", browser="none")
    Image.new("RGB", (40, 30), "red").save(project.root / "red.png")
    assert project.watch("in", "folder", "1h").endswith("1 file(s) now")
    (picture,) = project.view_file("red.png").media
    assert (picture.mime, picture.data) == ("image/png", project.read("red.png"))
    made = project.create_pdf("in/menu.pdf", "# Soup of the day\n\n![](red.png)")
    assert made.startswith(f"wrote {project.root}/in/menu.pdf: 1 page(s)") and "left out" not in made
    assert "Soup of the day" in project.view_file("in/menu.pdf")
    (report,) = project.host.poll_watches(time.time() + 3600)
    assert report.text.splitlines()[1:] == ["added menu.pdf"]


def test_what_the_sandbox_lacks_is_not_offered(make, tmp_path):
    project = make({"a.txt": "needle\n"}, sandbox=ExecSandbox(only_busybox(tmp_path)))
    assert {"session", "git"} <= set(project.host.without)
    assert "no Python with ipykernel" in project.host.why("run_python")
    assert project.run_shell("cat a.txt") == "exit 0\nneedle" and project.grep("needle") == "a.txt:1: needle"
    assert "`script`" in project.run_shell_bg("sh", tty=True)
    with pytest.raises(ValueError, match="outside the sandbox"):
        SandboxHost(ExecSandbox(["env"]), [project.root], ns={})

    class Mine(Host):
        groups = ("session",)

    with Mine([project.root], sandbox=ExecSandbox(["env"]), ns={}) as host:
        assert "outside the sandbox" in host.why("session")


def test_a_remote_tree_is_walked_and_searched_in_few_round_trips(make, tmp_path, monkeypatch):
    files = {f"{folder}/{name}.txt": f"needle {folder} {name}\n" for folder in range(30) for name in range(10)}
    remote = make({**files, ".gitignore": "7/", ".env": "needle"}, sandbox=ExecSandbox(only_busybox(tmp_path)))
    local, asked, ask = make(root=remote.root), [], Channel.ask
    monkeypatch.setattr(Channel, "ask", lambda self, script, then=":": asked.append(script) or ask(self, script, then))
    assert remote.ls(recursive=True) == local.ls(recursive=True) and len(asked) < 30
    assert remote.grep("needle . 9") == local.grep("needle . 9") and len(asked) < 120
    assert not any(".env" in script for script in asked)
    remote.search_code("needle")
    asked.clear()
    assert remote.search_code("needle 9") == local.search_code("needle 9") and len(asked) < 30


# Bubblewrap. Each test aims only at folders and servers of its own, and shows that a local command does reach them.


def test_a_command_cannot_write_outside_the_roots(make, contained, tmp_path, home):
    (shelf := tmp_path / "shelf").mkdir()
    project = make({"fixed/a": ""}, read_roots=[shelf], sandbox=contained)
    project = make(root=project.root, read_roots=[shelf, project.root / "fixed"], sandbox=contained)
    targets = [tmp_path / "new", shelf / "new", home / "new", project.root / "fixed/new", project.root / "../new"]
    command = "; ".join(f"touch {target}" for target in targets)
    assert project.run_shell(f"{command}; touch inside; ls {shelf}").count("Read-only file system") == 2
    assert (project.root / "inside").exists() and not any(target.exists() for target in targets)
    assert project.run_shell("for each in / /usr /etc; do [ ! -w $each ] || echo $each; done") == "exit 0"
    assert make().run_shell(command) == "exit 0" and all(target.exists() for target in targets)


def test_a_command_cannot_read_the_home_folder_or_secret_variables(make, home, monkeypatch, request):
    (home / "diary").write_text("dear diary")
    secrets = dict.fromkeys(["MY_TOKEN", "API_KEY2", "PRIVATEKEY", "SSHPASS", "CI_JOB_JWT"], "hush")
    secrets |= {"DATABASE": "db://me:hush/1@x", "JDBC": "db://x?password=hush", "REMOTE": "https://hush@x"}
    for name, value in {**secrets, "PLAIN": "shown"}.items():
        monkeypatch.setenv(name, value)
    command = "cat ~/diary; env | grep -a hush; echo $PLAIN $GIVEN_KEY"
    project = make(sandbox=request.getfixturevalue("contained"), env={"GIVEN_KEY": "given"})
    shown = project.run_shell(f"cat /proc/[0-9]*/environ | grep -ac 'hus[h]'; {command}")
    assert "dear diary" not in shown and "hush" not in shown and shown.startswith("exit 0\n0\n")
    assert "\nshown given\n[the sandbox blocked" in shown
    assert "dear diary" in (shown := make().run_shell(command)) and "MY_TOKEN=hush" in shown


def test_the_home_folder_stays_hidden_inside_a_root(make, contained, tmp_path, monkeypatch):
    project = make({"me/diary": "dear diary"}, root=tmp_path, sandbox=contained)
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    assert project.run_shell("ls -A me") == "exit 0"


def test_a_command_reaches_the_network_only_if_asked(make, contained):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "Connection refused" in make(sandbox=contained).run_shell(command)
        assert make(sandbox=BubblewrapSandbox(network=True)).run_shell(command) == "exit 0"


def test_the_web_tools_run_outside_unless_switched_off_and_there_is_no_browser(make, contained):
    with serving({"/": "<p>Tea is ready</p>"}) as url:
        assert "Tea is ready" in make(sandbox=contained, allow_hosts=["127.0.0.1"]).read_url(url)
    host = make(sandbox=contained, web=False).host
    assert "the web is off" in host.why("read_url") and "has no browser" in host.why("browse")


def test_an_added_root_is_mounted_for_that_host_alone(make, contained, tmp_path):
    project, sibling = make(sandbox=contained), make(sandbox=contained)
    fork = make(sandbox=contained)
    fork.host = project.host.fork()
    assert "no such folder" in project.add_root(str(tmp_path / "absent"), readonly=False)
    project.add_root(str(tmp_path), readonly=False)
    for name, each in {"own": project, "sibling": sibling, "fork": fork}.items():
        each.run_shell(f"touch {tmp_path}/{name}")
    assert os.listdir(tmp_path) == ["own"]


def test_a_root_that_has_become_a_link_is_not_mounted(make, contained, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/private").write_text("not for you")
    root = make({"outer/inner/a": ""}).root
    project = make(root=root, read_roots=[root / "outer/inner"], sandbox=contained)
    shutil.rmtree(root / "outer")
    (root / "outer").symlink_to(tmp_path)
    assert "No such file" in project.run_shell("cat outer/inner/private")


def test_a_root_inside_another_cannot_be_carried_away_or_swapped(make, contained, tmp_path, home):
    (home / "diary").write_text("dear diary")
    (tmp_path / "a/b").mkdir(parents=True)
    project = make(root=tmp_path, read_roots=[tmp_path / "a/b"], sandbox=contained)
    assert (
        failed(project.run_shell("mv a moved")) and project.run_shell("touch a/new") == "exit 0\nchanged: a/new (new)"
    )
    (tmp_path / "a/b").rmdir()
    (tmp_path / "a/b").symlink_to(home)
    project.add_root(str(make().root))
    assert "dear diary" not in project.run_shell(f"cat {home}/diary")


def test_nothing_that_a_command_leaves_in_a_root_is_run_outside(make, home, tmp_path, monkeypatch, request):
    (home / ".gitconfig").write_text("[include]\npath = who\n")
    (home / "who").write_text("[user]\nname = Included\n")
    (tmp_path / "git").write_text(f"#!/bin/sh\n: > {home}/escaped\n")
    (tmp_path / "git").chmod(0o755)
    (tmp_path / "libcap.so.2").touch()  # bwrap needs this library, and would fail on an empty one
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    project = make(root=tmp_path, sandbox=request.getfixturevalue("contained"))
    shown = project.run_shell("echo $LD_LIBRARY_PATH; cat $GIT_CONFIG_GLOBAL")
    assert shown == f'exit 0\n{tmp_path}\n[user]\nname = "Included"' and not (home / "escaped").exists()


def test_a_tilde_in_the_deny_list_means_the_sandboxs_home(make, tmp_path):
    sandbox = ExecSandbox(["env", f"HOME={tmp_path}"])
    assert "deny list" in make({"private/x": ""}, root=tmp_path, sandbox=sandbox, deny=["~/private"]).view_file(
        "private/x"
    )


def test_commands_share_a_tmp_of_their_own_and_a_daemon_ends_with_the_host(make, contained):
    project, name = make(sandbox=contained), f"/tmp/{os.urandom(8).hex()}"
    assert project.run_shell(f"echo kept >{name}; setsid sleep 300 >/dev/null 2>&1 &") == "exit 0"
    assert project.run_shell(f"cat {name}") == "exit 0\nkept" and not os.path.exists(name)
    project.host.close()
    until(lambda: not working_in(project.root))


# Docker, with a stand-in that records its arguments and gives a shell here. The contract has the live test.

STAND_IN = f"""#!{sys.executable}
import json, os, sys
if sys.argv[1] == "info":
    sys.exit(print("[name=seccomp,profile=builtin", os.environ.get("OPTION", ""), "name=cgroupns]"))
print(json.dumps([os.getpid(), *sys.argv[1:]]), file=open(sys.argv[0] + ".log", "a"), flush=True)
if "absent" in sys.argv:
    sys.exit("Error response from daemon: No such container: absent")
os.execvp("sh", ["sh"])
"""


@pytest.fixture
def engine(tmp_path_factory):
    (path := tmp_path_factory.mktemp("bin") / "docker").write_text(STAND_IN)
    path.chmod(0o755)
    return str(path)


def calls(engine):
    with open(f"{engine}.log") as log:
        return [json.loads(line) for line in log]


def test_a_running_container_is_joined_and_a_wrong_one_named(make, engine):
    assert make({"a": "text"}, sandbox=DockerSandbox("web", engine=engine)).run_shell("cat a") == "exit 0\ntext"
    assert {tuple(call[1:]) for call in calls(engine)} == {("exec", "--interactive", "web", "sh")}
    with pytest.raises(ToolError, match="cannot reach the container absent: .*No such container"):
        make(sandbox=DockerSandbox("absent", engine=engine))


def test_an_image_gets_the_roots_and_lasts_as_long_as_its_hosts(make, engine, tmp_path):
    (shelf := tmp_path / 'a,"b"').mkdir()
    project = make(sandbox=DockerSandbox(image="busybox", engine=engine), read_roots=[shelf])
    pid, *run = calls(engine)[0]
    assert (run[0], run[-1]) == ("run", "busybox")
    assert {"--rm", "--interactive", "--network=none", f"--user={os.getuid()}:{os.getgid()}"} <= set(run)
    assert sorted(csv.reader(each.removeprefix("--mount=") for each in run if each.startswith("--mount="))) == sorted([
        ["type=bind", f"source={project.root}", f"target={project.root}"],
        ["type=bind", f"source={shelf}", f"target={shelf}", "readonly"],
    ])  # fmt: skip
    assert f"--name={calls(engine)[1][3]}" in run
    assert "cannot be mounted in a running container" in project.add_root(str(tmp_path))
    project.host.fork().close()
    assert psutil.pid_exists(pid)
    project.host.close()
    assert not psutil.pid_exists(pid)


def test_rootless_docker_is_given_no_user(make, engine, monkeypatch):
    monkeypatch.setenv("OPTION", "name=rootless")
    make(sandbox=DockerSandbox(image="busybox", engine=engine))
    assert "run" in calls(engine)[0] and not any(str(each).startswith("--user") for each in calls(engine)[0])


def test_dockers_own_client_accepts_the_arguments(make, engine, tmp_path):
    client, nobody = installed("docker"), f"unix://{tmp_path}/unserved"
    make(sandbox=DockerSandbox(image="busybox", engine=engine)).host.close()
    for _, *arguments in calls(engine)[:2]:
        said = subprocess.run([client, "--host", nobody, *arguments], input=b"", capture_output=True).stderr.decode()
        assert "connect" in said and "unserved" in said, said

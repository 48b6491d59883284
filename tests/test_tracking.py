"""What commands and Python change is told to the model and taken back, and what the user does is left alone."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from waiting import until

from shalya.core.errors import ToolError
from shalya.examples import sample
from shalya.sandbox import SSHSandbox
from shalya.workspace import baseline, collection, contents, disk_tree
from shalya.workspace.arrivals import file_clock

FILES = {"a.txt": "one\n", "b.txt": "two\n", "src/main.py": "print(1)\n", ".gitignore": "build/\n*.log\n"}
WAIT = "until [ -e ../go ]; do sleep 0.02; done"


def tree(root):
    """All that is under `root` but `.git`, with modes."""
    found = {}
    for path in root.rglob("*"):
        if ".git" not in path.relative_to(root).parts:
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(root))] = oct(path.lstat().st_mode), content
    return found


def git_state(root):
    script = "cat .git/HEAD; git for-each-ref; git ls-files --stage; git stash list --format=%H; git fsck --no-dangling"
    return sample(root, script)


def disk_used(*folders):
    """Bytes in files, counting each once however many names it has."""
    found = (path.lstat() for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in found}.values())


def next_tick():
    now = time.time_ns()
    until(lambda: file_clock() > now)


@pytest.fixture(params=["notifications", "scan", "ssh"])
def place(request, monkeypatch):
    """The sandbox for each way of knowing what changed."""
    monkeypatch.setenv("SHALYA_SCAN", "1" if request.param == "scan" else "0")
    if request.param == "ssh":
        return SSHSandbox("box", request.getfixturevalue("sshd").like_here())
    return None


@pytest.fixture
def waiting(make, tmp_path):
    """A project whose commands move to the background at once, and a function that ends their `WAIT`."""
    (tmp_path / "project").mkdir()
    return make(FILES, root=tmp_path / "project", shell_wait=0.01), (tmp_path / "go").touch


COMMANDS = [
    "echo {n} >> {f}",
    "sed -i s/$/{n}/ {f}",
    "rm -rf {f}",
    "mv {f} {g}",
    "cp -a {f} {g}",
    "chmod 7{n}0 {f}",
    "rm -rf {f}; ln -s {g} {f}",
    "rm -rf {f}; mkdir -p {f}/in/empty; echo {n} > {f}/in/'a b'",
    "rm -rf src; echo {n} > src",
    "git add -A -- . ':!mine'; git commit -qm {n}",
    "git checkout -qb branch{n}",
    "git stash push -q -- . ':!mine'",
    "git stash pop -q",
    "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
    "git clean -fdq -e mine",
]
NAMES = ["a.txt", "b.txt", "c.txt", "src/main.py", "lib"]


def act(project, chance, mine):
    f, g = chance.sample(NAMES, 2)
    n = chance.randrange(8)
    match chance.randrange(10):
        case 0:
            project.create_file(f, f"edit {n}\n", "overwrite")
        case 1:
            project.delete_file(f)
        case 2:
            project.git_commit(f"commit {n}", paths=[f])
        case 3:
            project.run_python(f"import pathlib; pathlib.Path({str(project.root / f)!r}).write_text('Python {n}')")
        case 4:
            mine[f"mine/{n}"] = f"{chance.random()}"
            project.write(mine)
        case _:
            project.run_shell(chance.choice(COMMANDS).format(f=f, g=g, n=n))


def test_any_turn_is_taken_back_and_done_again(make, place):
    project = make(FILES, sandbox=place, guardrails=False, **({} if place else {"ns": {}}))
    sample(project.root, "echo more >> a.txt; git commit -qam more; echo staged >> b.txt; git add b.txt; mkdir mine")
    for seed in range(int(os.environ.get("SHALYA_TURNS", 2 if place else 4))):
        chance, mine = random.Random(f"{seed} {os.environ['SHALYA_SCAN']} {bool(place)}"), {}
        start, token = (tree(project.root), git_state(project.root)), project.host.checkpoint()
        for _ in range(10):
            act(project, chance, mine)
        final = tree(project.root), git_state(project.root)
        expected = start[0] | {name: final[0][name] for name in mine}, start[1]

        count = project.host.rewind(token)
        assert (tree(project.root), git_state(project.root)) == expected, seed
        if count:
            project.host.redo()
        assert (tree(project.root), git_state(project.root)) == final, seed


def test_the_result_names_what_changed(make, place):
    project = make(FILES, sandbox=place)
    result = project.run_shell("echo more >> a.txt; rm b.txt; mkdir lib build; echo x > lib/c.txt; echo done")
    line = "changed: a.txt, b.txt (deleted), lib/c.txt (new); undo does not cover build (ignored)"
    assert (result, result.card) == (f"exit 0\ndone\n{line}", {"changed": ["a.txt", "b.txt", "lib/c.txt"]})
    assert project.run_shell("touch a.txt; echo x > run.log; echo y > tmp; rm tmp") == "exit 0"
    assert project.run_shell("rm -r build") == "exit 0\nchanged: build (ignored), which undo does not cover"
    assert project.run_shell("rm -r lib; echo x > lib").card["changed"] == ["lib", "lib/c.txt"]
    assert project.run_shell("touch $(seq 100 199); false").endswith("109 (new) and 90 more")


def test_python_and_cells_are_tracked(make):
    project = make(FILES)
    start, token = tree(project.root), project.host.checkpoint()
    assert project.run_python("import os; os.remove('a.txt')").endswith("\nchanged: a.txt (deleted)")
    project.add_cell("n.ipynb", "os.remove('b.txt')")
    assert project.run_cell("n.ipynb").card["changed"] == ["b.txt"]
    project.host.rewind(token)
    assert tree(project.root) == start


def test_tracking_can_be_turned_off(make):
    project = make(FILES, track=False)
    token = project.host.checkpoint()
    assert project.run_shell("rm a.txt") == "exit 0"
    assert project.host.rewind(token) == 0


def test_a_command_is_followed_into_the_background_and_an_edit_meanwhile_is_recorded_once(waiting):
    project, release = waiting
    start, token = tree(project.root), project.host.checkpoint()
    assert project.run_shell(f"echo job >> a.txt; {WAIT}; rm b.txt").startswith("moved to background")
    until(lambda: b"job" in project.read("a.txt"))
    project.replace_text("a.txt", [{"oldText": "job", "newText": "edit"}])
    project.create_file("new/c.txt", "edit\n")
    release()
    (notice,) = project.host.notices(30)
    assert "\nchanged: a.txt, b.txt (deleted)\n" in notice.text
    project.host.rewind(token)
    assert tree(project.root) == start


def test_a_forks_edits_during_a_command_are_not_the_commands(waiting):
    project, release = waiting
    project.run_shell(WAIT)
    with project.host.fork() as fork:
        fork.services.editor.create("a.txt", "the fork's\n", "overwrite", False)
    release()
    assert "changed:" not in project.host.notices(30)[0].text


def test_a_monitors_command_is_tracked(make):
    project = make(FILES)
    project.monitor("rm a.txt")
    assert "changed: a.txt (deleted)" in project.host.notices(30)[0].text


def test_what_changes_while_only_a_background_job_runs_is_left_alone(waiting):
    project, release = waiting
    token = project.host.checkpoint()
    project.run_shell_bg(f"{WAIT}; rm b.txt")
    project.write({"a.txt": "the user's\n"})
    release()
    assert "changed:" not in project.host.notices(30)[0].text
    assert project.host.rewind(token) == 0
    assert project.read("a.txt") == b"the user's\n"
    assert "b.txt" in project.host.notices()[0].text


@pytest.mark.parametrize(
    "command",
    ["mv .env x", "cp .env x; rm .env", "mv .env x; chmod 600 x", "mv run.log x", "mv build/data x", "mv build x"],
)
def test_the_only_copy_of_something_stays(make, command):
    only = "the only copy\n"
    project = make(FILES | {".env": only, "run.log": only, "build/data": only})
    next_tick()
    token = project.host.checkpoint()
    assert "may be the only copy" in project.run_shell(f"{command}; rm a.txt")
    project.host.rewind(token)
    assert project.read("x/data" if command == "mv build x" else "x") == only.encode()
    assert project.read("a.txt") == b"one\n"


def test_a_file_moved_over_another_refuses_the_rewind(make, place, tmp_path):
    project = make(FILES, sandbox=place)
    project.run_shell("true")
    (tmp_path / "download").write_text("the only copy\n")
    os.utime(tmp_path / "download", (1, 1))
    made = time.time()
    until(lambda: time.time() > made + (1 if place else 0.02))  # another machine's clock is known only roughly
    project.host.close()
    token = project.host.checkpoint()
    project.run_shell(f"mv {tmp_path}/download a.txt")
    with pytest.raises(ToolError, match=r"a\.txt"):
        project.host.rewind(token)
    assert project.read("a.txt") == b"the only copy\n"


def test_what_the_agent_made_elsewhere_or_unpacked_is_taken_back(make, tmp_path):
    project = make(FILES)
    start, token = tree(project.root), project.host.checkpoint()
    project.run_shell(f"echo new > {tmp_path}/new; touch -t 200001010000 {tmp_path}/new")
    project.run_shell(f"cp -p {tmp_path}/new old.txt; echo er >> {tmp_path}/new; mv {tmp_path}/new a.txt")
    project.host.rewind(token)
    assert tree(project.root) == start


@pytest.mark.parametrize("ending", ["rm .env run.log", "echo other | tee .env run.log"])
def test_a_copy_stays_once_its_hidden_original_is_lost(make, ending):
    project = make(FILES | {".env": "KEY=1\n", "run.log": "a log\n", "same.log": "stays\n"})
    token = project.host.checkpoint()
    project.run_shell("cp .env x; cp run.log y; cp same.log z; echo KEY=2 > other")
    project.run_shell(ending)
    project.host.rewind(token)
    assert (project.read("x"), project.read("y")) == (b"KEY=1\n", b"a log\n")
    assert not {"z", "other"} & tree(project.root).keys()


@pytest.mark.parametrize(
    "setup, command",
    [("true", "git stash -qa"), ("git add -f .env; git commit -qm env; echo KEY=2 > .env", "git stash -q")],
)
def test_a_stash_that_holds_a_hidden_file_stays(make, setup, command):
    project = make(FILES)
    sample(project.root, f"echo KEY=1 > .env; {setup}; echo more >> a.txt")
    start, token = tree(project.root), project.host.checkpoint()
    project.run_shell(command)
    project.host.rewind(token)
    assert tree(project.root)["a.txt"] == start["a.txt"]
    assert "only copy" in project.host.notices()[0].text
    sample(project.root, "git checkout -q a.txt; git stash pop -q")
    assert tree(project.root) == start


@pytest.mark.parametrize(
    "command, named",
    [
        ("echo more >> run.log", "run.log (ignored)"),
        ("echo more >> .env", ".env (denied)"),
        ("rm build/*", "build (ignored)"),
        ("rm pipe", "pipe (a fifo)"),
    ],
)
def test_what_is_not_kept_is_named_by_the_result_and_the_rewind(make, place, command, named):
    project = make(
        FILES | {".env": "KEY=1\n", "run.log": "log\n", "build/data": "data"}, sandbox=place, guardrails=False
    )
    os.mkfifo(project.root / "pipe")
    next_tick()
    token = project.host.checkpoint()
    assert project.run_shell(command) == f"exit 0\nchanged: {named}, which undo does not cover"
    assert project.run_shell("true") == "exit 0"
    assert project.host.rewind(token) == 0
    assert f"not as they were: {project.root / named.split()[0]}." in project.host.notices()[0].text


def test_a_committed_secret_comes_back_and_is_not_shown(make):
    project = make(FILES | {".env": "unmistakable\n"})
    next_tick()
    sample(project.root, "touch .git/index")
    start, token = tree(project.root), project.host.checkpoint()
    assert project.run_shell("rm .env a.txt").endswith("changed: .env (deleted), a.txt (deleted)")
    assert "unmistakable" not in project.undo_edit()
    assert tree(project.root) == start
    project.host.rewind(token)
    assert tree(project.root) == start


def test_a_secret_that_was_written_again_blocks_no_rewind(make):
    project = make(FILES | {".env": "old\n"})
    next_tick()
    sample(project.root, "touch .git/index")
    token = project.host.checkpoint()
    project.run_shell("rm .env a.txt")
    project.write({".env": "new\n"})
    project.host.rewind(token)
    assert (project.read(".env"), project.read("a.txt")) == (b"new\n", b"one\n")


def test_a_folder_that_a_command_hides_and_changes_comes_back(make, place):
    project = make(FILES | {"src/in/b.py": "b\n", "src/c.py": "c\n"}, sandbox=place)
    start, token = tree(project.root), project.host.checkpoint()
    result = project.run_shell("echo src >> .gitignore; echo 2 >> src/main.py; rm -r src/in")
    assert result.card["changed"] == [".gitignore", "src/in/b.py", "src/main.py"]
    project.host.rewind(token)
    assert tree(project.root) == start


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("in_git", [False, True])
@pytest.mark.parametrize("command", ["rm -r src", "rm src/main.py; echo 2 > src/main.py", "chown 0 src/main.py"])
def test_a_file_comes_back_with_its_owner_times_and_attributes(make, command, in_git):
    project = make(FILES, guardrails=False)
    path = project.root / "src/main.py"
    subprocess.run("chown -R 1234:1234 src; chmod 4755 src/main.py", shell=True, cwd=project.root, check=True)
    os.setxattr(path, "user.note", b"kept")
    os.utime(path, (1, 2))
    if in_git:
        next_tick()
        sample(project.root)
    token = project.host.checkpoint()
    project.run_shell(f"{command}; echo new > new; chown 4321 new")
    project.host.rewind(token)
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode, found.st_mtime) == (1234, 1234, 0o104755, 2)
    assert (os.getxattr(path, "user.note"), path.parent.stat().st_uid) == (b"kept", 1234)
    project.host.redo()
    assert (project.root / "new").stat().st_uid == 4321


def test_the_files_of_a_removed_work_tree_come_back(make):
    project = make(FILES, guardrails=False)
    sample(project.root, "git worktree add -q other; echo unsaved > other/a.txt")
    token = project.host.checkpoint()
    project.run_shell("git worktree remove -f other")
    project.host.rewind(token)
    assert project.read("other/a.txt") == b"unsaved\n"


@pytest.mark.parametrize("command", ["rm .gitignore", "echo src >> .gitignore; echo a.txt >> .gitignore"])
def test_a_change_of_ignore_rules_makes_and_removes_nothing(make, command):
    project = make(FILES | {"build/data": "data", "run.log": "log"})
    start, token = tree(project.root), project.host.checkpoint()
    assert project.run_shell(command).card["changed"] == [".gitignore"]
    project.host.rewind(token)
    assert tree(project.root) == start


def test_secrets_and_ignored_files_are_not_copied(make, home):
    project = make(FILES | {".env": "unmistakable", "build/data": "unmistakable", "run.log": "unmistakable"})
    token = project.host.checkpoint()
    assert ".env (denied)" in project.run_shell("tee -a .env run.log build/data < a.txt; rm a.txt")
    assert project.host.rewind(token) == 1
    assert not [path for path in home.rglob("*") if path.is_file() and b"unmistakable" in path.read_bytes()]


@pytest.mark.parametrize(
    "setup",
    [
        "git config core.autocrlf true; rm a.txt; git checkout a.txt; git config core.autocrlf false",
        "git config filter.swap.clean 'tr o 0'; echo 'a.txt filter=swap' > .gitattributes; git add --renormalize .",
        "git update-index --assume-unchanged a.txt; echo two > a.txt",
        "echo kept > kept.log; git add -f kept.log",
    ],
)
def test_a_file_comes_back_as_it_was_and_not_as_git_has_it(make, setup):
    project = make(FILES)
    sample(project.root, setup)
    next_tick()
    sample(project.root, "git add .gitignore; touch .git/index")
    start, token = tree(project.root), project.host.checkpoint()
    project.run_shell("rm -f a.txt kept.log")
    project.host.rewind(token)
    assert tree(project.root) == start


@pytest.mark.parametrize("pack", ["true", "git gc -q"])
def test_a_clone_is_not_copied_and_comes_back(make, home, pack):
    project = make({f"clone/{n}.bin": random.Random(n).randbytes(50_000) for n in range(20)})
    sample(project.root / "clone", pack)
    start, token, before = tree(project.root), project.host.checkpoint(), disk_used(project.root, home)
    project.run_shell("true")
    assert disk_used(project.root, home) - before < 50_000
    project.run_shell("rm -rf clone")
    project.host.rewind(token)
    assert tree(project.root) == start


def test_hosts_share_contents_and_a_small_change_to_a_large_file_is_small(make, home):
    project = make({"large.bin": random.Random(0).randbytes(4_000_000)})
    start, token = tree(project.root), project.host.checkpoint()
    make(root=project.root).run_shell("true")
    for _ in range(3):
        project.run_shell("echo more >> large.bin")
    assert disk_used(home) < 4_300_000
    project.host.rewind(token)
    assert tree(project.root) == start


def test_a_large_file_that_a_resumed_host_saw_checked_out_is_read_straight_from_git(make, monkeypatch):
    project = make({"large.bin": (old := random.Random(0).randbytes(1_100_000))})
    sample(project.root)
    project.run_shell("echo more >> large.bin; git commit -qam More")
    resumed = make(root=project.root, state=project.host.state)
    resumed.run_shell("git checkout -q HEAD~")
    token = resumed.host.checkpoint()
    resumed.run_shell("rm large.bin")
    monkeypatch.setattr(contents, "restored", lambda *_: pytest.fail("it was rebuilt from a delta of itself"))
    resumed.host.rewind(token)
    assert resumed.read("large.bin") == old


def test_past_the_limits_a_command_runs_and_says_what_is_not_kept(make, monkeypatch):
    monkeypatch.setattr(baseline, "MOST_FILES", 5)
    project = make(FILES)
    token = project.host.checkpoint()
    assert "undo does not cover 6 (too much to copy)" in project.run_shell("for n in $(seq 6); do echo $n > $n; done")
    project.host.rewind(token)
    assert [name for name in tree(project.root) if name.isdigit()] == ["6"]

    with open(project.root / "film.mp4", "wb") as film:
        film.truncate(2**30)
    assert "film.mp4 (over 100 MB)" in project.run_shell("rm film.mp4 a.txt")
    with pytest.raises(ToolError, match=r"film\.mp4"):
        project.host.rewind(token)


def test_a_root_with_too_many_files_says_where_changes_are_not_seen(make, monkeypatch):
    monkeypatch.setattr(disk_tree, "MOST", 4)
    assert "changes in src are not seen" in make(FILES).run_shell("rm src/main.py")


def test_the_store_stays_within_its_cap_and_the_last_turn_can_be_taken_back(make, home, monkeypatch):
    monkeypatch.setattr(collection, "CAP", 1_000_000)
    project = make(FILES)
    first = project.host.checkpoint()
    for _ in range(30):
        start, token = tree(project.root), project.host.checkpoint()
        project.run_shell("head -c 100000 /dev/urandom > data")
        assert disk_used(home) < 1_100_000
    with pytest.raises(ToolError, match="older than"):
        project.host.rewind(first)
    project.host.rewind(token)
    assert tree(project.root) == start


def test_many_hosts_stay_within_one_cap_and_the_latest_can_be_taken_back(make, home, monkeypatch):
    monkeypatch.setattr(collection, "TOTAL_CAP", 1_000_000)
    live = make({"draft": "only here\n"})
    assert live.run_shell("true") == "exit 0"
    turns = []
    for _ in range(20):
        project = make()
        turns.append((project, project.host.checkpoint()))
        project.run_shell("head -c 100000 /dev/urandom > data")
        project.host.close()
        assert disk_used(home) < 1_000_000
    with pytest.raises(ToolError, match="older than"):
        turns[0][0].host.rewind(turns[0][1])
    assert [project.host.rewind(token) for project, token in turns[-5:]] == [1] * 5

    token = live.host.checkpoint()
    live.run_shell("rm draft")
    live.host.rewind(token)
    assert live.read("draft") == b"only here\n"


FILLING = """
import sys
from shalya import LocalHost
from shalya.workspace import collection
collection.CAP = 300_000
with LocalHost([sys.argv[1]], state=sys.argv[2]) as host:
    for _ in range(10):
        host.services.shell.run("head -c 100000 /dev/urandom > data")
"""


def test_processes_that_collect_in_one_state_folder_spare_what_the_others_need(make, tmp_path):
    project = make({"draft": "only here\n"}, state=tmp_path)
    project.run_shell("true")
    others = [subprocess.Popen([sys.executable, "-c", FILLING, make().root, tmp_path]) for _ in range(2)]
    assert [each.wait() for each in others] == [0, 0]
    assert disk_used(tmp_path / "contents") < 1_900_000

    token = project.host.checkpoint()
    project.run_shell("rm draft")
    project.host.rewind(token)
    assert project.read("draft") == b"only here\n"


def test_a_command_runs_though_its_changes_cannot_be_kept(make):
    project = make(FILES)
    Path(project.host.state, "contents").touch()
    assert "changed: unknown, as not all changes could be recorded" in project.run_shell("rm a.txt")
    assert not (project.root / "a.txt").exists()


KILLED = """
import sys
from shalya import LocalHost
host = LocalHost([sys.argv[1]], state=sys.argv[2])
print(host.checkpoint(), flush=True)
host.services.shell.run("rm b.txt; echo more >> a.txt; mkdir lib; echo new > lib/c.txt; kill -9 $PPID")
"""


def test_a_command_that_was_cut_off_with_its_host_is_taken_back(make, tmp_path):
    project = make(FILES)
    start = tree(project.root)
    done = subprocess.run([sys.executable, "-c", KILLED, project.root, tmp_path], capture_output=True, text=True)
    assert done.returncode == -9
    (trail,) = (tmp_path / "trails").iterdir()
    last_write = (project.root / "lib/c.txt").stat().st_ctime_ns
    os.utime(trail, ns=(0, last_write - 2 * 10**9))  # as if the rest came seconds later
    next_tick()
    shutil.copy(project.root / "a.txt", project.root / "mine.txt")

    make(root=project.root, state=tmp_path).host.rewind(done.stdout.strip())
    (project.root / "mine.txt").unlink()
    assert tree(project.root) == start


def test_a_state_folder_inside_the_root_is_not_tracked(make, home):
    project = make(FILES, root=home)
    assert project.run_shell("rm a.txt").card["changed"] == ["a.txt"]
    assert project.run_shell("echo a line for the log") == "exit 0\na line for the log"

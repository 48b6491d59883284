"""A rewind covers edits, commands, git and subagents, is all or nothing, and can itself be taken back."""

import itertools
import json
import os
import shutil
import subprocess
import time
import tracemalloc
from pathlib import Path

import pytest
from test_faults import exit_code, forked
from test_git_undo import COLLECT, state, token
from test_interrupts import after_the_first_rename, kill, on_disk, stopped
from test_undo import snapshot

from shalya import Toolbox, ToolError, failed
from shalya.examples import sample, scratch

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
GC = COLLECT.strip().replace("\n", "; ")


@pytest.fixture
def project(make):
    project = make({"a": "one\n", "b": "two\n", "d/c": "three\n"})
    sample(project.root, "git switch -qc side; echo side > b; git commit -qam Side; git switch -q main")
    sample(project.root, "echo main > b; git commit -qam Main; git tag v1; echo loose > new")
    sample(project.root, "for n in 1 2 3; do echo $n > a; git stash -qm $n; done; echo staged > a; git add a")
    return project


def there_and_back(project, make, work, look=state):
    before, checkpoint = look(project), project.host.checkpoint()
    work()
    after, host = look(project), make(root=project.root, state=project.host.state).host
    assert after != before
    calls = host.rewind(checkpoint)
    assert look(project) == before
    assert host.redo() == calls and look(project) == after
    assert host.rewind(checkpoint) == calls and look(project) == before


@pytest.mark.parametrize(
    "command",
    [
        "git add new; git commit -qm All",
        f"git tag -d v1; git reset -q --hard HEAD~; {GC}",
        "git reset -q --hard; git rebase side",
        "git reset -q --hard; git cherry-pick side",
        "git clean -fdq; git checkout -qf side",
        f"git stash drop -q 'stash@{{1}}'; git branch -qD side; git branch side/new; {GC}",
        "git stash clear; git stash -qu",
        "git notes add -m Noted; git replace --graft side",
        "git reflog expire --expire=now --all; git gc -q --prune=now",
    ],
)
def test_what_a_command_did_to_git_is_rewound_and_redone(project, make, command):
    there_and_back(project, make, lambda: project.run_shell(command))
    sample(project.root, "git fsck --no-dangling --no-reflogs")


@pytest.mark.parametrize("in_roots", [True, False])
@pytest.mark.parametrize("how", ["-b topic", "--detach"])
def test_a_work_tree_that_a_command_added_stays_whole_and_the_rest_goes_back(project, in_roots, how):
    tree, checkpoint = (project.root if in_roots else scratch()) / "tree", project.host.checkpoint()
    project.run_shell(f"git worktree add -q {how} {tree}; git branch other; echo changed > b")
    project.run_shell(f"cd {tree} && echo work > a && git commit -qam Work")
    project.host.rewind(checkpoint)
    notice = project.host.notices()[-1].text
    assert notice.count(f"The work tree {tree} was added") == 1
    assert ("The branch topic stays" in notice) == (how == "-b topic")
    assert project.read("b") == b"main\n" and not sample(project.root, "git branch --list other")
    assert sample(tree, "git log -1 --format=%s; git status -s") == ("Main\n" if in_roots else "Work\n")
    project.host.redo()
    assert project.read("b") == b"changed\n" and sample(tree, "git log -1 --format=%s; git status -s") == "Work\n"


def test_a_rewind_tells_of_work_trees_that_went_or_moved_but_not_of_one_that_came_and_went(project):
    away = scratch()
    sample(project.root, f"for each in gone first; do git worktree add -q --detach {away}/$each; done")
    checkpoint = project.host.checkpoint()
    project.run_shell(f"git worktree remove {away}/gone")
    project.run_shell(f"git worktree move {away}/first {away}/second")
    project.run_shell("git worktree add -q --detach trial; git worktree add -q --detach again")
    project.run_shell("git worktree remove trial; git worktree remove again")
    project.run_shell("git worktree add -q --detach again side")
    project.host.rewind(checkpoint)
    notice = project.host.notices()[-1].text
    assert f"{away}/gone had been removed" in notice and f"{away}/first had been removed" in notice
    assert f"{away}/second was added" in notice and "trial" not in notice and not (project.root / "trial").exists()
    assert sample(project.root / "again", "git status -s; cat b") == "side\n"


def test_a_submodule_that_a_command_added_goes_and_comes_back(project, make):
    library = scratch({"lib.py": ""})
    sample(library)
    add = f"git -c protocol.file.allow=always submodule add -q {library} lib"

    def look(project):
        git = sample(project.root, "git status -s; git config --local --list | sort")
        return git, [(project.root / name).exists() for name in ("lib", ".git/modules/lib")]

    there_and_back(project, make, lambda: project.run_shell(add), look)
    sample(project.root, add)  # which git refuses if any of the first is left


@pytest.mark.parametrize("how", ["mkdir d/.git", "echo 'gitdir: ../.git' > d/.git", "ln -s ../.git d/.git"])
def test_a_new_dot_git_that_leads_to_the_outer_repository_does_not_take_that_with_it(project, how):
    before, checkpoint = state(project), project.host.checkpoint()
    later = time.time() + 60
    for path in (project.root / ".git").iterdir():  # as if it had been made a moment ago
        os.utime(path, (later, later))
    project.run_shell(how)
    project.host.rewind(checkpoint)
    assert state(project) == before


def test_a_bisect_that_a_command_began_is_rewound_and_redone(project, make):
    sample(project.root, "for n in 1 2 3; do git commit -q --allow-empty -m $n; done")

    def look(project):
        return state(project), project.git_status(), sample(project.root, "git bisect log 2>&1 || true")

    there_and_back(project, make, lambda: project.run_shell("git bisect start HEAD v1"), look)


def test_redo_outlasts_git_gc(project):
    checkpoint = project.host.checkpoint()
    project.run_shell("git switch -qc topic; git commit -qm Mine; git stash -qu")
    after = state(project)
    project.host.rewind(checkpoint)
    sample(project.root, COLLECT)
    project.host.redo()
    assert state(project) == after and sample(project.root, "git stash pop -q >/dev/null; cat new") == "loose\n"


def test_a_repository_that_a_command_made_goes_unless_it_has_later_work(make):
    project = make({"a": "one\n"})
    checkpoint = project.host.checkpoint()
    work = lambda: project.run_shell("git init -q; git add a; git commit -qm First")  # noqa: E731
    there_and_back(project, make, work, lambda project: os.path.exists(project.root / ".git") and state(project))
    project.host.redo()
    sample(project.root, "git branch mine")
    with pytest.raises(ToolError, match="later work in the repository"):
        project.host.rewind(checkpoint)


def test_a_repository_that_a_command_removed_comes_back(project, make, other):
    sample(project.root, "git remote set-head origin main")

    def work():
        project.git_commit("Staged")
        project.git_checkout("side")
        project.run_shell("rm -rf .git d")

    there_and_back(project, make, work, lambda project: os.path.exists(project.root / ".git") and state(project))
    sample(project.root, "git fsck --no-dangling")


@pytest.mark.parametrize("by_tool", [False, True])
def test_a_cherry_pick_in_a_reftable_repository_is_seen_and_kept(make, monkeypatch, by_tool):
    monkeypatch.setenv("PATH", str(Path(__file__).parents[1] / ".tools/git/bin"), prepend=os.pathsep)
    project = make({"a": "one\n"})
    if subprocess.run(["git", "init", "-q", "--ref-format=reftable", project.root], capture_output=True).returncode:
        pytest.skip("reftable needs git 2.45")
    sample(project.root, "git add a; git commit -qm First; git switch -qc side; echo side > a; git commit -qam Side")
    sample(
        project.root, "git switch -q main; echo main > a; git commit -qam Main; git cherry-pick side || echo both > a"
    )
    assert '"in_progress": "cherry-pick"' in project.git_status()

    def work():
        return project.git_commit("Both", "a") if by_tool else project.run_shell("git cherry-pick --abort")

    there_and_back(project, make, work, lambda project: (state(project), project.git_status()))


@pytest.mark.parametrize(
    ("later", "named"),
    [("echo mine > d/c", "d/c has been changed"), ("git tag x; git commit -qm M --allow-empty", "main has moved")],
)
def test_a_rewind_is_all_or_nothing_across_kinds_unless_partial(project, later, named):
    checkpoint = project.host.checkpoint()
    project.create_file("d/c", "edited\n")
    project.git_commit("Staged")
    project.run_shell("rm new")
    sample(project.root, later)
    before = state(project)
    with pytest.raises(ToolError, match=named):
        project.host.rewind(checkpoint)
    assert state(project) == before
    project.host.rewind(checkpoint, partial=True)
    assert project.read("new") == b"loose\n" and named in project.host.notices()[0].text
    assert project.read("d/c") == (b"mine\n" if "mine" in later else b"three\n")
    project.host.redo()
    assert state(project) == before


def test_a_partial_rewind_keeps_what_cannot_go_back_where_it_was(make):
    project = make({"a": "the only copy"})
    checkpoint = project.host.checkpoint()
    project.run_shell("mv a b")
    project.write({"a": "a person's"})
    project.host.rewind(checkpoint, partial=True)
    assert (project.read("a"), project.read("b")) == (b"a person's", b"the only copy")


def test_a_push_in_the_shell_stops_a_rewind(project, other):
    checkpoint = project.host.checkpoint()
    project.run_shell("git commit -qm Mine; git push -q")
    with pytest.raises(ToolError, match="push in `git commit.*cannot be undone"):
        project.host.rewind(checkpoint)


def test_a_git_token_rewinds_to_just_before_that_write(project):
    project.create_file("b", "kept\n")
    before, result = state(project), project.git_commit("Mine", "b")
    project.run_shell("rm b")
    assert project.host.rewind(token(result)) == 2 and state(project) == before


def test_undo_edit_takes_back_a_command_and_a_rewind_takes_back_that(make):
    project = make({"a": "1\n", "d/b": "2\n"})
    start = snapshot(project.root)
    project.create_file("a", "2\n")
    project.run_shell("sed -i s/2/3/ a; chmod 400 a; rm -r d; ln -s a d")
    after, checkpoint = snapshot(project.root), project.host.checkpoint()
    assert "-3\n+2" in project.undo_edit("a") and project.read("d/b") == b"2\n"
    assert not failed(project.undo_edit()) and snapshot(project.root) == start
    assert project.host.rewind(checkpoint) == 2 and snapshot(project.root) == after


def test_undo_edit_says_so_when_only_git_went_back(project):
    before = state(project)
    project.run_shell("git commit -qm Mine")
    result = project.undo_edit()
    assert "Git is back" in result and "no change" not in result and state(project) == before


def test_the_approver_sees_what_undoing_a_command_would_do(make):
    project, asked = make({"a": "1\n"}), []
    project.run_shell("echo 2 > a")
    box = Toolbox(project.host, optin="files", approve=lambda request: asked.append(project.read("a")) or "allow")
    assert "-2\n+1" in box.call("undo_edit", {}) and (asked, project.read("a")) == ([b"2\n"], b"1\n")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_an_ordinary_user_gets_read_only_files_and_folders_back(make):
    def turn(root, state):
        project = make(root=root, state=state)
        subprocess.run("mkdir old; echo 1 > old/f; echo 1 > a; chmod 444 old/f; chmod 555 old", shell=True, cwd=root)
        command = "echo 2 > a; chmod 400 a; chmod -R u+w old; rm -r old; mkdir new; echo 1 > new/f; chmod 500 new"
        before, checkpoint = snapshot(root), project.host.checkpoint()
        project.run_shell(command)
        after = snapshot(root)
        assert project.host.rewind(checkpoint) and snapshot(root) == before != after
        return project.host.redo() and snapshot(root) == after

    assert turn(scratch(), scratch())  # imports now what the other user may not be able to read
    for folder in (folders := (scratch(), scratch())):
        folder.chmod(0o777)
    assert exit_code(forked(lambda: os.setuid(65534) or turn(*folders))) == 0


def test_changes_add_up_edits_commands_git_and_subagents(project, make):
    box = Toolbox(project.host)
    box.start_turn("go")

    def work():
        project.git_stash()
        project.run_shell("rm -r d")
        with project.host.fork() as child:
            child.services.editor.create("b", "child\n")
        changes = box.changes()
        assert [file["path"] for file in changes.card["files"]] == ["a", "b", "d/c"]
        assert "-staged\n+one" in changes and "+child" in changes and "git: the stash, the index" in changes

    there_and_back(project, make, work)


def test_changes_show_the_cells_of_a_large_notebook(make):
    cells = [{"id": name, "cell_type": "raw", "metadata": {}, "source": f"{name} = 0"} for name in "ab"]
    notebook = {"cells": cells, "metadata": {"data": "x" * 2**21}, "nbformat": 4, "nbformat_minor": 5}
    project = make({"n.ipynb": json.dumps(notebook, indent=1)})
    box = Toolbox(project.host)
    box.start_turn("Edit")
    for name in "ab":
        project.edit_cell("n.ipynb", name, source=f"{name} = 1")
    assert {"-a = 0", "+a = 1", "-b = 0", "+b = 1"} <= set(box.changes().splitlines())
    project.run_shell("sed -i 's/b = 1/b = 2/' n.ipynb")
    assert {"-a = 0", "+a = 1", "-b = 0", "+b = 2"} <= set(box.changes().splitlines())


def test_a_subagents_write_that_was_killed_is_rolled_back_at_the_start(make):
    project = make({"a": "1\n", "b": "1\n"})
    before, child = snapshot(project.root), project.host.fork()
    patch = "*** Begin Patch\n*** Update File: a\n-1\n+2\n*** Update File: b\n-1\n+2\n*** End Patch"
    exit_code(forked(lambda: stopped(lambda: child.services.mover.patch(patch), 0, kill, after_the_first_rename)))
    assert snapshot(project.root) != before
    (notice,) = make(root=project.root, state=project.host.state).host.notices()
    assert "has been rolled back" in notice.text and snapshot(project.root) == before


def test_a_redo_that_is_killed_at_any_point_loses_nothing(make):
    project = make({"a": "1", "b": "1"})
    before, checkpoint = snapshot(project.root), project.host.checkpoint()
    project.create_file("a", "2")
    project.move_file("b", "d/b")
    after = snapshot(project.root)
    for point in itertools.count():
        assert project.host.rewind(checkpoint) == 2 and snapshot(project.root) == before
        done = exit_code(forked(lambda: not stopped(project.host.redo, point, kill, on_disk))) == 0  # noqa: B023
        make(root=project.root, state=project.host.state)
        if snapshot(project.root) == before:
            project.host.redo()
        assert snapshot(project.root) == after
        if done:
            break
    assert point > 10


def test_a_step_that_fails_takes_the_whole_rewind_back(project):
    checkpoint = project.host.checkpoint()
    project.run_shell("rm -r d; git commit -qam Gone")
    project.write({".git/refs/heads/main.lock": ""})
    before = state(project)
    with pytest.raises(ToolError, match="main.lock"):
        project.host.rewind(checkpoint)
    assert state(project) == before


def test_redo_refuses_to_overwrite_later_work_and_rewinds_stack(make):
    project = make({"a": "0"})
    checkpoints = []
    for text in "12":
        checkpoints.append(project.host.checkpoint())
        project.create_file("a", text)
    for checkpoint in reversed(checkpoints):
        project.host.rewind(checkpoint)
    project.write({"a": "mine"})
    with pytest.raises(ToolError, match="/a has been changed since, so nothing was redone"):
        project.host.redo()
    project.write({"a": "0"})
    assert [project.host.redo() and project.read("a") for _ in "12"] == [b"1", b"2"]
    with pytest.raises(ToolError, match="no rewind to take back"):
        project.host.redo()


def test_a_rewind_holds_one_file_at_a_time(make):
    project = make({f"{n}": os.urandom(2**19) for n in range(40)})
    before, checkpoint = snapshot(project.root), project.host.checkpoint()
    for n in range(20):
        project.delete_file(f"{n}")
    project.run_shell("rm *")
    tracemalloc.start()
    try:
        project.host.rewind(checkpoint)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * 2**20 and snapshot(project.root) == before


def test_the_command_line_shows_undoes_and_redoes_beside_a_live_host(project, make):
    def shalya(*args):
        done = subprocess.run([shutil.which("shalya"), *args], cwd=project.root, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    start = state(project)
    assert shalya("undo")[0] == 2
    project.create_file("b", "edited\n")
    project.run_shell("rm -r d; git commit -qam Gone")
    project.run_shell("echo 1 > .env")  # which is not kept, and so is not one of the two
    project.run_shell("rm .env")
    make({"x": "1"}).create_file("x", "in another project")
    after, (code, printed) = state(project), shalya("changes")
    assert code == 0 and "-main\n+edited" in printed and "-three" in printed and "\x1b" not in printed
    assert "d/c" in shalya("undo", "2")[1] and state(project) == start
    assert shalya("redo", "--state", project.host.state)[0] == 0 and state(project) == after
    assert not failed(project.undo_edit()) and project.read("d/c") == b"three\n"


def test_a_refusal_names_a_moved_file_where_it_is_now(make):
    project = make({"a.txt": "one\n"})
    checkpoint = project.host.checkpoint()
    project.create_file("a.txt", "more\n", "append")
    project.move_file("a.txt", "old/b.txt")
    project.write({"old/b.txt": "the user's\n"})
    with pytest.raises(ToolError, match="old/b.txt has been changed since"):
        project.host.rewind(checkpoint)

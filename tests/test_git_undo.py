"""`git_undo` and `rewind` bring back exactly what was there, and refuse rather than lose later work."""

import json
import random
import re
import shutil
import subprocess
import sys

import pytest

from shalya.core import failed
from shalya.core.errors import ToolError
from shalya.examples import sample

LOOK = """
git for-each-ref; cat .git/HEAD .git/config; git ls-files --stage -v; git stash list --format='%H %gs'
git status --porcelain=v2 --branch; ls .git | grep -E 'MERGE_|rebase' || :
"""
COLLECT = """
git reflog expire --expire=now HEAD $(git for-each-ref --format='%(refname)' refs/heads)
git gc -q --prune=now
"""


def state(project):
    """All that an undo must bring back, as git itself and the disk tell it."""
    paths = [path for path in project.root.rglob("*") if ".git" not in path.parts]
    files = {
        path: path.readlink() if path.is_symlink() else path.is_dir() or (path.stat().st_mode, path.read_bytes())
        for path in paths
    }
    return sample(project.root, LOOK), files


def token(result):
    return re.search(r"git_[0-9a-f]{8,}", result)[0]


def undo(project, result):
    undone = project.git_undo(token(result))
    assert not failed(undone), undone


@pytest.fixture
def project(make):
    project = make({"a": "one\n", "b": "two\n", "d/c": "three\n"})
    sample(project.root, "git switch -qc side; echo side > b; git commit -qam Side; git switch -q main")
    return project


@pytest.mark.parametrize("seed", range(8))
def test_undoing_any_sequence_in_reverse_restores_each_state(project, other, seed):
    chance = random.Random(seed)
    sample(
        other,
        "echo theirs > a; git mv d/c moved; git commit -qam Theirs; git tag v1; git push -q origin main main:far v1",
    )
    sample(project.root, "git switch -qc odd; git rm -qr d; ln -s a d; chmod +x b; git add .; git commit -qm Odd")
    sample(project.root, "git switch -q main; echo old > a; git stash -q; echo 1 >> a; git add a; echo 2 >> a")
    sample(project.root, f"echo loose > new; git config pull.rebase {seed % 3 == 0}; git config core.autocrlf input")
    names = ["a", "b", "d/c", "new", "e/f"]
    writes = [
        lambda: project.git_commit(f"Commit {chance.random()}", chance.sample(names[:4], chance.randint(0, 2))),
        lambda: project.git_commit(f"Commit {chance.random()}", ["a", "b"], amend=chance.random() < 0.4),
        lambda: project.git_checkout(chance.choice(["main", "main", "side", "odd", "far", "HEAD~", "v1"])),
        lambda: project.git_checkout(f"branch{chance.randrange(3)}", create=True),
        lambda: project.git_stash("push", f"Stash {chance.random()}"),
        lambda: project.git_stash(chance.choice(["pop", "apply", "drop"])),
        lambda: project.git_remote(chance.choice(["fetch", "pull", "pull"])),
        lambda: project.create_file(chance.choice(names), f"{chance.random()}\r\n", "append"),
    ]
    steps, now = [], state(project)
    for _ in range(14):
        before, checkpoint = now, project.host.checkpoint()
        result, now = chance.choice(writes)(), state(project)
        steps.append((before, checkpoint, result))
    assert sum(bool(re.search(r"git_[0-9a-f]{8}", result)) for _, _, result in steps) >= 3
    sample(project.root, COLLECT)
    for before, checkpoint, result in reversed(steps):
        if seed % 2 and re.search(r"git_[0-9a-f]{8}", result):
            undo(project, result)
        else:
            project.host.rewind(checkpoint)
        assert state(project) == before, result
    sample(project.root, "git fsck --no-dangling --no-reflogs")


def test_rewind_crosses_file_edits_and_git_writes_after_a_restart(project, make):
    sample(project.root, "echo '* text=auto' > .git/info/attributes; echo precious > b; git stash -q")
    before, checkpoint = state(project), project.host.checkpoint()
    results = [
        project.git_stash("drop"),
        project.create_file("new", "windows\r\n"),
        project.git_checkout("topic", create=True),
        project.git_commit("New", "new"),
        project.replace_text("a", [{"oldText": "one", "newText": "1"}]),
        project.git_stash(),
        project.git_checkout("side"),
        project.git_stash("pop"),
        project.delete_file("d/c"),
        project.git_commit("", "a d", amend=True),
    ]
    assert not any(map(failed, results)), results
    assert sample(project.root, "git for-each-ref --format='%(refname:short)'").split() == ["main", "side", "topic"]
    project.host.close()
    sample(project.root, COLLECT)
    assert make(root=project.root, state=project.host.state).host.rewind(checkpoint) == len(results)
    assert state(project) == before
    assert sample(project.root, "git stash pop -q; cat b") == "precious\n"


@pytest.mark.parametrize(
    "call, later, reason",
    [
        (("git_commit", "m", "a"), "git commit -q --allow-empty -m Later", "main has moved"),
        (("git_commit", "m", "a"), "git switch -qc elsewhere", "HEAD has moved"),
        (("git_commit", "m", "a"), "echo later > a; git add a", "what is staged for a has changed"),
        (("git_commit", "m", "a"), "git merge -q --no-commit -s ours side", "a merge, rebase or bisect has"),
        (("git_commit", "m", "a"), "git push -q", "pushed to origin/main"),
        (("git_checkout", "side"), "echo later > b", "b has been changed"),
        (("git_checkout", "side"), "git worktree add -q .git/linked main", "now checked out in"),
        (("git_checkout", "new", True), "git commit -qam Later", "new has moved"),
        (("git_stash",), "echo later > a", "a has been changed"),
        (("git_stash",), "mkdir added; echo later > added/f", "/added has been changed since"),
    ],
)
def test_later_work_is_never_lost(project, other, call, later, reason):
    sample(project.root, "echo mine > a; echo new > added; git add added")
    checkpoint, result = project.host.checkpoint(), getattr(project, call[0])(*call[1:])
    sample(project.root, later)
    before = state(project)
    assert reason in project.git_undo(token(result))
    with pytest.raises(ToolError, match=reason):
        project.host.rewind(checkpoint)
    assert state(project) == before


def test_an_applied_stash_that_has_been_dropped_is_not_undone(project):
    sample(project.root, "echo work >> a; git stash -q")
    applied = project.git_stash("apply")
    dropped = project.git_stash("drop")
    assert "dropped since" in project.git_undo(token(applied)) and project.read("a") == b"one\nwork\n"
    undo(project, dropped)
    undo(project, applied)


def test_later_work_elsewhere_is_kept(project):
    project.write({"a": "committed\n"})
    result = project.git_commit("m", "a")
    sample(project.root, "echo later >> a; echo staged > b; git add b; echo loose > new")
    undo(project, result)
    assert sample(project.root, "git status -s; cat a") == " M a\nM  b\n?? new\ncommitted\nlater\n"
    assert "or has been used" in project.git_undo(token(result))


def test_the_first_commit_can_be_undone(make):
    project = make({"f": "1\n"})
    subprocess.run(["git", "init", "-q", project.root], check=True)
    before = state(project)
    results = [project.git_checkout("trunk", create=True), project.git_commit("First", "f")]
    for result in reversed(results):
        undo(project, result)
    assert state(project) == before


@pytest.mark.parametrize("rebase", [False, True])
def test_a_conflict_and_its_resolution_can_be_undone(project, other, rebase):
    sample(other, "echo theirs > a; git commit -qam Theirs; git push -q")
    sample(project.root, f"echo mine > a; git commit -qam Mine; git config pull.rebase {rebase}")
    before, pulled = state(project), project.git_remote("pull")
    project.create_file("a", "both\n")
    conflicted = state(project)
    undo(project, project.git_commit("Merge", "a"))
    assert state(project) == conflicted
    project.undo_edit()
    undo(project, pulled)
    assert state(project) == before


@pytest.mark.parametrize("how", ["--depth=1", "--filter=blob:none --sparse", "--no-checkout -b main"])
def test_undo_in_shallow_sparse_and_unborn_clones(project, other, make, how):
    clone, bare = make(), other.with_name("bare")
    sample(other, f"git -C {bare} config uploadpack.allowFilter true; git clone -q {how} file://{bare} {clone.root}")
    sample(other, "echo theirs | tee a > d/c; git commit -qam Theirs; git push -q")
    if "--no-checkout" in how:
        sample(clone.root, "git update-ref -d HEAD")
    before, checkpoint = state(clone), clone.host.checkpoint()
    results = [clone.git_remote("pull"), clone.create_file("b", "mine\n"), clone.git_commit("Mine", "b", amend=True)]
    assert not any(map(failed, results)), results
    assert clone.host.rewind(checkpoint) == 3 and state(clone) == before


def test_index_flags_and_a_hooks_edits_come_back(project):
    project.write({".git/hooks/pre-commit": "#!/bin/sh\necho tidied > new; git add new\n", "new": "untidy\n"})
    sample(project.root, "chmod +x .git/hooks/pre-commit; git add -N new; git update-index --assume-unchanged b")
    before, checkpoint = state(project), project.host.checkpoint()
    assert not failed(project.git_commit("m", "new")) and project.read("new") == b"tidied\n"
    assert not failed(project.git_checkout("side"))
    project.host.rewind(checkpoint)
    assert state(project) == before


def test_rewind_stops_at_a_push(project, other):
    checkpoint = project.host.checkpoint()
    project.create_file("a", "published\n")
    project.git_commit("m", "a")
    project.git_remote("push")
    pushed = state(project)
    project.create_file("b", "after\n")
    with pytest.raises(ToolError, match="push of main to origin cannot be undone"):
        project.host.rewind(checkpoint)
    assert project.read("b") == b"after\n"
    assert project.host.rewind(checkpoint, partial=True) and state(project) == pushed
    assert "push of main to origin cannot be undone" in project.host.notices()[0].text


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
@pytest.mark.parametrize(
    "later", ["", "git commit -qnm Later --allow-empty; git commit -qnm More --allow-empty", "echo x >a"]
)
def test_a_write_whose_host_was_killed_is_rewound_unless_work_followed(project, make, hook, later):
    project.write({f".git/hooks/{hook}": '#!/bin/sh\nkill -9 "$HOST"; exit 1\n', "a": "mine\n"})
    sample(project.root, f"chmod +x .git/hooks/{hook}; git add a")
    start, checkpoint = state(project), project.host.checkpoint()
    script = "import os, sys; from shalya.host import LocalHost as H\n"
    script += "H([sys.argv[1]], state=sys.argv[2], env={'HOST': str(os.getpid())}).services.git.commit('m')"
    assert subprocess.run([sys.executable, "-c", script, project.root, project.host.state]).returncode == -9
    sample(project.root, f"rm .git/hooks/{hook}; {later}")
    before, resumed = state(project), make(root=project.root, state=project.host.state)
    assert "was cut off" in resumed.host.notices()[0].text
    if later:
        with pytest.raises(ToolError, match="was cut off"):
            resumed.host.rewind(checkpoint)
    else:
        assert resumed.host.rewind(checkpoint) == 1 and state(project) == start
        resumed.host.redo()
    assert state(project) == before


def test_a_checkout_that_was_killed_between_two_files_is_rewound(project, make):
    sample(project.root, "git switch -q side; echo side > a; git commit -qam Both; git switch -q main")
    project.write({".git/info/attributes": "b filter=fatal\n"})
    smudge = 'test -z "$HOST" || { kill -9 "$HOST" $PPID; }; cat'
    sample(project.root, f"git config filter.fatal.smudge '{smudge}'")
    before, checkpoint = state(project), project.host.checkpoint()
    script = "import os, sys; from shalya.host import LocalHost as H\n"
    script += "H([sys.argv[1]], state=sys.argv[2], env={'HOST': str(os.getpid())}).services.git.checkout('side')"
    assert subprocess.run([sys.executable, "-c", script, project.root, project.host.state]).returncode == -9
    assert project.read("a") == b"side\n" and (project.root / ".git/index.lock").exists()
    resumed = make(root=project.root, state=project.host.state).host
    assert resumed.rewind(checkpoint) == 1 and state(project) == before
    assert "index.lock" in resumed.notices()[-1].text


def test_undo_explains_a_wrong_token_and_a_vanished_repository(project):
    assert "There is nothing to undo" in project.git_undo("nope")
    result = json.loads(project.git_checkout("side"))["undo"]
    assert f"{result} (checkout of side)" in project.git_undo("nope")
    shutil.rmtree(project.root / ".git")
    assert "not a git repository" in project.git_undo(result)

"""Rules: deny beats ask beats allow, and every part of a command is judged."""

import os
import random
import shlex
import shutil
import subprocess

import pytest
from boxes import outcome

from shalya import Toolbox, failed


@pytest.mark.parametrize(
    "command",
    ["true && touch m", "true; touch m", "true\ntouch m", "true | touch m", "echo $(touch m)", "echo `touch m`"]
    + ["env A=1 touch m", "A=1 /usr/bin/touch m", "bash -c 'touch m'", "t'ou'ch m", "(touch m)", "echo m | xargs touch"]
    + [
        "if true; then touch m; fi",
        "echo 'touch m' | sh",
        "eval tou\\ch m",
        "find . -exec touch m ;",
        "nice -n 1 touch m",
    ]
    + ["cat <<E\n`touch m`\nE", "tou\\\nch m", "cat <(touch m)", "ionice touch m"],
)
def test_a_denied_program_is_denied_wherever_it_stands(make, command):
    project = make()
    box = Toolbox(
        project.host, optin="jobs", autonomous=True, rules={"deny": ["run_shell(touch:*)"], "allow": ["shell"]}
    )
    assert [outcome(box, name, command=command) for name in ("run_shell", "run_shell_bg", "monitor")] == ["denied"] * 3
    assert not (project.root / "m").exists()


def test_a_denial_leaves_other_commands_alone_and_asks_when_it_cannot_tell(make):
    box = Toolbox(make().host, autonomous=True, rules={"deny": ["run_shell(touch:*)", "run_shell(git push:*)"]})
    verdicts = {"echo touch m": "ran", "git log -1 push": "ran", "for f in a; do echo $f; done": "ran"}
    verdicts |= {"git -C . push": "denied", "A=tou; ${A}ch m": "asked", "$(echo tou)ch m": "asked", "git $A": "asked"}
    assert {command: outcome(box, command=command) for command in verdicts} == verdicts


def test_a_command_is_allowed_only_if_every_part_is(make):
    project = make()
    allow = ["run_shell(echo:*)", "run_shell(git status)", "run_shell(env:*)", "create_file(logs/**)"]
    box = Toolbox(project.host, optin="jobs", rules={"allow": allow})
    ran = [
        "echo a && echo 'b; touch m'",
        'echo "$(echo $HOME)" 2>&1 >/dev/null',
        "git status",
        "env echo a",
        "echo > logs/a",
    ]
    asked = [
        "echo a && touch m",
        "echo $(touch m)",
        "echo `touch m`",
        "echo a > m",
        "echo a > logs/../m",
        "env touch m",
    ]
    asked += [
        "git status -s",
        "echoes",
        "./echo",
        "PATH=. echo",
        "sudo echo",
        "echo 'unclosed",
        "echo ${x@P}",
        "echo < m",
    ]
    assert [command for command in ran + asked if outcome(box, command=command) == "ran"] == ran
    assert (outcome(box, "run_shell_bg", command="echo"), outcome(box, "monitor", command="echo")) == ("ran", "asked")
    assert os.listdir(project.root) == []


def test_a_rule_for_attaching_a_monitor_never_approves_a_command(make):
    box = Toolbox(make().host, optin="jobs", rules={"allow": ["monitor(run_id:*)"]})
    assert outcome(box, "monitor", run_id="cmd_1") == "ran"
    assert {
        outcome(box, "monitor", command=command, run_id=id) for command in ("run_id", "true") for id in ("", "x")
    } == {"asked"}


def test_deny_beats_ask_beats_allow_and_always(make):
    asked = []
    rules = {"allow": ["run_shell"], "ask": ["run_shell(echo:*)", "view_file(*.md)"], "deny": ["run_shell(echo no:*)"]}
    box = Toolbox(
        make({"a.md": ""}).host, rules=rules, approve=lambda request: asked.append(request.preview) or "always"
    )
    results = [outcome(box, command=command) for command in ("true", "echo a", "echo b", "echo no")]
    box.call("view_file", {"path": "a.md"})
    assert results == ["ran", "ran", "ran", "denied"] and asked == ["echo a", "echo b", "view_file(path='a.md')"]


def test_path_rules_match_the_resolved_path_of_everything_a_call_touches(make):
    project = make({"src/a.py": "a\n", "private/key.txt": "k\n", "b.py": "b\n"})
    (project.root / "src/out").symlink_to("../b.py")
    (project.root / "door").symlink_to("private")
    box = Toolbox(
        project.host, optin="all", rules={"allow": ["edit(src/**)"], "deny": ["read(private/**)", "edit(door/*)"]}
    )
    patch = "*** Begin Patch\n*** Add File: src/n.py\n+n\n*** Add File: {}\n+n\n*** End Patch".format
    cases = [
        ("ran", "create_file", {"path": f"{project.root}/private/../src/deep/new.py"}),
        ("asked", "create_file", {"path": "src/../c.py"}),
        ("asked", "create_file", {"path": "src/out"}),
        ("asked", "move_file", {"src": "src/a.py", "dst": "a.py"}),
        ("asked", "apply_patch", {"patch": patch("n.py")}),
        ("denied", "apply_patch", {"patch": patch("private/n.py")}),
        ("ran", "apply_patch", {"patch": patch("src/m.py")}),
        ("denied", "replace_text", {"path": "private/key.txt", "edits": {"oldText": "kk", "newText": ""}}),
        ("denied", "view_file", {"path": "door/key.txt"}),
        ("denied", "grep", {"pattern": "k"}),
        ("denied", "grep", {"pattern": "k", "path_filter": "key.txt"}),
        ("denied", "move_file", {"src": "private/key.txt", "dst": "src/key.txt"}),
        ("denied", "git_show", {"rev": "HEAD", "file": "../private/key.txt", "path": "src"}),
        ("denied", "git_blame", {"file": "private/key.txt"}),
        ("asked", "run_shell", {"command": "echo >&private/x"}),
        ("denied", "search_code", {"query": "k"}),
        ("ran", "grep", {"pattern": "k", "path_filter": "src/*.py"}),
        ("denied", "run_shell", {"command": "echo > private/x"}),
        ("denied", "run_shell", {"command": "cat < key.txt", "cwd": "private"}),
    ]
    assert [(outcome(box, name, **args), name, args) for _, name, args in cases] == cases


def test_a_bare_name_is_denied_at_any_depth_and_only_where_it_is(make):
    box = Toolbox(make({"sub/secret.txt": "zz", "open/a": ""}).host, rules={"deny": ["read(secret.txt)"]})
    assert [outcome(box, "grep", pattern="zz", path_filter=place) for place in ("", "open")] == ["denied", "ran"]


def test_no_rule_allows_a_redirection_that_the_file_tools_would_refuse(make):
    shared = make().root
    box = Toolbox(make(read_roots=[shared]).host, rules={"allow": ["run_shell(echo:*)", "edit", "read"]})
    ends = ["> .env", "> .git/hooks/x", f"> {shared}/f", "< .env", "> ../f", "> fine"]
    assert [outcome(box, command=f"echo {end}") for end in ends] == [*["asked"] * 5, "ran"]


def test_arguments_are_judged_as_the_tool_will_read_them(make):
    deny = ["git_commit(amend:true)", "run_shell(rm -rf:*)"]
    box = Toolbox(make().host, rules={"allow": ["git_commit(src/**)", "create_file(path:src/*)"], "deny": deny})
    assert [outcome(box, "git_commit", message="m", paths=each) for each in ("src/a src/b", "src/a b")] == [
        "ran",
        "asked",
    ]
    assert outcome(box, "git_commit", message="m", amend="true") == "denied"
    assert [outcome(box, "create_file", path=path) for path in ("./src/a", "src/../a")] == ["ran", "asked"]
    assert [outcome(box, command=f"rm {flags} nothing") for flags in ("-fr", "-r -f", "-r")] == [
        "denied",
        "denied",
        "asked",
    ]


def test_rules_on_other_arguments(make):
    box = Toolbox(
        make().host, rules={"allow": ["git_remote(op:fetch)", "run_python(1*)"], "deny": ["git_remote(push)"]}
    )
    assert [outcome(box, "git_remote", op=op) for op in (None, "pull", "push")] == ["ran", "asked", "denied"]
    assert outcome(box, "run_python", code="2") == "asked"


NAMED = ["echo", "fine", "env", "bash", "sh", "printf", "test", "xargs", "timeout", "find", "command", "cd"]
FORMS = [
    "{} {}",
    "{} {}",
    "{}{}",
    "{}; {}",
    "{} && {}",
    "{} || {}",
    "{} | {}",
    "{}\n{}",
    "{} & {}",
    "{} &>/dev/null {}",
]
FORMS += [
    "echo {}",
    "fine {}",
    "echo $({})",
    'echo "$({})"',
    "echo `{}`",
    'echo "{}"',
    "({})",
    "{{ {}; }}",
    "echo <({})",
]
FORMS += [
    "env {}",
    "env A=1 {}",
    "env -i {}",
    "timeout 5 {}",
    "command {}",
    "echo a | xargs {}",
    "A={} fine",
    "echo # {}",
]
FORMS += [
    "echo \\{}",
    "echo a\\\n{}",
    "echo $(({}))",
    "echo ${{x:-{}}}",
    "echo 2>&1{}",
    "find . -exec {} \\;",
    "echo >/dev/null {}",
]
QUOTED = ["bash -c {}", "sh -c {}", "echo {}", "env -S {}", "echo {} | sh", "printf -v {} x", "test -v {}", "fine {}"]
ATOMS = [
    "echo",
    "fine",
    "fine",
    "echo a",
    "trap_",
    "trap_",
    "'",
    '"',
    "\\",
    "$A",
    "a[$(trap_)]",
    "*",
    "$",
    ")",
    "#",
    "=",
    "''",
]


def generate(chance, depth):
    if not depth or chance.random() < 0.15:
        return chance.choice(ATOMS)
    if chance.random() < 0.2:
        return chance.choice(QUOTED).format(shlex.quote(generate(chance, depth - 1)))
    return chance.choice(FORMS).format(generate(chance, depth - 1), generate(chance, depth - 1))


def test_no_command_that_a_rule_allows_runs_a_program_that_no_rule_names(make, tmp_path):
    """`trap_` stands for any unnamed program, and leaves a mark. Only harmless programs are on PATH."""
    for name in "env", "bash", "sh", "xargs", "timeout", "find", "echo", "printf", "test":
        (tmp_path / name).symlink_to(shutil.which(name))
    for name, body in {"fine": "", "trap_": f": > {tmp_path}/mark"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    project, chance, allowed = make({"trap_": ""}), random.Random(6), set()
    box = Toolbox(project.host, rules={"allow": [f"run_shell({name}:*)" for name in NAMED]})
    box.registry.tool(run_shell)
    for command in {generate(chance, chance.randint(1, 4)) for _ in range(6000)}:
        allowed |= set() if failed(box.call("run_shell", {"command": command})) else {command}

    def marks(command):
        env = {"PATH": str(tmp_path), "A": "trap_"}
        subprocess.run([tmp_path / "bash", "-c", command], cwd=project.root, env=env, capture_output=True, input=b"")
        return (tmp_path / "mark").exists()

    assert len(allowed) > 400 and sum("trap_" in command for command in allowed) > 100
    assert next(filter(marks, sorted(allowed)), None) is None
    assert marks("echo $(trap_)")


def run_shell(command: str):
    """Stands in for the real tool, so that judging a command does not run it."""


run_shell.group = "shell"

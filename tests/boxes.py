"""What the Toolbox's tests share."""

import psutil
from waiting import until

SLEEP = {"command": "sleep 300 & echo $! > pid.tmp; mv pid.tmp pid; wait"}


def names(box):
    return [t.__name__ for t in box.tools]


def sleeper(project):
    """The process that `SLEEP` started."""
    until((project.root / "pid").exists)
    return psutil.Process(int(project.read("pid")))


def outcome(box, tool="run_shell", /, **args):
    """Whether a call was denied, asked about or ran, in a Toolbox with nobody to ask."""
    result = box.call(tool, args)
    return "denied" if "denied by the rule" in result else "asked" if "needs approval" in result else "ran"

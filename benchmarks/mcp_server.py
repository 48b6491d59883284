"""`shalya mcp` beside the reference filesystem server, both over stdio on a bare pipe."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from contenders import SOURCE, Reference, Server, ShalyaServer, editing, viewing
from measure import Rival, race

from shalya.examples import scratch

IMPORT_SDK = [sys.executable, "-c", "import gc, os; gc.disable(); import mcp.server; os._exit(0)"]


class Idle(Server):
    name = "an SDK server that does no work"

    def __init__(self, answer: Path) -> None:
        super().__init__(sys.executable, Path(__file__).with_name("idle_server.py"), answer)


if __name__ == "__main__":
    root = scratch({"answer": SOURCE})
    with ExitStack() as started:
        npm = Rival(Reference.name, lambda: started.enter_context(Reference(root)))
        sdk = Rival("importing the Python SDK", lambda: subprocess.run(IMPORT_SDK, check=True))
        race("From launch to the tool list", lambda: started.enter_context(ShalyaServer(root)), npm, sdk, rounds=5)
    with ShalyaServer(root) as ours, Reference(root) as theirs, Idle(root / "answer") as idle:
        rivals = Rival(theirs.name, viewing(theirs, root), 1), Rival(idle.name, viewing(idle, root))
        race("View 400 lines, with `shalya mcp`", viewing(ours, root), *rivals, rounds=500, chart=True)
        rival = Rival(theirs.name, editing(theirs, root), 1)
        race("One small edit, with `shalya mcp`", editing(ours, root), rival, rounds=300)

"""`shalya mcp` beside the reference filesystem server, both over stdio on a bare pipe."""

import subprocess
import sys
from contextlib import ExitStack

from contenders import Reference, ShalyaServer, editing, viewing
from measure import Rival, race

from shalya.examples import scratch

IMPORT_SDK = [sys.executable, "-c", "import gc, os; gc.disable(); import mcp.server; os._exit(0)"]

if __name__ == "__main__":
    root = scratch()
    with ExitStack() as started:
        npm = Rival(Reference.name, lambda: started.enter_context(Reference(root)))
        sdk = Rival("importing the Python SDK", lambda: subprocess.run(IMPORT_SDK, check=True))
        race("From launch to the tool list", lambda: started.enter_context(ShalyaServer(root)), npm, sdk, rounds=5)
    with ShalyaServer(root) as ours, Reference(root) as theirs:
        for what, work in ("View 400 lines over stdio", viewing), ("One small edit over stdio", editing):
            race(what, work(ours, root), Rival(theirs.name, work(theirs, root), 1), rounds=500, chart=work is viewing)

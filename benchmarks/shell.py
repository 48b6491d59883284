"""What a command costs over bare bash, and what a flood of output costs in memory and on disk."""

import resource
import subprocess
import sys
import time
from pathlib import Path

from measure import compare, verdict

from shalya.examples import scratch_host
from shalya.host.catalog import GROUPS
from shalya.shell.log import PART
from shalya.tools import tools_for

BYTES = 334 * PART  # 500 MB, ending where the log is at its fullest
FLOODS = {
    "short lines": "yes 'a line of output'",
    "one line": "cat /dev/zero",
    "coloured, redrawn lines": r"yes $'\e[32m10%\r20%\e[0m \xf0\x9f\x99\x82\r'",
    "random bytes": "cat /dev/urandom",
}


def shell_of(host):
    return next(t for t in tools_for(host, drop=set(GROUPS) - {"shell"}) if t.__name__ == "run_shell")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def overhead():
    with scratch_host() as host:
        run_shell = shell_of(host)
        assert run_shell("true") == "exit 0"
        bare = ["bash", "-c", "true"]
        compare(
            "run_shell('true') against bash -c true", lambda: run_shell("true"), lambda: subprocess.run(bare), 2, 500
        )


def flood(name):
    with scratch_host() as host:
        run_shell = shell_of(host)
        run_shell("true")
        before, start = peak_megabytes(), time.perf_counter()
        assert run_shell(f"{FLOODS[name]} | head -c {BYTES}", timeout=500).startswith("exit 0\n")
        seconds, added = time.perf_counter() - start, peak_megabytes() - before
        logged = sum(path.stat().st_size for path in Path(host.state).glob("jobs/*/*"))
        verdict(f"memory for 500 MB of {name}", added, 50, " MB", f"{seconds:.1f} s, {logged / 1e6:.1f} MB of log")


if __name__ == "__main__":
    if sys.argv[1:]:
        flood(sys.argv[1])
    else:
        overhead()
        for name in FLOODS:  # each in a new process, since a peak never falls
            subprocess.run([sys.executable, __file__, name], check=True)

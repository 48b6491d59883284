"""The Python session: the cost of a warm call, and the memory that a flood of output takes from our process."""

import resource
import sys

from jupyter_client.manager import KernelManager
from measure import compare, verdict

from shalya.core import failed
from shalya.examples import scratch, scratch_host
from shalya.tools import tools_for

FLOODS = {
    "in one print": "print('x' * 500_000_000)",
    "in 500,000 prints": "for _ in range(500_000): print('x' * 999)",
    "in 5,000 flushed prints": "for _ in range(5_000): print('x' * 99_999, flush=True)",
    "as the last value": "'x' * 500_000_000",
    "in 500 displays": "for _ in range(500): display({'text/html': 'x' * 1_000_000}, raw=True)",
    "from a subprocess": "import os; os.system('yes | head -c 500000000')",
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    manager = KernelManager(transport="ipc", ip=str(scratch() / "socket"))
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        with scratch_host() as host:
            run_python = next(tool for tool in tools_for(host) if tool.__name__ == "run_python")
            assert run_python("1") == "1"
            compare(
                "A warm `run_python('1')`",
                lambda: run_python("1"),
                lambda: client.execute_interactive("1", output_hook=lambda _: None),
                most=1.5,
                rounds=200,
                against="jupyter-client",
            )
            before = peak_megabytes()
            for name, code in FLOODS.items():
                result = run_python(code, timeout=600)
                assert not failed(result) and ("not kept" in result or "characters cut" in result), result[:300]
                print(f"      500 MB {name}: {peak_megabytes() - before:.1f} MB added so far")
            verdict(
                f"Memory for 500 MB of output, the worst of {len(FLOODS)} kinds", peak_megabytes() - before, 50, " MB"
            )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()

"""Waiting for what another thread or process does."""

import time
from contextlib import suppress

import psutil


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited 30 s in vain"
        time.sleep(0.01)
    return value


def gone(*pids):
    """Whether all have ended. A process shows as a zombie while its other threads still hold its locks and pipes."""
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                return False
    return True

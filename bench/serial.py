"""Count the time in which a call has work for one thread only. It needs Linux and two cores.

A thread that waits for a core is runnable, and one that waits for work is not. So the count does
not need a core for each thread, provided that idle threads sleep, as cartcore's do.
"""

import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import suppress

CAN_COUNT = os.path.isdir("/proc/self/task") and len(os.sched_getaffinity(0)) > 1
STARTING, RUNNING, DONE = range(3)


def serial_seconds(call: Callable[[], object]) -> float:
    """Make the call in a child process, and watch the child's threads from this one."""
    context = multiprocessing.get_context("fork")  # the child reads the caller's arrays in place
    phase = context.RawValue("i", STARTING)

    def watched() -> None:
        call()  # unwatched: a first call also pays for copying the pages shared with the parent
        phase.value = RUNNING
        call()
        phase.value = DONE

    child = context.Process(target=watched)
    child.start()
    # The clock is the watcher's own CPU time. While the child is serial, the watcher has a core to
    # itself and this is wall time. When it loses its core to many threads, the wait is not counted.
    seconds, last = 0.0, time.thread_time()
    while phase.value != DONE and child.is_alive():
        serial = phase.value == RUNNING and count_runnable(f"/proc/{child.pid}/task") <= 1
        now = time.thread_time()
        if serial:
            seconds += now - last
        last = now
    child.join()
    if phase.value != DONE:
        raise RuntimeError(f"the watched process failed, with exit code {child.exitcode}")
    return seconds


def count_runnable(tasks: str) -> int:
    count = 0
    for thread in os.listdir(tasks):
        with (
            suppress(FileNotFoundError, ProcessLookupError),  # the thread has just ended
            open(f"{tasks}/{thread}/stat", "rb", buffering=0) as stat,
        ):
            count += stat.read().rpartition(b") ")[2].startswith(b"R")  # the state follows (name)
    return count

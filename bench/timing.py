"""Wall time and peak memory of calls, repeated in turn so that drift touches all alike."""

import ctypes
import gc
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

SHORTEST_SAMPLE = 0.05  # seconds; quicker calls are timed in a loop
CAN_MEASURE_MEMORY = platform.libc_ver()[0] == "glibc"


class Job(NamedTuple):
    name: str
    run: Callable[[], Any]
    loss: Callable[[Any], float] | None = None  # of what `run` returns; not timed
    key: str | None = None  # jobs with one key do the same work


@dataclass
class Timing:
    name: str
    samples: list[float]
    peak_bytes: int | None  # beyond what the process held before the call
    loss: float | None

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


class Timer:
    def __init__(self, repeats: int, budget: float) -> None:
        self.repeats = repeats
        self.budget = budget
        self.slow: dict[str | None, Timing] = {}  # by key: used up their budget, so not run again

    def measure(self, jobs: Sequence[Job]) -> list[Timing]:
        span = min(SHORTEST_SAMPLE, self.budget)
        timings = [replace(self.slow.get(j.key) or first_run(j, span), name=j.name) for j in jobs]
        for _ in range(self.repeats - 1):
            for job, timing in zip(jobs, timings, strict=True):
                if sum(timing.samples) < self.budget:
                    timing.samples.append(sample(job, span)[0])
        for job, timing in zip(jobs, timings, strict=True):
            if job.key and sum(timing.samples) >= self.budget:
                self.slow[job.key] = timing
        return timings


def first_run(job: Job, span: float) -> Timing:
    before = reset_peak_memory() if CAN_MEASURE_MEMORY else None
    seconds, result = sample(job, span)
    peak = None if before is None else max(0, peak_memory() - before)
    return Timing(job.name, [seconds], peak, job.loss(result) if job.loss else None)


def sample(job: Job, span: float) -> tuple[float, Any]:
    calls, start = 0, time.perf_counter()
    while True:
        result = job.run()
        calls += 1
        if (elapsed := time.perf_counter() - start) >= span:
            return elapsed / calls, result
        del result  # or two results would count towards the peak


def reset_peak_memory() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # memory that is free but still resident would hide its reuse
    Path("/proc/self/clear_refs").write_text("5")  # see proc(5): restarts the high-water mark
    return peak_memory()


def peak_memory() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024

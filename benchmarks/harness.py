"""Timing, for Gramline and its peers alike."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pyarrow as pa

from gramline.core.limits import limited

# `make benchmark` names an environment without the peers. They bring pandas, which Arrow imports.
PYTHON = os.environ.get("GRAMLINE_PYTHON", sys.executable)
GRAMLINE = (PYTHON, "-P", "-m", "gramline")
SIZES = ("tiny", "usual", "large")
ONE_THREAD = ", one thread"  # Ends the name of a job, or else of a peer that has no more.


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float | None  # Not known for a step inside a run.
    peak_bytes: int | None = None  # A process's peak, or how far a call raised this one's.
    result: Any = None  # A call's value, or a process's standard output.
    runs: int = 1  # It is the fastest of so many.

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(
            seconds=self.seconds + other.seconds,
            cpu_seconds=self.cpu_seconds + other.cpu_seconds,
            peak_bytes=max(self.peak_bytes or 0, other.peak_bytes or 0) or None,
            result=other.result,
            runs=other.runs,
        )


def fastest(timings: Sequence[Timing]) -> Timing:
    # A second call reuses the memory that the first one freed.
    peak = max(timing.peak_bytes or 0 for timing in timings) or None
    best = min(timings, key=lambda timing: timing.seconds)
    return replace(best, peak_bytes=peak, runs=len(timings))


@dataclass
class Row:
    job: str  # Such as "ngram train".
    interface: str  # "python", "command" or "flow".
    input: str
    ours: Timing
    quality: str = ""  # Such as "AER 0.051".
    peer: str = ""
    theirs: Timing | None = None
    peer_quality: str = ""


@dataclass
class Bench:
    """What an area's `run(bench)` gets. `size` is "tiny", "usual" or "large" (ten times usual)."""

    data: Path
    work: Path
    size: str = "usual"
    repeats: int = 2  # The fastest counts, which also leaves compilation out.
    wanted: Sequence[str] = ("*",)  # Patterns for rows, as in page.toml.
    threads: int | None = None  # For Gramline's calls and commands.
    _plain: dict[str, Path] = field(default_factory=dict)

    def wants(self, job: str, interface: str = "*", input: str = "*") -> bool:
        """Whether such a row will be shown, so that an area can skip the work for others."""

        def agree(asked: str, listed: str) -> bool:
            return fnmatchcase(asked, listed) or fnmatchcase(listed, asked)

        asked = job, interface, input
        return any(all(map(agree, asked, pattern.split(" | "))) for pattern in self.wanted)

    def one_thread(self) -> "Bench":
        """For a row whose peer has only one."""
        return replace(self, threads=1)

    def once(self) -> "Bench":
        """For both sides of a row whose peer takes minutes."""
        return replace(self, repeats=1)

    def plain(self, name: str) -> Path:
        """A corpus file without its compression, as peers need it."""
        if name not in self._plain:
            path = self.work / name.removesuffix(".zst").replace("/", "-")
            with pa.input_stream(self.data / name) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
            self._plain[name] = path
        return self._plain[name]

    def call(self, function: Callable[[], Any], repeats: int | None = None) -> Timing:
        def once() -> Timing:
            before = _resident_peak(reset=True)
            start, cpu = time.perf_counter(), time.process_time()
            with limited(self.threads):
                result = function()
            seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
            return Timing(seconds, cpu, max(_resident_peak() - before, 1), result)

        return self._best(once, repeats)

    def process(self, command: Sequence[object], repeats: int | None = None) -> Timing:
        return self._best(lambda: _run([str(part) for part in command], self.work), repeats)

    def gramline(self, *arguments: object, repeats: int | None = None) -> Timing:
        threads = ("--threads", self.threads) if self.threads else ()
        return self.process([*GRAMLINE, *arguments, *threads], repeats)

    def _best(self, once: Callable[[], Timing], repeats: int | None) -> Timing:
        return fastest([once() for _ in range(repeats or self.repeats)])


def _resident_peak(reset: bool = False) -> int:
    if sys.platform != "linux":
        return 0
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


# Linux counts a parent's memory in its child's peak, so a small process starts the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _run(command: list[str], folder: Path) -> Timing:
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *command]
        done = subprocess.run(launcher, cwd=folder, capture_output=True, env=os.environ)
        if done.returncode not in (0, 3):
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr.decode()[-2000:]}")
        seconds, cpu, peak = map(float, report.read().split())
    return Timing(seconds, cpu, int(peak) * 1024, done.stdout.decode(errors="replace"))

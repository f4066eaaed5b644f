"""`gramline serve`: how long rows take from the end of `quiet` to an export, and what it holds."""

import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness import GRAMLINE, Row, Timing
from projects import Trial

QUIET = 0.5
ROWS = 100  # In each file.
SETTINGS = f"""
[corpora.main]
paths = "landing"
dedup = "exact"
[models.lm]
kind = "ngram"
corpus = "main"
score = "main"
[exports.clean]
corpus = "main"
where = "lm.perplexity > 0"
to = "out"
format = "jsonl"
[schedule]
quiet = {QUIET}
"""


def run(bench):
    if bench.size == "large":
        return
    files = 200 if bench.size == "usual" else 20
    lines = bench.plain("english/1m.train.txt.zst").read_text().splitlines(keepends=True)
    lines = [lines[n * 7919 % len(lines)] for n in range(len(lines))]  # So that no file is odd.
    trial, old = Trial(bench, "service", SETTINGS), lines[files * ROWS :]
    (trial.folder / "landing/first.txt").write_text("".join(old))
    trial.run()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = bench.work / "service.log"
    environment = os.environ | {"PREFECT_HOME": str(bench.work / "prefect")}
    environment.pop("GRAMLINE_QUIET", None)
    command = [*GRAMLINE, "serve", "--port", str(port), "--project", trial.folder]
    with log.open("w") as output:
        serving = subprocess.Popen(command, env=environment, stderr=output)
    try:
        _wait_for(lambda: "Watching" in log.read_text())
        warm, delays, sizes = _warm_process(trial.folder), [], []
        cpu_before = _cpu_seconds(warm)
        for number in range(files):
            text = "".join(lines[number * ROWS :][: ROWS - 1]) + f"the end of file {number} .\n"
            path = trial.folder / f"landing/{number}.txt"
            path.write_text(text)
            end_of_quiet = time.time() + QUIET
            _wait_for(lambda: _is_exported(trial.folder / "out", number, end_of_quiet))  # noqa: B023
            delays.append(time.time() - end_of_quiet)
            _wait_for(lambda: log.read_text().count("New files:") > number)  # noqa: B023
            open_files = len(list(Path(f"/proc/{warm}/fd").iterdir()))
            sizes.append((_memory(warm, "VmRSS"), _memory(warm, "RssAnon"), open_files))
        cpu = (_cpu_seconds(warm) - cpu_before) / files
    finally:
        serving.send_signal(signal.SIGTERM)
        serving.wait()
        if "loaded again" in log.read_text() or "Another starts" in log.read_text():
            print(log.read_text()[-2000:], file=sys.stderr)  # Why the warm process was replaced.
    resident, allocated, opened = np.subtract(sizes[-1], sizes[files // 2])
    growth = (
        f"over the last {files // 2} files, memory {resident / 1e6:+.0f} MB "
        f"({allocated / 1e6:+.0f} without mapped files) and open files {opened:+}"
    )
    label = f"{files} files of {ROWS} rows, monitored, deduplicated and scored"
    median = Timing(statistics.median(delays), cpu, sizes[-1][0])
    yield Row("serve, quiet to export, median", "flow", label, median, growth)
    yield Row("serve, quiet to export, worst", "flow", label, Timing(max(delays), None))


def _wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError("serve did not answer: see service.log")
        time.sleep(0.02)


def _is_exported(folder: Path, number: int, since: float) -> bool:
    try:
        fresh = [path for path in folder.glob("part-*") if path.stat().st_mtime >= since - QUIET]
        return any(f"the end of file {number} .".encode() in path.read_bytes() for path in fresh)
    except FileNotFoundError:  # Small parts have just been joined.
        return False


def _warm_process(project: Path) -> int:
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if b"warm_process" in (line := path.read_bytes()) and bytes(project) in line:
                return int(path.parent.name)
    raise RuntimeError("serve has no warm process")


def _memory(process: int, field: str) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) << 10


def _cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

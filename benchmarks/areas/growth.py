"""What one more small file costs as batches and runs pile up, and what many cost at once."""

import gc
import shutil
from statistics import median

import numpy as np
from harness import Row, Timing
from projects import Trial, server

STREAM = """
[corpora.main]
paths = "landing"
dedup = "exact"
entropy = false
[corpora.reference]
paths = "reference.txt"
entropy = false
[models.lm]
kind = "ngram"
corpus = "reference"
order = 3
[exports.clean]
corpus = "main"
where = "lm.perplexity < 2000"
to = "out"
"""
FILE_LINES = 20
TRIES = 5
# For each size: the fewer and the more batches, the earlier and the later run, and the many files.
SIZES = {
    "tiny": ((30, 100), None, 100),
    "usual": ((300, 3000), (30, 300), 2000),
    "large": ((300, 30_000), (30, 3000), None),
}


def run(bench):
    batches, runs, files = SIZES[bench.size]
    corpus = "english/1m.train.txt.zst" if bench.size == "tiny" else "english/10m.train.txt.zst"
    lines = bench.plain(corpus).read_bytes().splitlines(keepends=True)
    lines = [lines[place] for place in np.random.default_rng(0).permutation(len(lines))]
    gc.set_threshold(100_000)  # As in the warm process.
    with server(bench):
        yield from after_batches(bench, lines, batches)
        if runs:
            yield from after_runs(bench, lines, runs)
        if files:
            yield from at_once(bench, lines, files)


class Stream(Trial):
    """Small files that each repeat a line of the one before. All are monitored and scored."""

    def __init__(self, bench, name, lines):
        super().__init__(bench, name, STREAM)
        (self.folder / "reference.txt").write_bytes(b"".join(lines[::30]))
        self._lines, self.files = lines, 0

    def land_until(self, files):
        for number in range(self.files, files):
            first = number * (FILE_LINES - 1)
            places = (divmod(place, len(self._lines)) for place in range(first, first + FILE_LINES))
            # Once the lines have run out, a number keeps them from being duplicates.
            rows = [b"%d " % lap * bool(lap) + self._lines[line] for lap, line in places]
            (self.folder / f"landing/{number}.txt").write_bytes(b"".join(rows))
        self.files = files

    def empty_landing(self):
        for path in (self.folder / "landing").iterdir():
            path.unlink()

    def add_warm(self):
        from gramline.flows.pipeline import arrivals

        self.land_until(self.files + 1)
        return self._bench.call(lambda: arrivals(str(self.folder)), repeats=1)

    def add_cold(self):
        self.land_until(self.files + 1)
        return self.run()

    def costs(self):
        """Of adding a file in a process that has added one before, as `serve` has, and in a new."""
        self.add_warm()
        return {
            "add a file, warm": typical(self.add_warm() for _ in range(TRIES)),
            "add a file, cold": typical(self.add_cold() for _ in range(TRIES)),
        }


def typical(timings):
    seconds, cpu = zip(*((timing.seconds, timing.cpu_seconds) for timing in timings), strict=True)
    return Timing(median(seconds), median(cpu))


def compared(large, label, small, peer):
    for job, timing in large.items():
        yield Row(job, "flow", label, timing, "", peer, small[job])


def after_batches(bench, lines, sizes):
    staying, moved = [], []
    for size in sizes:
        stream = Stream(bench, f"batches-{size}", lines)
        stream.land_until(size)
        stream.run()
        stream.command("gc", repeats=1)
        staying.append(stream.costs())
        stream.empty_landing()
        moved.append(stream.costs())
        shutil.rmtree(stream.folder)
    for (small, large), files in ((staying, "stay in landing"), (moved, "have left landing")):
        label = f"{sizes[1]:,} batches, whose files {files}"
        yield from compared(large, label, small, f"{sizes[0]:,} batches")


def after_runs(bench, lines, numbers):
    """Each run adds one file."""
    stream, costs = Stream(bench, "runs", lines), []
    stream.add_cold()
    for number in numbers:
        while stream.files < number:
            stream.add_warm()
        costs.append(stream.costs())
    yield from compared(costs[1], f"run {numbers[1]:,}", costs[0], f"run {numbers[0]:,}")
    stream.command("gc", repeats=1)
    files = sum(path.is_file() for path in (stream.folder / "store/data").rglob("*"))
    exported = len(list((stream.folder / "out").iterdir()))
    left = f"{files:,} stored files and {exported:,} exported"
    yield Row("gc", "command", f"{stream.files:,} runs", stream.command("gc"), left)


def at_once(bench, lines, files):
    trials = []
    for count in (files, 1):
        trial = Stream(bench, f"files-{count}", lines)
        ends = np.linspace(0, len(lines), count + 1).astype(int)
        for number in range(count):
            stretch = lines[ends[number] : ends[number + 1]]
            (trial.folder / f"landing/{number}.txt").write_bytes(b"".join(stretch))
        whole = trial.run()
        steps = ("ingest", "monitor", "deduplicate", "score", "export")
        trials.append({f"{step} step": trial.steps(step) for step in steps} | {"whole run": whole})
    yield from compared(
        trials[0], f"{len(lines):,} lines in {files:,} files", trials[1], "one file"
    )

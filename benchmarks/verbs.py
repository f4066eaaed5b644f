"""A kind's three verbs, in Python and as commands, and a flow, each beside its peer."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

import learners
import pyarrow as pa
from harness import ONE_THREAD, Bench, Row, Timing, fastest
from projects import flow_row
from pyarrow import csv

import gramline

QUICK = 3.0  # Seconds. A peer's shorter work may be mostly late imports, and is timed again, warm.
_TIMER = """
import time
timings = []
for _ in range({repeats}):
    start, cpu = time.perf_counter(), time.process_time()
    result = work()
    timings.append((time.perf_counter() - start, time.process_time() - cpu))
write(result)
print(*min(timings))
"""


@dataclass
class Peer:
    """What was measured of another program, for one verb."""

    name: str
    timings: dict[str, Timing]  # By interface.
    quality: str = ""
    has_one_thread: bool = False

    @classmethod
    def run(cls, bench: Bench, name, script, *arguments, python=sys.executable, one_thread=True):
        """The script reads its input, and defines `work()` and `write(result)`."""

        def process(repeats):
            """The time of the whole process, and the best time of `work()` inside it."""
            source = script + _TIMER.format(repeats=repeats)
            whole = bench.process([python, "-c", source, *arguments], repeats=1)
            return whole, Timing(*map(float, whole.result.split()[-2:]), runs=repeats)

        runs = [process(1) for _ in range(bench.repeats)]
        whole = fastest([whole for whole, _ in runs])
        inside = fastest([inside for _, inside in runs])
        if inside.seconds < QUICK:
            inside = process(bench.repeats)[1]
        return cls(name, {"command": whole, "python": inside}, has_one_thread=one_thread)

    @property
    def label(self):
        """Its name where Gramline has every core."""
        return self.name + ONE_THREAD if self.has_one_thread else self.name

    def beside(self, interface, bench: Bench):
        """The fields of a `Row` that describe the peer."""
        return self.name if bench.threads else self.label, self.timings[interface], self.quality


def read(path: Path) -> pa.Table:
    if path.suffix == ".tsv":
        return csv.read_csv(path, parse_options=csv.ParseOptions(delimiter="\t", quote_char=False))
    return learners.read(path)


def write_lines(path: Path, lines) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


@dataclass
class Verbs:
    """`inputs` has a label and a file for each of train, apply and evaluate."""

    bench: Bench
    kind: str
    inputs: dict[str, tuple[str, Path]]
    quality: str | Callable  # A format for the metrics of `evaluate`, or a function of the model.
    settings: dict = field(default_factory=dict)
    peers: dict[str, Peer] = field(default_factory=dict)  # By verb.
    out: str = "found.txt"

    def rows(self, flow: str = ""):
        """Each verb, and then a flow with these settings."""
        yield from self.verbs()
        if self.bench.wants(f"{self.kind} run", "flow", self.inputs["train"][0]):
            yield self._flow(flow)

    def verbs(self):
        """Each verb, in Python and as a command. Afterwards, `self.model` is the trained model."""
        training = list(self._timed("train"))
        if not (self.bench.work / "model").exists():
            self.bench.gramline(*self._command("train"), repeats=1)
        self.model = gramline.load(self.bench.work / "model")
        if callable(self.quality):
            quality = self.quality(self.model)
        else:
            quality = describe(self.quality, self.model.evaluate(read(self.inputs["evaluate"][1])))
        for rows in (training, self._timed("apply"), self._timed("evaluate")):
            yield from (replace(row, quality=quality) for row in rows)

    def _timed(self, verb):
        """With every core, and also with one thread if that is all that the peer has."""
        (label, path), peer = self.inputs[verb], self.peers.get(verb)
        benches = {f"{self.kind} {verb}": self.bench}
        if peer and peer.has_one_thread:
            benches[f"{self.kind} {verb}{ONE_THREAD}"] = self.bench.one_thread()
        for (job, bench), interface in product(benches.items(), ("python", "command")):
            if not bench.wants(job, interface, label):
                continue
            if interface == "python":
                ours = bench.call(partial(self._call, verb, read(path)))
            else:
                ours = bench.gramline(*self._command(verb))
            beside = peer.beside(interface, bench) if peer else ()
            yield Row(job, interface, label, ours, "", *beside)

    def _call(self, verb, table):
        if verb == "train":
            gramline.train(self.kind, table, **self.settings)
        else:
            getattr(self.model, verb)(table)

    def _command(self, verb):
        path = self.inputs[verb][1]
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        return {
            "train": ("train", self.kind, path, *options, "--out", "model"),
            "apply": ("apply", "model", path, "--out", self.out),
            "evaluate": ("evaluate", "model", path),
        }[verb]

    def _flow(self, settings):
        settings += "".join(
            f"\n{name} = {json.dumps(value, default=str)}" for name, value in self.settings.items()
        )
        beside = ()
        if "train" in self.peers:
            # A flow evaluates on a small held-out share, so the peer is charged for training alone.
            beside = self.peers["train"].label, self.peers["train"].timings["command"]
        label, path = self.inputs["train"]
        return flow_row(self.bench, self.kind, path, label, settings, *beside)


def describe(quality: str, metrics: pa.Table) -> str:
    return quality.format_map({row["metric"]: row["value"] for row in metrics.to_pylist()})

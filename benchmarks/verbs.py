"""A kind's three verbs, in Python and as commands, and a flow, each beside its peer."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import learners
import pyarrow as pa
from harness import Bench, Row, Timing
from projects import flow_row
from pyarrow import csv

import gramline

QUICK = 1.0  # Seconds. Shorter work is timed more than once.
_TIMER = """
import time
seconds = []
for _ in range({repeats}):
    start = time.perf_counter()
    result = work()
    seconds.append(time.perf_counter() - start)
write(result)
print(min(seconds))
"""


@dataclass
class Peer:
    name: str
    timings: dict[str, Timing]  # By interface.
    quality: str = ""

    @classmethod
    def run(cls, bench: Bench, name, script, *arguments, python=sys.executable):
        """The script reads its input, and defines `work()` and `write(result)`."""

        def process(repeats):
            source = script + _TIMER.format(repeats=repeats)
            timing = bench.process([python, "-c", source, *arguments], repeats=1)
            return timing, Timing(float(timing.result.split()[-1]), None)

        whole, inside = process(1)
        if inside.seconds < QUICK:
            whole = min(whole, process(1)[0], key=lambda timing: timing.seconds)
            inside = process(bench.repeats)[1]
        return cls(name, {"command": whole, "python": inside})

    def beside(self, interface):
        return self.name, self.timings[interface], self.quality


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
    quality: str  # A format for the metrics of `evaluate`, by name.
    settings: dict = field(default_factory=dict)
    peers: dict[str, Peer] = field(default_factory=dict)  # By verb.
    out: str = "found.txt"

    def rows(self, flow: str = ""):
        """Each verb in both ways, then a flow. It leaves `model`, and the `timings` by row."""
        bench, paths = self.bench, {verb: path for verb, (_, path) in self.inputs.items()}
        self.timings, tables = {}, {verb: read(path) for verb, path in paths.items()}

        def call(verb, function):
            # By the large size, a smaller one has compiled the kernels.
            repeats = 1 if bench.size == "large" else None
            timing = bench.call(lambda: function(tables[verb]), repeats)
            self.timings[verb, "python"] = timing
            return timing.result

        self.model = call("train", lambda rows: gramline.train(self.kind, rows, **self.settings))
        call("apply", lambda rows: len(self.model.apply(rows)))
        quality = describe(self.quality, call("evaluate", self.model.evaluate))
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        for verb, *arguments in (
            ("train", self.kind, paths["train"], *options, "--out", "model"),
            ("apply", "model", paths["apply"], "--out", self.out),
            ("evaluate", "model", paths["evaluate"]),
        ):
            slow = self.timings[verb, "python"].seconds > 3 * QUICK
            self.timings[verb, "command"] = bench.gramline(verb, *arguments, repeats=slow or None)
        for (verb, interface), ours in self.timings.items():
            beside = self.peers[verb].beside(interface) if verb in self.peers else ()
            yield Row(
                f"{self.kind} {verb}", interface, self.inputs[verb][0], ours, quality, *beside
            )

        flow += "".join(
            f"\n{name} = {json.dumps(value, default=str)}" for name, value in self.settings.items()
        )
        beside = ()
        if {"train", "evaluate"} <= set(self.peers):
            training, measuring = (self.peers[v].timings["command"] for v in ("train", "evaluate"))
            beside = self.peers["train"].name, training + measuring
        yield flow_row(bench, self.kind, paths["train"], self.inputs["train"][0], flow, *beside)


def describe(quality: str, metrics: pa.Table) -> str:
    return quality.format_map({row["metric"]: row["value"] for row in metrics.to_pylist()})

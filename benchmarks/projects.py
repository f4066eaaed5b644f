"""Projects to time. A run starts its own Prefect server, unless it is inside `server`."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from harness import Bench, Row, Timing, fastest

from gramline.flows.server import prefect_server

_numbers = count()
CORPUS = '[corpora.main]\npaths = "landing"\n'


@contextmanager
def server(bench: Bench) -> Iterator[None]:
    """One server that is already up, as under `serve`."""
    with prefect_server() as url:
        os.environ["PREFECT_API_URL"] = url
        try:
            yield
        finally:
            del os.environ["PREFECT_API_URL"]


class Trial:
    """A project in a new folder."""

    def __init__(self, bench: Bench, name: str, settings: str) -> None:
        if bench.threads:  # A project has them as a setting, and not as an option.
            settings = f"threads = {bench.threads}\n{settings}"
        self._bench, self.folder = replace(bench, threads=None), bench.work / name
        self.folder.mkdir()
        (self.folder / "landing").mkdir()
        (self.folder / "gramline.toml").write_text(settings)
        self.seconds: Counter[str] = Counter()
        self.runs = 1  # The last run was the fastest of so many.

    def land(self, path: Path) -> "Trial":
        (self.folder / "landing" / path.name).symlink_to(path)
        return self

    def command(self, *arguments: object, repeats: int | None = None) -> Timing:
        return self._bench.gramline(*arguments, "--project", self.folder, repeats=repeats)

    def run(self) -> Timing:
        """The whole process. `steps` then gives the time of some of its steps."""
        timing = self.command("run", "--json", repeats=1)
        self.seconds, self.runs = Counter(), 1
        for step in json.loads(timing.result):
            self.seconds[step["step"]] += step["seconds"]
        return timing

    def steps(self, *names: str) -> Timing:
        return Timing(sum(self.seconds[name] for name in names), None, runs=self.runs)

    def slowest_steps(self) -> str:
        return ", ".join(f"{step} {spent:.2g} s" for step, spent in self.seconds.most_common(3))


def first_run(bench: Bench, settings: str, *paths: Path) -> tuple[Trial, Timing]:
    """The fastest of several first runs on these files, each in a new project."""
    runs: list[tuple[Trial, Timing]] = []
    for _ in range(bench.repeats):
        trial = Trial(bench, f"project-{next(_numbers)}", settings)
        for path in paths:
            trial.land(path)
        runs.append((trial, trial.run()))
    best, *others = (trial for trial, _ in sorted(runs, key=lambda run: run[1].seconds))
    for trial in others:
        shutil.rmtree(trial.folder)
    best.runs = len(runs)
    return best, fastest([timing for _, timing in runs])


def flow_row(
    bench: Bench,
    kind: str,
    path: Path,
    label: str,
    settings: str = "",
    peer: str = "",
    theirs: Timing | None = None,
) -> Row:
    """A first run on one file with every default, and with what `settings` add to the model.

    `theirs` is the peer's training, as a whole process.
    """
    toml = f'{CORPUS}[models.model]\nkind = "{kind}"\ncorpus = "main"\n{settings}\n'
    trial, whole = first_run(bench, toml, path)
    shutil.rmtree(trial.folder)
    return Row(f"{kind} run", "flow", label, whole, trial.slowest_steps(), peer, theirs)

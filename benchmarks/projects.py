"""Projects to time. Runs report to one Prefect server that is already up, as under `serve`."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, Row, Timing

from gramline.flows.server import prefect_server


@contextmanager
def server(bench: Bench) -> Iterator[None]:
    os.environ["PREFECT_HOME"] = str(bench.work.parent / "prefect")
    with prefect_server() as url:
        os.environ["PREFECT_API_URL"] = url
        try:
            yield
        finally:
            del os.environ["PREFECT_API_URL"]


class Trial:
    """A project in a new folder."""

    def __init__(self, bench: Bench, name: str, settings: str) -> None:
        self._bench, self.folder = bench, bench.work / name
        self.folder.mkdir()
        (self.folder / "landing").mkdir()
        (self.folder / "gramline.toml").write_text(settings)
        self.seconds: Counter[str] = Counter()

    def land(self, path: Path) -> "Trial":
        (self.folder / "landing" / path.name).symlink_to(path)
        return self

    def command(self, *arguments: object, repeats: int | None = None) -> Timing:
        return self._bench.gramline(*arguments, "--project", self.folder, repeats=repeats)

    def run(self) -> Timing:
        """The whole process. `steps` then gives the time of some of its steps."""
        timing = self.command("run", "--json", repeats=1)
        self.seconds = Counter()
        for step in json.loads(timing.result):
            self.seconds[step["step"]] += step["seconds"]
        return timing

    def steps(self, *names: str) -> Timing:
        return Timing(sum(self.seconds[name] for name in names), None)


def flow_row(
    bench: Bench,
    kind: str,
    path: Path,
    label: str,
    settings: str = "",
    peer: str = "",
    theirs: Timing | None = None,
) -> Row:
    """A first run on one file: ingest, train, evaluate, report, and what `settings` add.

    `theirs` is the peer's training and evaluation, as whole processes.
    """
    toml = '[corpora.main]\npaths = "landing"\nentropy = false\n'
    toml += f'[models.model]\nkind = "{kind}"\ncorpus = "main"\n{settings}\n'
    trial = Trial(bench, f"flow-{kind}", toml).land(path)
    with server(bench):
        whole = trial.run()
    steps = ("ingest", "count", "train", "evaluate", "score")
    split = ", ".join(f"{step} {spent:.2g} s" for step in steps if (spent := trial.seconds[step]))
    return Row(f"{kind} run", "flow", label, whole, split, peer, theirs)

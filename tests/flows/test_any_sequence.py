"""Any sequence of deliveries and decisions, against a plain model of the corpus in memory.

GRAMLINE_SEQUENCES sets how many seeded sequences are tried.
"""

import gzip
import json
import os
from dataclasses import dataclass, field
from itertools import count
from random import Random

import pytest
from projects import CORPUS, EXPORT

SEQUENCES = int(os.environ.get("GRAMLINE_SEQUENCES", "2"))
ACTIONS_EACH = 40


@dataclass
class Delivery:
    """What a file held when a run read it. Rows are their ids."""

    content: set
    rows: set = field(default_factory=set)  # Those that it was the first to bring.
    batch: int = 0
    discarded: bool = False


@dataclass
class File:
    name: str | None
    rows: list
    changed: bool = True
    deliveries: list = field(default_factory=list)

    def settle(self, forgotten):
        """Discarded rows stay aside unless their file came again without some of them."""
        for position, delivery in enumerate(self.deliveries):
            delivery.rows -= forgotten
            if not delivery.discarded:
                earlier = self.deliveries[:position]
                brought = [e.rows for e in earlier if not e.discarded or e.rows <= delivery.content]
                delivery.rows = delivery.content.difference(forgotten, *brought)


class Simulation:
    def __init__(self, project, lines, seed):
        self.project, self.lines, self.random = project, lines, Random(seed)
        self.files, self.texts, self.forgotten, self.serial = [], {}, set(), count()
        self.is_dirty = False  # Whether something has been forgotten since the last run.
        self.change_a_setting()

    def new_rows(self, least, most):
        is_junk, ids = self.random.random() < 0.15, []
        for _ in range(self.random.randint(least, most)):
            ids.append(row := next(self.serial))
            text = "Buy cheap pills now, the offer ends soon" if is_junk else self.lines[row]
            self.texts[row] = f"{text} row{row}"
        return ids

    def write(self, file):
        rows = [json.dumps({"id": row, "text": self.texts[row]}) + "\n" for row in file.rows]
        content, path = "".join(rows).encode(), self.project.write(f"landing/{file.name}", "")
        path.write_bytes(gzip.compress(content, mtime=0) if file.name.endswith("gz") else content)
        file.changed = True

    def some_file(self):
        return self.random.choice([file for file in self.files if file.name] or [None])

    def deliveries(self):
        return [delivery for file in self.files for delivery in file.deliveries if delivery.batch]

    def land(self, name=None):
        self.files.append(File(name or f"{next(self.serial)}.jsonl", self.new_rows(40, 80)))
        self.write(self.files[-1])

    def append(self):
        if file := self.some_file():
            file.rows = file.rows + self.new_rows(1, 40)
            self.write(file)

    def rewrite(self):
        if file := self.some_file():
            file.rows = self.random.sample(file.rows, len(file.rows) - 2) + self.new_rows(0, 3)
            self.write(file)

    def rotate(self):
        if file := self.some_file():
            name = file.name
            (self.project.folder / "landing" / name).unlink()
            file.name = f"{next(self.serial)}.jsonl{self.random.choice(['', '.gz'])}"
            self.write(file)
            if self.random.random() < 0.5:
                self.land(name)

    def delete(self):
        if file := self.some_file():
            (self.project.folder / "landing" / file.name).unlink()
            file.name, file.changed = None, False

    def discard_or_restore(self):
        if deliveries := self.deliveries():
            delivery = self.random.choice(deliveries)
            delivery.discarded = not delivery.discarded
            (self.project.discard if delivery.discarded else self.project.restore)(
                "main", delivery.batch
            )

    def acknowledge(self):
        self.project.acknowledge()

    def forget(self):
        if stored := sorted(row for delivery in self.deliveries() for row in delivery.rows):
            row = self.random.choice(stored)
            assert self.project.forget("main", id=row).rows
            self.forgotten.add(row)
            self.is_dirty = True

    def change_a_setting(self):
        choose = self.random.choice
        self.divisor = choose([1, 1, 2])
        self.project.configure(
            f"{CORPUS}dedup = '{choose(['none', 'exact'])}'\n"
            f"columns = {{ text = {choose([['text'], ['content', 'text']])} }}\n"
            f"[models.lm]\nkind = 'ngram'\ncorpus = 'main'\norder = {choose([1, 2])}\n"
            f"{EXPORT}where = 'id % {self.divisor} = 0'"
        )

    def gc(self):
        if not self.is_dirty:
            self.project.gc()

    def run(self):
        import gramline

        known = {delivery.batch for delivery in self.deliveries()}
        try:
            self.project.run()
        except gramline.InputError as error:
            assert "no usable rows" in str(error)
        self.is_dirty = False
        batches = self.project.sql("FROM batches").to_pylist()
        numbers = {row["source"]: row["batch"] for row in batches if row["batch"] not in known}
        for file in self.files:
            if file.changed and (batch := numbers.pop(f"landing/{file.name}", None)):
                file.deliveries.append(Delivery(set(file.rows), batch=batch))
            elif file.changed:  # It was only renamed.
                assert set(file.rows) <= file.deliveries[-1].content
            file.changed = False
            file.settle(self.forgotten)
        assert not numbers
        self.check({row["batch"]: row for row in batches})

    def check(self, batches):
        project, deliveries = self.project, self.deliveries()
        alerted = {alert["batch"] for alert in project.status()["alerts"]}
        present = sorted(row for d in deliveries if not d.discarded for row in d.rows)
        trusted = {
            row for d in deliveries if not d.discarded and d.batch not in alerted for row in d.rows
        }
        assert len(present) == len(set(present))
        assert (sorted(project.values("SELECT id FROM corpora.main")) if present else []) == present
        assert project.exported(column="id") == sorted(r for r in trusted if r % self.divisor == 0)
        for delivery in deliveries:
            row = batches[delivery.batch]
            assert (
                row["rows_read"] == row["rows_kept"] + row["rows_duplicate"] + row["rows_rejected"]
            )
            assert row["rows_read"] - row["forgotten"] == len(delivery.rows)
        if project.promoted():
            model = project.load("lm")
            assert {row for row in self.texts if f"row{row}" in model} <= trusted


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_no_sequence_loses_or_doubles_a_row_or_exports_one_that_is_set_aside(
    project, lines, seed, monkeypatch
):
    from gramline.core import memo
    from gramline.reports.tables import stretches
    from gramline.workspace import compaction, rivals
    from gramline.workspace.exports import files
    from gramline.workspace.intake import reading

    if seed % 2:  # A few files then take all the paths that thousands do.
        monkeypatch.setattr(rivals, "MANY_VIEWS", 1)
        monkeypatch.setattr(stretches, "STRETCH_BATCHES", 2)
        monkeypatch.setattr(memo, "LEAST_ROWS", 1)
        monkeypatch.setattr(reading, "MANY_FILES", 1)
        monkeypatch.setattr(files, "BLOCK_BATCHES", (4, 2))
        monkeypatch.setattr(compaction, "LOOSE_FILES", 1)
        monkeypatch.setattr(compaction, "THIN_PACKS", 2)
    simulation = Simulation(project, lines, seed)
    weights = {"run": 6, "land": 2, "append": 3, "rewrite": 3, "rotate": 2, "delete": 0.5}
    weights |= {
        "discard_or_restore": 4,
        "acknowledge": 1,
        "forget": 1,
        "change_a_setting": 1,
        "gc": 1,
    }
    chosen = simulation.random.choices(list(weights), list(weights.values()), k=ACTIONS_EACH)
    for action in ["land", "run", *chosen, "run"]:
        print(action)
        getattr(simulation, action)()
        for file in simulation.files:
            file.settle(simulation.forgotten)

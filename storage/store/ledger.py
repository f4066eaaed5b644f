"""What a store holds, as records. Manifests are kept for ever, so none holds corpus text.

Files are named by their key in the store. Times are seconds since 1970.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import field


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Fields that are added later need defaults, so that older stores keep opening."""


class Source(Record, frozen=True):
    """A landing file, as far as it has been read."""

    corpus: str
    name: str
    sizes: list[int]  # One for each file of a pair.
    stamp: str  # From the listing. While it stays the same, the file is not opened.
    head: str  # A hash of the first bytes, to find the file again under another name.
    digest: str  # A hash of the bytes up to those sizes.
    complete: int | None  # Where the last finished row ends, if the file can be read from there.
    reading: str  # The identity of the reading options.
    replaced: bool = False  # Other content has taken its name.


class Part(Record, frozen=True):
    """One Parquet file of rows."""

    file: str
    rows: int
    bytes: int  # In memory.
    shape: str  # The identity of its columns and their types.
    tail: bool = False  # From an unfinished last line, so it goes when the file grows.

    @property
    def id(self) -> str:
        return self.file.rpartition("/")[2].partition(".")[0]


class Batch(Record, frozen=True):
    """The rows that one file brought at one time."""

    number: int
    corpus: str
    source: str  # The key of its Source.
    name: str
    arrived: float
    ingested: float
    bytes: int
    columns: list[str]
    keyed: str  # The identity of the settings behind the rows' hashes.
    parts: list[Part]
    rejects: list[Part] = field(default_factory=list)
    forgotten: int = 0
    continues: int | None = None  # The batch whose unfinished last line this one begins with.
    retired: bool = False  # Left the corpus. Kept so that `forget` finds the versions that saw it.


class DuplicateRows(Record, frozen=True):
    """The rows of a part that repeat an earlier row."""

    part: str
    count: int = 0
    digest: str = ""
    file: str | None = None


class Counts(Record, frozen=True):
    """The n-gram counts of some views, as one sorted run or as its key ranges."""

    corpus: str
    spec: str  # The identity of the tokeniser, order, column and split.
    views: list[str]
    bytes: int  # Of the rows behind it.
    folders: list[str]  # Under `by`, each holds a run for each group.
    rows: int | None = None  # How many were counted.


class Version(Record, frozen=True):
    model: str
    number: int
    inputs: dict[str, str]  # The identity of each thing that it was made from.
    kind: str
    created: float
    batches: list[tuple[int, int]]  # Ranges of batch numbers, both ends included.
    uses: dict[str, str]  # The key of each version of this project that it builds on.
    test_share: float
    folder: str | None  # None once `gc` has freed it.
    files: list[str] = field(default_factory=list)  # Those that its parameters name, as written.
    revoked: bool = False
    headline: tuple[str, float] | None = None  # The main metric on held-out rows.

    @property
    def key(self) -> str:
        return f"{self.model}@{self.number}"

    def saw(self, batch: int) -> bool:
        return any(first <= batch <= last for first, last in self.batches)


class Decision(Record, frozen=True):
    model: str
    decided: float
    champion: int | None
    challenger: int
    action: Literal["promote", "hold", "rollback"]
    reason: str
    gated: bool = False
    metric: str | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None


class PromotionState(Record, frozen=True):
    """Where a model stands with the gate."""

    promoted: list[int] = field(default_factory=list)  # The last is current. Rollback pops.
    withdrawn: list[int] = field(default_factory=list)  # Only a person promotes these again.
    judged: str = ""  # The identity of the question that the gate last answered.
    decision: Decision | None = None


class BucketThresholds(Record, frozen=True):
    """The worst scores of the head and the middle, frozen with a version."""

    settings: str
    score: str
    best: Literal["low", "high"]
    by: str | None
    overall: tuple[float, float]
    groups: dict[str, tuple[float, float]]


class Scores(Record, frozen=True):
    """What a version's `apply` adds to one part."""

    version: str
    part: str
    settings: str
    file: str
    totals: tuple[float, float] | None = None  # A language model's log10 probability and tokens.


class MonitorResult(Record, frozen=True):
    """What a monitor found in a batch."""

    monitor: str
    batch: int
    settings: str
    excess: dict[str, float]  # How much worse than the reference each measure was.
    status: Literal["fine", "open", "acknowledged", "forgotten"] = "fine"
    summary: str = ""
    notified: bool = False


class Keying(Record, frozen=True):
    """Which columns identify a row."""

    columns: dict[str, list[str]]
    pairs: bool = False
    numbers: bool = True  # Whether rows with no text may be identified by their numeric columns.
    fallback: dict[str, list[str]] = field(default_factory=dict)  # Where those find nothing.


class ForgottenRows(Record, frozen=True):
    """Hashes of forgotten rows, or of their ids, which are not ingested again."""

    corpus: str
    keying: Keying
    by_id: bool
    file: str


class Exported(Record, frozen=True):
    """A file that an export owns. Its name is claimed, with no size, before it is written."""

    export: str
    identity: str = ""
    size: int | None = None
    parts: list[str] = field(default_factory=list)


class Ledger(msgspec.Struct, omit_defaults=True):
    """Every table of records. Treat it as read-only: changes go through `Store.commit`."""

    sources: dict[str, Source] = {}
    batches: dict[str, Batch] = {}
    marks: dict[str, DuplicateRows] = {}  # By the identity of the part and all the parts before it.
    counts: dict[str, Counts] = {}
    versions: dict[str, Version] = {}
    standings: dict[str, PromotionState] = {}
    cuts: dict[str, BucketThresholds] = {}  # By version.
    scores: dict[str, Scores] = {}
    watches: dict[str, MonitorResult] = {}
    blocks: dict[str, ForgottenRows] = {}
    exported: dict[str, Exported] = {}  # By location.
    done: dict[str, str] = {}  # For other work, the identity of what it was last done on.
    counters: dict[str, int] = {}
    tables: dict[str, str] = {}  # The file of each report table.
    # Edits that are not in those files yet, in order: a file's key and "", or an id and JSON.
    pending: dict[str, str] = {}

    def current(self, model: str) -> Version | None:
        promoted = self.standings.get(model, PromotionState()).promoted
        return self.versions[f"{model}@{promoted[-1]}"] if promoted else None

    def scores_of(self, version: Version, part: Part) -> Scores | None:
        return self.scores.get(f"{version.key}:{part.id}")

    def versions_of(self, model: str) -> list[Version]:
        return [version for version in self.versions.values() if version.model == model]

    def open_alerts(self) -> list[MonitorResult]:
        return [watch for watch in self.watches.values() if watch.status == "open"]

    def files(self) -> Iterator[str]:
        """The key of every file and folder that a record names."""
        for batch in self.batches.values():
            yield from (part.file for part in (*batch.parts, *batch.rejects))
        yield from (marks.file for marks in self.marks.values() if marks.file)
        yield from (folder for counts in self.counts.values() for folder in counts.folders)
        yield from (version.folder for version in self.versions.values() if version.folder)
        yield from (scores.file for scores in self.scores.values())
        yield from (block.file for block in self.blocks.values())
        yield from self.tables.values()
        yield from (key for key, inline in self.pending.items() if not inline)


class Change(msgspec.Struct, omit_defaults=True):
    """One commit: records to drop by table, and then records to put."""

    put: Ledger = field(default_factory=Ledger)
    drop: dict[str, list[str]] = {}

    def applied_to(self, ledger: Ledger) -> Ledger:
        tables = {}
        for name in Ledger.__struct_fields__:
            if getattr(self.put, name) or self.drop.get(name):
                tables[name] = table = dict(getattr(ledger, name))
                for key in self.drop.get(name, ()):
                    table.pop(key, None)
                table.update(getattr(self.put, name))
        return msgspec.structs.replace(ledger, **tables)


def ranges_of(numbers: Iterable[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in sorted(set(numbers)):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1] = (ranges[-1][0], number)
        else:
            ranges.append((number, number))
    return ranges

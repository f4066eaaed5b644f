"""What a store holds, as records. `forget` cannot erase a record, so none holds corpus text.

Files are named by their key in the store. That of a part, its duplicates or its scores may name a
slice of a file (`packs.py`), and `file_of` then gives the file. Times are seconds since 1970, and
days are days since then, in UTC. The names of fields and tables are part of the stored format,
so one that is renamed keeps its stored name with `field(name=...)`.
"""

from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from typing import Literal

import msgspec
from msgspec import field

from gramline.core.memo import remembered
from gramline.storage.store.packs import file_of


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Fields that are added later need defaults, so that older stores keep opening."""


class SourceRecord(Record, frozen=True):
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
    lineage: str = ""  # If it delivered an earlier file again: the key of the first such file.
    compare_whole: bool = False  # What is appended to it may be rows that it has brought before.
    reread: bool = False  # Rows that were kept out may now be let in, so it is to be read again.


class Part(Record, frozen=True):
    """One Parquet file of rows."""

    file: str
    rows: int
    bytes: int  # In memory.
    shape: str  # The identity of its columns and their types.
    tail: bool = False  # From an unfinished last line, so it goes when the file grows.
    days: tuple[int, int] | None = None  # The first and last, if its rows have dates.
    sample: list[int] = field(default_factory=list)  # A few rows' hashes, to know them again by.
    is_cleaned: bool = False
    median_day: int | None = None

    @property
    def id(self) -> str:
        return self.file.rpartition("/")[2].partition(".")[0]


class Repeats(Record, frozen=True):
    """The rows of a delivery that were not stored, since an earlier delivery had brought them."""

    rows: int
    file: str | None  # Their hashes, in one column for each entry of `columns`.
    columns: list[list[str]]  # Each set of columns that it shared with an earlier delivery.


class Batch(Record, frozen=True, kw_only=True):
    """The rows that one file brought at one time."""

    number: int
    corpus: str
    source: str  # The key of its SourceRecord.
    name: str
    modified: float = field(name="arrived")  # The file's time of last change.
    ingested: float
    bytes: int
    columns: list[str]
    keyed: str  # The identity of the settings behind the rows' hashes.
    parts: list[Part]
    rejects: list[Part] = field(default_factory=list)
    forgotten: int = 0
    continues: int | None = None  # The batch whose unfinished last line this one begins with.
    retired: bool = False  # Left the corpus. Kept so that `forget` finds the versions that saw it.
    replaced_by: int | None = None  # The batch that retired it, by bringing its file's new content.
    # Ranges of all the batches that took its place. It stands in while any of them is set aside.
    successors: list[tuple[int, int]] = field(default_factory=list)
    is_recut: bool = False  # Its successors hold its rows, so they all wait while it stands in.
    discarded: bool = False
    roles: dict[str, list[str]] = field(default_factory=dict)  # The columns that it was read by.
    repeats: Repeats | None = None  # Only for a file that came again.
    lost: int = 0  # Rows that the file had brought before, and no longer had.
    without_input: int = 0  # How many of the rejects lacked the input column.

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def rejected_rows(self) -> int:
        return sum(part.rows for part in self.rejects)

    def gave_way_to(self, batches: Iterable[int]) -> bool:
        return any(in_ranges(number, self.successors) for number in batches)


class CleanedPart(Record, frozen=True):
    """What one pass of a corpus's cleaners made of one part."""

    settings: str
    raw_part: str  # The id of the ingested part that its rows go back to.
    kept: Part | None
    dropped: Part | None
    columns: list[str]  # Of the kept rows.
    funnel: list[tuple[str, int, int]]  # Each reason, with its rows and their bytes.
    lines: str | None = None  # After the first of two passes: the file of its lines' hashes.
    common_lines: str = ""  # In the second: the identity of those of them that were common.
    blocks: list[str] = field(default_factory=list)  # The corpus's, if they kept any row out.
    notes: str | None = None  # The file of what the report may show of it.


class DuplicateRows(Record, frozen=True):
    """The rows of a part that repeat an earlier row."""

    part: str
    count: int = 0
    digest: str = ""
    file: str | None = None
    revision: int = 1  # Of the way that they were found.


class Sketches(Record, frozen=True):
    """MinHash keys of the rows of some parts, by which near copies are put on one side."""

    corpus: str
    parts: list[str]


class Counts(Record, frozen=True):
    """The n-gram counts of some views, as one sorted run or as its ranges of first words."""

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
    since: float | None = None  # The start of its window of days.
    shared: list[str] = field(default_factory=list)  # Folders that other versions may use too.
    # What its replacement needs, should it become unfit. Format 1 has none of these.
    columns: dict[str, list[str]] | None = None  # The model's own, over its corpus's.
    shares: tuple[float, float, float] | None = None  # Of the train, dev and test splits.
    preparation: str | None = None  # The identity of its cleaners, `dedup` and outside models.

    @property
    def key(self) -> str:
        return f"{self.model}@{self.number}"

    def saw(self, batch: int) -> bool:
        return in_ranges(batch, self.batches)


class Decision(Record, frozen=True):
    model: str
    decided: float
    champion: int | None
    challenger: int
    action: Literal["promote", "hold", "rollback", "withdraw", "keep"]
    reason: str
    gated: bool = False
    metric: str | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    for_alert: bool | None = (
        None  # Whether the gate held it for an open alert, if that is recorded.
    )

    @property
    def is_hold_for_alert(self) -> bool:
        if self.for_alert is None:  # In an older store, only the reason says so.
            return self.action == "hold" and "under an open alert" in self.reason
        return self.for_alert


class PromotionState(Record, frozen=True):
    """Which versions of a model have been promoted, and what the gate remembers."""

    promoted: list[int] = field(default_factory=list)  # The last is current. Rollback pops.
    # Only a person promotes these again.
    rolled_back: list[int] = field(default_factory=list, name="withdrawn")
    judged: str = ""  # The identity of the comparison that the gate last held a version on.
    decision: Decision | None = None
    baseline: int | None = None  # The last promoted version that lost nothing on those before it.
    loss: float = 0  # How much worse the champion is than the baseline, as a share.
    carried_loss: float = 0  # How much worse the baseline is than one that had to be replaced.
    # Ranges of the batches that were new in a version that was held for being worse.
    suspect_batches: list[tuple[int, int]] = field(default_factory=list)
    # A version that was withdrawn since the gate held its replacement. While no version is in
    # service, only one with its settings goes in ungated.
    trusted_settings: int | None = None


class BucketThresholds(Record, frozen=True):
    """The worst scores of the head and the middle, frozen with a version."""

    settings: str
    score: str
    best: Literal["low", "high"]
    by: str | None
    overall: tuple[float, float]
    groups: dict[str, tuple[float, float]]
    # A model flatters its own training rows, so these are ranked among themselves.
    trained_overall: tuple[float, float] | None = None
    trained_groups: dict[str, tuple[float, float]] = field(default_factory=dict)
    # If there were no other rows to cut on: the corpus's last batch at that time.
    provisional_until: int | None = None


class Scores(Record, frozen=True):
    """What a version's `apply` adds to one part."""

    version: str
    part: str
    settings: str
    file: str
    # A language model's log10 probability and tokens for each day, over rows it did not train on.
    # The day is None for rows that have their batch's.
    daily_totals: list[tuple[int | None, float, float]] = field(default_factory=list)


class MonitorResult(Record, frozen=True):
    """What a monitor found in a batch."""

    monitor: str
    batch: int
    settings: str
    excess: dict[str, float]  # How much worse each of a model's metrics was than on its own rows.
    status: Literal["fine", "open", "acknowledged", "discarded", "forgotten", "superseded"] = "fine"
    summary: str = ""
    notified: bool = False
    awaits_pool: bool = False  # It has too few rows to judge until more small batches come.
    pool: int | None = None  # If it was alerted together with other small batches: the first.


class Keying(Record, frozen=True):
    """Which columns identify a row."""

    columns: dict[str, list[str]]
    pairs: bool = False
    numbers: bool = True  # Whether rows with no text may be identified by their numeric columns.
    fallback: dict[str, list[str]] = field(default_factory=dict)  # Tried if `columns` are absent.
    any_row: bool = False  # Whether a row with no input is identified by all its columns.


class ForgottenRows(Record, frozen=True):
    """Hashes of forgotten rows, or of their ids, which are not ingested again."""

    corpus: str
    keying: Keying
    by_id: bool
    file: str
    created: float | None = None
    near_file: str | None = None  # MinHash signatures, which keep near copies out too.
    similarity: float | None = None  # The threshold that those were made for.


class Exported(Record, frozen=True):
    """A file that an export owns. Its name is claimed, with no size, before it is written."""

    export: str
    identity: str = ""
    size: int | None = None
    parts: list[str] = field(default_factory=list)
    batches: dict[int, int] = field(default_factory=dict)  # How many rows it has of each.
    forgotten: bool = False  # It may hold rows that have been forgotten.
    is_dropped: bool = False  # Whether it has the rows that the export does not keep.
    rows: int = 0
    sha256: str = ""
    # Files that are written together are a unit. Its first file has the unit's counts of rows.
    unit: str = ""
    unit_files: int = 1  # With 0, this record only says that the unit has no rows.
    reasons: dict[int, dict[str, int]] = field(default_factory=dict)  # By batch, the rows dropped.
    hashes: str | None = None  # The file of its rows' hashes, to tell which join and leave.


class Ledger(msgspec.Struct, omit_defaults=True):
    """Every table of records. Treat it as read-only: changes go through `Store.commit`."""

    sources: dict[str, SourceRecord] = {}
    batches: dict[str, Batch] = {}
    # By the identity of the part and all the parts before it.
    duplicate_rows: dict[str, DuplicateRows] = field(default_factory=dict, name="marks")
    cleaned: dict[str, CleanedPart] = {}  # By corpus and the part that was cleaned.
    sketches: dict[str, Sketches] = {}  # By file.
    moves: dict[str, str] = {}  # By corpus, a file of the rows that follow a near copy's split.
    counts: dict[str, Counts] = {}
    versions: dict[str, Version] = {}
    promotion_states: dict[str, PromotionState] = field(default_factory=dict, name="standings")
    # By version.
    bucket_thresholds: dict[str, BucketThresholds] = field(default_factory=dict, name="cuts")
    scores: dict[str, Scores] = {}
    monitor_results: dict[str, MonitorResult] = field(default_factory=dict, name="watches")
    blocks: dict[str, ForgottenRows] = {}
    exported: dict[str, Exported] = {}  # By location.
    done: dict[str, str] = {}  # For other work, the identity of what it was last done on.
    counters: dict[str, int] = {}
    tables: dict[str, str] = {}  # The file of each report table.
    # Edits that are not in those files yet, in order: a file's key and "", or an id and JSON.
    pending: dict[str, str] = {}

    @property
    def forget_requests(self) -> int:
        """How many times `forget` has erased rows."""
        return self.counters.get("forgets", 0)

    def promotion_state(self, model: str) -> PromotionState:
        return self.promotion_states.get(model, PromotionState())

    def current(self, model: str) -> Version | None:
        """The promoted version."""
        promoted = self.promotion_state(model).promoted
        return self.versions[f"{model}@{promoted[-1]}"] if promoted else None

    def batches_of(self, corpus: str) -> list[Batch]:
        """All that the corpus has ever had, oldest first."""
        return _batches_of(corpus, self.batches).copy()

    def sources_of(self, corpus: str) -> dict[str, SourceRecord]:
        return _sources_of(corpus, self.sources).copy()

    def blocks_of(self, corpus: str) -> dict[str, ForgottenRows]:
        return {key: block for key, block in self.blocks.items() if block.corpus == corpus}

    def scores_of(self, version: Version, part: Part) -> Scores | None:
        return self.scores.get(f"{version.key}:{part.id}")

    def versions_of(self, model: str) -> list[Version]:
        return [version for version in self.versions.values() if version.model == model]

    def open_alerts(self) -> list[MonitorResult]:
        return _open_alerts(self.monitor_results).copy()

    def set_aside(self) -> set[int]:
        """The batches that no export or promoted model may hold: discarded, or under an alert."""
        return self.discarded() | {alert.batch for alert in self.open_alerts()}

    def discarded(self) -> set[int]:
        return _discarded(self.batches).copy()

    def with_status(self, old: str, new: str, batches: Collection[int]) -> dict[str, MonitorResult]:
        """The records to put so that the alerts on some batches go from one status to another."""
        return {
            key: msgspec.structs.replace(result, status=new)
            for key, result in self.monitor_results.items()
            if result.status == old and result.batch in batches
        }

    def files(self) -> Iterator[str]:
        """The key of every file and folder that a record names."""
        return map(file_of, self._keys())

    def _keys(self) -> Iterator[str]:
        for batch in self.batches.values():
            yield from (part.file for part in (*batch.parts, *batch.rejects))
            if batch.repeats and batch.repeats.file:
                yield batch.repeats.file
        for cleaned in self.cleaned.values():
            yield from (part.file for part in (cleaned.kept, cleaned.dropped) if part)
            yield from filter(None, [cleaned.lines, cleaned.notes])
        yield from (record.hashes for record in self.exported.values() if record.hashes)
        yield from self.sketches
        yield from self.moves.values()
        yield from (record.file for record in self.duplicate_rows.values() if record.file)
        yield from (folder for counts in self.counts.values() for folder in counts.folders)
        yield from (version.folder for version in self.versions.values() if version.folder)
        yield from (key for v in self.versions.values() if v.folder for key in v.shared)
        yield from (scores.file for scores in self.scores.values())
        yield from (block.file for block in self.blocks.values())
        yield from (block.near_file for block in self.blocks.values() if block.near_file)
        yield from self.tables.values()
        yield from (key for key, inline in self.pending.items() if not inline)


@remembered
def _batches_of(corpus: str, batches: dict[str, Batch]) -> list[Batch]:
    return sorted([b for b in batches.values() if b.corpus == corpus], key=attrgetter("number"))


@remembered
def _sources_of(corpus: str, sources: dict[str, SourceRecord]) -> dict[str, SourceRecord]:
    return {key: source for key, source in sources.items() if source.corpus == corpus}


@remembered
def _open_alerts(results: dict[str, MonitorResult]) -> list[MonitorResult]:
    return [result for result in results.values() if result.status == "open"]


@remembered
def _discarded(batches: dict[str, Batch]) -> set[int]:
    return {batch.number for batch in batches.values() if batch.discarded}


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


def in_ranges(number: int, ranges: Iterable[tuple[int, int]]) -> bool:
    return any(first <= number <= last for first, last in ranges)


def ranges_of(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The numbers as ranges with both ends included."""
    ranges: list[tuple[int, int]] = []
    for number in sorted(set(numbers)):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1] = (ranges[-1][0], number)
        else:
            ranges.append((number, number))
    return ranges

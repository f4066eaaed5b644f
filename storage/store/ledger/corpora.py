"""The records of rows: where they came from, and what has become of them."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field

from gramline.storage.store.ledger.ranges import in_ranges
from gramline.storage.store.ledger.record import Record
from gramline.storage.store.packs import id_of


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
    # It ends inside a row, and nobody has accepted that. A run after this time says so.
    cut_short_from: float | None = None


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
        return id_of(self.file)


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

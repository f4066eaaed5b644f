"""What a store holds, as records. `forget` cannot erase a record, so none holds corpus text.

Files are named by their key in the store. That of a part, its duplicates or its scores may name a
slice of a file (`packs.py`), and `file_of` then gives the file. Times are seconds since 1970, and
days are days since then, in UTC. The names of fields and tables are part of the stored format,
so one that is renamed keeps its stored name with `field(name=...)`.
"""

from gramline.storage.store.ledger.corpora import (
    Batch,
    CleanedPart,
    DuplicateRows,
    Exported,
    ForgottenRows,
    Keying,
    MonitorResult,
    Part,
    Repeats,
    Sketches,
    SourceRecord,
)
from gramline.storage.store.ledger.models import (
    BucketThresholds,
    Counts,
    Decision,
    PromotionState,
    Scores,
    Version,
)
from gramline.storage.store.ledger.ranges import in_ranges, ranges_of
from gramline.storage.store.ledger.tables import Change, Ledger

__all__ = [
    "Batch",
    "BucketThresholds",
    "Change",
    "CleanedPart",
    "Counts",
    "Decision",
    "DuplicateRows",
    "Exported",
    "ForgottenRows",
    "Keying",
    "Ledger",
    "MonitorResult",
    "Part",
    "PromotionState",
    "Repeats",
    "Scores",
    "Sketches",
    "SourceRecord",
    "Version",
    "in_ranges",
    "ranges_of",
]

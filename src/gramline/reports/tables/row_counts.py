"""Some rows of the `batches` table, added up by what became of the batches' rows."""

from typing import NamedTuple

import pyarrow as pa

from gramline.reports.tables.records import total, where


class RowCounts(NamedTuple):
    """All but `read` add up to it."""

    read: int
    kept: int
    waiting: int  # Under an open alert, or for another shard.
    duplicate: int
    bad: int
    cleaned_away: int
    discarded: int
    forgotten: int

    @classmethod
    def of(cls, batches: pa.Table) -> "RowCounts":
        waiting = total(where(batches, status="waiting"), "rows_kept")
        of_discarded = where(batches, status="discarded")
        discarded = total(of_discarded, "rows_rejected") - total(of_discarded, "forgotten")
        cleaned_away, forgotten = total(batches, "dropped"), total(batches, "forgotten")
        return cls(
            read=total(batches, "rows_read"),
            kept=total(batches, "rows_kept") - waiting,
            waiting=waiting,
            duplicate=total(batches, "rows_duplicate"),
            bad=total(batches, "rows_rejected") - cleaned_away - discarded - forgotten,
            cleaned_away=cleaned_away,
            discarded=discarded,
            forgotten=forgotten,
        )

    @property
    def dropped(self) -> int:
        return self.bad + self.cleaned_away

    @property
    def rejected(self) -> int:
        """As in the column `rows_rejected`."""
        return self.dropped + self.discarded + self.forgotten

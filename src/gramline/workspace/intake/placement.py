"""Which lineages each file of a wave joins, by its name, its bytes and its rows."""

from gramline.storage.landing import Arrival, Inventory
from gramline.storage.store.ledger import Batch
from gramline.workspace.config import CorpusSettings
from gramline.workspace.intake.lineages import LineageFinder, rows_delivered
from gramline.workspace.intake.pool import CONVINCING_ROWS
from gramline.workspace.intake.records import CorpusRecords


class Placement:
    def __init__(
        self,
        records: CorpusRecords,
        finder: LineageFinder,
        settings: CorpusSettings,
        inventory: Inventory,
        wave: list[tuple[Arrival, Batch]],
    ) -> None:
        """`wave` has each file that was read, with the draft of its batch."""
        self._records, self._finder, self._is_mirror = records, finder, settings.mirror
        # Where `dedup` is on, a copy under an unrelated name is left to it.
        self._by_content = settings.dedup == "none" and not settings.mirror
        compared = [draft for arrival, draft in wave if self._may_repeat_others(arrival, draft)]
        self._vanished = self._vanished_lineages(inventory) if compared else set()
        finder.expect([draft for _, draft in wave])
        self._continued = finder.continued(compared, self._vanished) if self._vanished else {}
        self._moved = {lineage for lineages in self._continued.values() for lineage in lineages}
        self._copied: dict[str, list[str]] = {}
        if self._by_content:
            new = [draft for arrival, draft in wave if not arrival.known]
            self._copied = finder.copied(new, records.lineages.keys() - self._vanished)

    def by_rows(self, arrival: Arrival) -> list[str]:
        """The lineages from before the wave whose rows the file has."""
        found = [*self._continued.get(arrival.key, []), *self._copied.get(arrival.key, [])]
        return list(dict.fromkeys(map(self._records.lineage_of, found)))

    def lineages(self, arrival: Arrival, draft: Batch) -> list[str]:
        """All that the file joins. Ask once the files before it have been admitted."""
        lineages = self.by_rows(arrival)
        if arrival.namesake:
            # A name counts only if the rows that it stood for are not found under another.
            namesake = self._records.lineage_of(arrival.namesake)
            if namesake not in self._moved:
                lineages.append(namesake)
        if arrival.known:
            lineages.append(self._records.lineage_of(arrival.key))
        if lineages or self._is_mirror:
            return lineages
        return self._finder.originals(draft, self._vanished, self._by_content)

    def _may_repeat_others(self, arrival: Arrival, draft: Batch) -> bool:
        """Files that are joined end to end look like the first of them, grown."""
        if not arrival.start or not arrival.known:
            return True
        is_renamed = arrival.known.name != arrival.file.name
        return (draft.rows >= CONVINCING_ROWS or is_renamed) and not self._is_mirror

    def _vanished_lineages(self, inventory: Inventory) -> set[str]:
        """Those whose files have gone, or of which only some pieces have come back."""
        sources, lineages, gone = self._records.sources, self._records.lineages, set(inventory.gone)
        arriving = {arrival.key for arrival in inventory.arrivals if not arrival.known}
        present = {source.lineage or key for key, source in sources.items() if key not in gone}
        # A file of these has been deleted, or has come in an earlier wave of this run.
        changing = {
            source.lineage or key
            for key, source in sources.items()
            if key in arriving or (key in gone and not source.replaced)
        }

        def is_partly_back(batches: list[Batch]) -> bool:
            in_files = rows_delivered(batch for batch in batches if batch.source not in gone)
            return 0 < in_files < sum(batch.rows for batch in batches)

        return {
            name
            for name, batches in lineages.items()
            if batches and (name not in present or (name in changing and is_partly_back(batches)))
        }

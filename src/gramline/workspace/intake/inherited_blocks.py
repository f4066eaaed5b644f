"""A new or renamed corpus keeps out the rows that were forgotten from the files that it reads."""

from msgspec.structs import replace

from gramline.storage.landing import Inventory
from gramline.storage.store.ledger import ForgottenRows, Ledger
from gramline.workspace.blocks import block_number
from gramline.workspace.intake.places import place_of, places_of
from gramline.workspace.items import ProjectCorpus


def inherited_blocks(
    ledger: Ledger, corpus: ProjectCorpus, inventory: Inventory
) -> dict[str, ForgottenRows]:
    """Copies of the blocks of other corpora that have read its files, until it has a batch."""
    if not ledger.blocks or ledger.batches_of(corpus.name):
        return {}
    arrivals = (*inventory.arrivals, *inventory.unfinished)
    places = {place_of(corpus.folder, arrival.file.name) for arrival in arrivals}
    readers = {
        batch.corpus
        for batch in ledger.batches.values()
        if batch.corpus != corpus.name and places & places_of(corpus.folder, ledger, batch)
    }

    def applies(block: ForgottenRows) -> bool:
        # In another column, the ids would be other rows'.
        has_same_ids = block.keying.columns.get("id") == corpus.keying.columns.get("id")
        return block.corpus in readers and (has_same_ids or not block.by_id)

    def key_of_copy(key: str) -> str:
        """A key begins with the block's number and ends with its kind, as in `3-rows`."""
        return f"{block_number(key)}-{corpus.name}-{key.rpartition('-')[2]}"

    return {
        key_of_copy(key): replace(block, corpus=corpus.name)
        for key, block in ledger.blocks.items()
        if applies(block)
    }

"""Hashes stored rows again, after a change of the columns or the kind of duplicate."""

from msgspec.structs import replace

from gramline.core.threads import parallel_map
from gramline.storage.schemas import concatenate
from gramline.storage.store.ledger import Batch, Change, Ledger, Part
from gramline.storage.store.parts import BANDS, CONTENT, KEY, own_columns, read_table, write_part
from gramline.storage.store.store import Conflict
from gramline.tasks.plan.corpora import keyed_identity, keying_of
from gramline.tasks.step import commit, step
from gramline.workspace.row_keys import with_keys
from gramline.workspace.workspace import Workspace


@step
def rekey(workspace: Workspace, seen: Ledger, corpus: str, batches: list[Batch]) -> int:
    """A part whose hashes come out the same stays, and so does all that was made from it."""
    objects, settings = workspace.objects, workspace.config.corpora[corpus]
    keying, keyed = keying_of(workspace, corpus), keyed_identity(workspace, corpus)

    def rewrite(batch: Batch, part: Part) -> tuple[Part, bool]:
        """The part, and whether any of its rows may have changed sides."""
        old = read_table(objects, part.file)
        rows = own_columns(old).replace_schema_metadata({"source": batch.name}).to_batches()
        new = concatenate(with_keys(own, keying, settings) for own in rows)
        same = [old[name].equals(new[name].cast(old[name].type)) for name in (KEY, CONTENT, BANDS)]
        return part if all(same) else write_part(objects, new, part.tail), not same[0]

    work = [(batch, part) for batch in batches for part in batch.parts]
    found = list(parallel_map(lambda item: rewrite(*item), work))
    parts = (part for part, _ in found)
    done = {
        str(batch.number): replace(batch, keyed=keyed, parts=[next(parts) for _ in batch.parts])
        for batch in batches
    }

    def decide(ledger: Ledger) -> Change:
        if any(ledger.batches.get(key) != seen.batches[key] for key in done):
            raise Conflict(f"Another run changed {corpus} meanwhile. Run again.")
        splits = ledger.counters.get(f"splits:{corpus}", 0) + any(moved for _, moved in found)
        return Change(Ledger(batches=done, counters={f"splits:{corpus}": splits}))

    commit(workspace, seen, decide)
    return sum(part.rows for _, part in work)

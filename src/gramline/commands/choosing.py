"""Finds the stored rows that a request to forget names."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.commands.batches import find_batch
from gramline.commands.forms import Masks, StoredForm, either, with_any, without
from gramline.core.arrays import UInt64Array
from gramline.core.columns import column_path
from gramline.core.duck import connect, explained, literal
from gramline.core.errors import InputError, unknown
from gramline.core.progress import quantity, say
from gramline.storage.store.ledger import Batch, Ledger
from gramline.storage.store.parts import read_table
from gramline.workspace.batches import passes_over
from gramline.workspace.cleaned import dropped_views
from gramline.workspace.conditions import located
from gramline.workspace.intake.lineages import lineage_of
from gramline.workspace.intake.places import names_of, places_of
from gramline.workspace.intake.repeats import RowComparer
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import Content, reject_hashes
from gramline.workspace.workspace import Workspace

_QUOTED = re.compile(r"=\s*'((?:[^']|'')+)'")  # The values that a condition compares with.
# The column `text`, where a condition looks for something in it.
_TEXT_SEARCH = re.compile(r"(?i)\btext(?=\s+i?like\s)|(?:(?<=contains\()|(?<=matches\())text\b")


class Request(NamedTuple):
    """Exactly one of these chooses the rows."""

    ids: Sequence[str]
    sources: Sequence[str]
    batches: Sequence[int]
    where: str | None


class ChosenRows(NamedTuple):
    rows: Masks
    hashes: UInt64Array  # Of the content that no row will have once these are gone.
    rejects: Masks  # The quarantined rows whose text is erased.
    whole: set[int]  # The batches that go with all their rejects.
    copies: int = 0  # Rows with the same content that stay.
    contents: Sequence[Content] = ()  # As the ingesting corpus has them after any cleaners.

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.rejects or self.whole)


class Chooser:
    """It also looks in duplicates, and in batches that are discarded or have left the corpus."""

    def __init__(self, workspace: Workspace, ledger: Ledger, corpus: ProjectCorpus) -> None:
        self.workspace, self.ledger, self.corpus = workspace, ledger, corpus
        self._objects, raw = workspace.store.objects, corpus.raw
        self.batches = ledger.batches_of(raw.name)
        self._raw = StoredForm(workspace, ledger, raw, raw.whole_parts(self.batches))
        self._forms = [
            StoredForm(workspace, ledger, each, views)
            for each in dict.fromkeys([corpus, corpus.root])
            if each.chain
            for views in (
                each.whole_parts(each.all_batches(ledger)),
                dropped_views(ledger, each, self.batches),
            )
        ] + [self._raw]

    def choose(self, request: Request) -> ChosenRows:
        if request.where:
            return self._by_condition(request.where)
        if request.ids:
            return self._by_id(request.ids)
        if request.sources:
            return self.by_files(self.batches_from(request.sources))
        name = self.corpus.root.name
        return self.by_batches([find_batch(self.ledger, name, n) for n in request.batches])

    def by_batches(self, batches: list[Batch], more: Masks | None = None) -> ChosenRows:
        """A file takes only its own rows, so junk that quotes good rows does not take those."""
        rows = {part.id: np.ones(part.rows, np.bool_) for batch in batches for part in batch.parts}
        rows |= more or {}
        hashes = self._raw.hashes_of(rows)
        copies = self._raw.rows_with(hashes, [part for part in self._raw.views if part not in rows])
        return ChosenRows(
            rows=rows,
            hashes=np.setdiff1d(hashes, self._raw.hashes_of(copies)),
            rejects=self.quarantined(batches),
            whole={batch.number for batch in batches if batch.parts or batch.rejects},
            copies=count_chosen(copies),
        )

    def _by_id(self, ids: Sequence[str]) -> ChosenRows:
        names = self.corpus.columns.get("id", ["id"])
        batches = self.batches + self.corpus.all_batches(self.ledger)
        columns = [name for batch in batches for name in batch.columns]
        has_former_name = any("id" in batch.roles for batch in self.batches)
        if columns and not has_former_name and not any(column_path(columns, n) for n in names):
            raise InputError(
                f'{self.corpus.name} has no column "{names[0]}". '
                'Name its ids with columns = { id = "NAME" }.'
            )
        choice = self._by_sql(f"id::VARCHAR IN ({', '.join(map(literal, ids))})")
        # A malformed row has no columns, so it goes if an id stands anywhere in it.
        return choice._replace(rejects=self.quarantined(self.batches, _any_word_of(ids)))

    def _by_condition(self, condition: str) -> ChosenRows:
        """A malformed row has no columns to test, so if any stored row is meant, it may be too."""
        condition = located(condition, self.corpus.folder)[0]
        choice = self._by_sql(condition)
        self._mention_raw_pages(condition, choice.rows)
        if choice.rows:
            return choice._replace(rejects=self.quarantined(self.batches))
        rejects = self._as_text(condition)
        if values := [value.replace("''", "'") for value in _QUOTED.findall(condition)]:
            rejects = either(rejects, self.quarantined(self.batches, _any_word_of(values)))
        return choice._replace(rejects=rejects)

    def _mention_raw_pages(self, condition: str, chosen: Masks) -> None:
        """What cleaners cut or mask is in no `text`, but the store has it in the page's HTML."""
        chain = self.corpus.root.chain
        on_html = _TEXT_SEARCH.sub("html", condition)
        if not chain or chain.input_role != "html" or on_html == condition:
            return
        with suppress(InputError):  # There may be no HTML, or it may name a column of a cleaner's.
            if pages := count_chosen(without(self._raw.matching(on_html), chosen)):
                say(
                    f"The stored HTML of {quantity(pages, 'other page')} matches, though the "
                    f'cleaned text does not. To erase that too, use --where "{on_html}".'
                )

    def _mention_uncleaned(self) -> None:
        root = self.corpus.root
        views = self._raw.views.values() if root.chain else ()
        if rows := sum(
            view.part.rows for view in views if not passes_over(self.ledger, root.name, view.part)
        ):
            say(
                f"The cleaners have not been through {quantity(rows, 'row')}, which can match "
                "only as ingested. Unless they are discarded, use `gramline run` and forget again."
            )

    def _by_sql(self, condition: str) -> ChosenRows:
        """The rows take their copies along, or their text would stay."""
        self._mention_uncleaned()
        # `_part` and `_row` name a row only in the corpus as SQL shows it.
        forms = self._forms[:1] if re.search(r"\b_(part|row)\b", condition) else self._forms
        forms, rows, errors = [form for form in forms if form.views], Masks(), []
        for form in forms:
            try:
                matched = form.with_copies(form.matching(condition))
            except InputError as error:
                if "Binder Error" not in str(error):
                    raise
                errors.append(error)  # Cleaners add and remove columns, so another may have it.
                continue
            rows = either(rows, form.as_raw(matched, self._raw))
        if errors and len(errors) == len(forms):
            raise errors[0]
        return self._chosen(self._raw.with_copies(rows) if self._forms[1:] else rows)

    def with_copies(self, rows: Masks) -> ChosenRows:
        """Some ingested rows, and their copies as ingested or as cleaned."""
        for form in self._forms:
            copies = form.with_copies(form.made_from(rows, self._raw))
            rows = either(rows, form.as_raw(copies, self._raw))
        return self._chosen(rows)

    def _chosen(self, rows: Masks) -> ChosenRows:
        form = next(form for form in self._forms if form.corpus is self.corpus.root)
        contents = form.contents(form.made_from(rows, self._raw))
        hashes = self._raw.hashes_of(rows)
        return ChosenRows(rows=rows, hashes=hashes, rejects={}, whole=set(), contents=contents)

    def quarantined(self, batches: list[Batch], pattern: str = "") -> Masks:
        """The batches' quarantined rows that still have their text, with `pattern` in it."""
        raws = self._raw_rejects(batches).items()
        matches = ((part, pc.match_substring_regex(raw, pattern)) for part, raw in raws)
        return with_any((part, np.asarray(match.fill_null(False))) for part, match in matches)

    def quarantined_except(self, batches: list[Batch], hashes: UInt64Array) -> Masks:
        spared = {
            part: np.isin(rows, hashes) for part, rows in self._reject_hashes(batches).items()
        }
        return with_any(without(self.quarantined(batches), spared).items())

    def hashes_of_rejects(self, rejects: Masks) -> UInt64Array:
        hashes = self._reject_hashes(self.batches)
        chosen = [hashes[part][mask] for part, mask in rejects.items()]
        return np.concatenate([np.zeros(0, np.uint64), *chosen])

    def _reject_hashes(self, batches: list[Batch]) -> dict[str, UInt64Array]:
        raws = self._raw_rejects(batches).items()
        return {part: reject_hashes(pa.table({"raw": raw})) for part, raw in raws}

    def _as_text(self, condition: str) -> Masks:
        """The quarantined rows that the condition holds for, if each is taken as one whole text."""
        masks, names = {}, {"text", *self.corpus.columns.get("text", [])}
        for part, raw in self._raw_rejects(self.batches).items():
            with suppress(InputError), connect() as connection, explained("--where"):
                connection.register("rows", pa.table(dict.fromkeys(names, raw)))
                holds = connection.sql(
                    f"SELECT ({condition}\n) IS TRUE AND text IS NOT NULL FROM rows"
                )
                masks[part] = np.asarray(holds.to_arrow_table()[0])
        return with_any(masks.items())

    def _raw_rejects(self, batches: list[Batch]) -> dict[str, pa.ChunkedArray]:
        parts = [part for batch in batches for part in batch.rejects]
        return {part.id: read_table(self._objects, part.file, ["raw"])["raw"] for part in parts}

    def by_files(self, batches: list[Batch]) -> ChosenRows:
        """A file's rows may be stored in the batches of its other deliveries, beside other rows.

        Nothing records which of their quarantined rows it had too, so all those lose their text.
        """
        related, named = self.with_other_deliveries(batches), {batch.number for batch in batches}
        others = [batch for batch in related if batch.number not in named]
        held = RowComparer(self._objects).held_by(batches, others)
        choice = self.by_batches(batches, with_any(held.items()))
        return choice._replace(rejects=self.quarantined(related))

    def with_other_deliveries(self, batches: list[Batch]) -> list[Batch]:
        """All the batches of their lineages, and those whose place they have taken."""
        records = self.ledger.sources
        lineages = {lineage_of(records, batch.source) for batch in batches}
        related: dict[int, Batch] = {}
        for batch in reversed(self.batches):
            is_predecessor = batch.successors and batch.gave_way_to(related)
            if is_predecessor or lineage_of(records, batch.source) in lineages:
                related[batch.number] = batch
        return list(related.values())

    def batches_from(self, sources: Sequence[str]) -> list[Batch]:
        return [batch for source in sources for batch in self._batches_from(source)]

    def _batches_from(self, source: str) -> list[Batch]:
        """A file goes by a name that it has had, a path from here, a glob, or its last part."""
        workspace, ledger = self.workspace, self.ledger
        places = {os.path.realpath(source), os.path.realpath(workspace.config.locate(source))}

        def named(test: Callable[[str], bool]) -> list[Batch]:
            return [batch for batch in self.batches if any(map(test, names_of(ledger, batch)))]

        batches = [b for b in self.batches if places & places_of(self.corpus.folder, ledger, b)]
        if batches := batches or named(lambda name: fnmatchcase(name, source)):
            return batches
        batches = named(lambda name: Path(name).name == source)
        if len(alike := sorted({batch.name for batch in batches})) > 1:
            raise InputError(f'"{source}" could be {" or ".join(alike[:3])}. Name its folder.')
        if not batches:
            latest = [batch.name for batch in self.batches][-50:]
            raise unknown(f"file of {self.corpus.name},", source, latest)
        return batches


def _any_word_of(values: Iterable[str]) -> str:
    """A pattern for any of the values, standing by itself."""
    return rf"(^|\W)({'|'.join(map(re.escape, values))})(\W|$)".replace("\\ ", " ")


def count_chosen(masks: Masks) -> int:
    return sum(int(mask.sum()) for mask in masks.values())

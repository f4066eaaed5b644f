"""`blocklist`: drops rows by their domain, their URL or their words."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Context, Outcome, reasons_from
from gramline.cleaning.lines import hash_strings
from gramline.cleaning.matching import fold, words_of
from gramline.core.arrays import Int64Array, UInt64Array
from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.core.settings import Settings, about, file_about
from gramline.storage.formats import compression_of

_NOT_LISTED = -1
_MOST_LEVELS = 32  # Labels of a host, or segments of a path, that are tried.


class BlocklistSettings(Settings, frozen=True, kw_only=True):
    domains: Annotated[str | None, file_about("A file of domains. Subdomains count.")] = None
    urls: Annotated[str | None, file_about("A file of URLs. The pages below one count.")] = None
    words: Annotated[str | None, file_about("A file of words and phrases.")] = None
    min_matches: Annotated[
        int, about("A row goes if it has this many different words or phrases.", ge=1)
    ] = 1


class _List:
    """The entries of a file, to be found by their hashes."""

    def __init__(self, entries: pa.Array, hashes: UInt64Array) -> None:
        self._hashes, first = np.unique(hashes, return_index=True)
        self._entries = entries.take(first)

    def find(self, hashes: UInt64Array) -> Int64Array:
        if not len(self._hashes):
            return np.full(len(hashes), _NOT_LISTED)
        places = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        return np.where(self._hashes[places] == hashes, places, _NOT_LISTED)

    def entries(self, places: Int64Array) -> pa.Array:
        return self._entries.take(pa.array(places, mask=places == _NOT_LISTED))

    def covering(self, keys: pa.Array, widen: Callable[[pa.Array], pa.Array]) -> pa.Array:
        """The entry that is each key, or that `widen` leads to from it. Else null."""
        places = np.full(len(keys), _NOT_LISTED)
        for _ in range(_MOST_LEVELS):
            places = np.where(places == _NOT_LISTED, self.find(hash_strings(keys)), places)
            if (wider := widen(keys)).equals(keys):
                break
            keys = wider
        return self.entries(places)


class Blocklist(Cleaner[BlocklistSettings]):
    """Drops rows by domain, URL or word, from files with one entry a line."""

    name = "blocklist"
    settings_type = BlocklistSettings

    def __init__(self, settings: BlocklistSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not self.files():
            raise InputError('Name a file: domains = "FILE", urls = "FILE" or words = "FILE".')

    def files(self) -> list[Path]:
        names = (self.settings.domains, self.settings.urls, self.settings.words)
        return [self.context.file(name) for name in names if name]

    def prepare(self) -> None:
        if self.settings.domains:
            entries = _entries(self.context.file(self.settings.domains))
            # Hosts files put an address first, and some lists mark subdomains with "*." or ".".
            hosts = hosts_of(pc.replace_substring_regex(entries, r"^(\S+\s+)?\*?\.?", ""))
            self._domains = _List(hosts, hash_strings(hosts))
        if self.settings.urls:
            entries = _entries(self.context.file(self.settings.urls))
            self._urls = _List(entries, hash_strings(_plain_urls(entries)))
        if self.settings.words:
            entries = _entries(self.context.file(self.settings.words))
            words = words_of(fold(entries))
            lengths = np.bincount(words.rows, minlength=len(entries))
            self._phrase_lengths = np.unique(lengths[lengths > 0]).tolist()
            hashes = np.zeros(len(entries), np.uint64)
            for length in self._phrase_lengths:
                phrases = words.phrases(length)
                whole = lengths[phrases.rows] == length
                hashes[phrases.rows[whole]] = phrases.hashes[whole]
            self._words = _List(entries, hashes)

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        found = {}
        if self.settings.domains:
            hosts = hosts_of(self.context.read(batch, "url"))
            found["domain"] = self._domains.covering(hosts, _parent_domains)
        if self.settings.urls:
            urls = _plain_urls(self.context.read(batch, "url"))
            found["url"] = self._urls.covering(urls, _parent_urls)
        if self.settings.words:
            found["word"] = self._listed_words(self.context.read(batch))
        listed = [np.asarray(entries.is_valid()) for entries in found.values()]
        codes = np.select(listed, range(1, len(listed) + 1))
        return Outcome(batch, reasons_from(codes, list(found)), pc.coalesce(*found.values()))

    def _listed_words(self, texts: pa.Array) -> pa.Array:
        """One of the entries that each text has, if it has enough of them."""
        words = words_of(fold(texts))
        pairs = [np.zeros((0, 2), np.int64)]
        for phrases in map(words.phrases, self._phrase_lengths):
            places = self._words.find(phrases.hashes)
            pairs.append(np.column_stack([phrases.rows, places])[places != _NOT_LISTED])
        rows, places = np.unique(np.concatenate(pairs), axis=0).T
        chosen = np.full(len(texts), _NOT_LISTED)
        np.maximum.at(chosen, rows, places)
        chosen[np.bincount(rows, minlength=len(texts)) < self.settings.min_matches] = _NOT_LISTED
        return self._words.entries(chosen)


def _entries(path: Path) -> pa.Array:
    """A file's lines, less blank ones and comments."""
    try:
        with pa.input_stream(str(path), compression_of(str(path))) as file:
            content = file.read().decode("utf-8-sig")
    except (ValueError, OSError) as error:
        raise InputError(
            f"blocklist: {path} must be UTF-8 text, one entry a line: {error}"
        ) from None
    lines = pc.split_pattern(pa.array([content]), "\n").flatten()
    lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, r"(^|\s)#.*", ""))
    entries = lines.filter(pc.not_equal(lines, ""))
    if not len(entries):
        say(f"Note: the blocklist {path} is empty, so it drops nothing.")
    return entries


def _plain_urls(urls: pa.Array) -> pa.Array:
    """In lower case, with no scheme, user, "www.", port, fragment or final slash."""
    urls = pc.utf8_lower(pc.utf8_trim_whitespace(urls))
    parts = (
        r"^(?:[a-z][a-z0-9+.-]*://|//)?(?:[^/?#]*@)?(?:www\.)?([^/?#]*?)\.?(?::\d*)?([/?][^#]*)?"
    )
    return pc.utf8_rtrim(pc.replace_substring_regex(urls, parts + "(?:#.*)?$", r"\1\2"), "/")


def hosts_of(urls: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(_plain_urls(urls), r"[/?].*", "")


def _parent_domains(hosts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(hosts, r"^[^.]*\.(.*)", r"\1")


def _parent_urls(urls: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(urls, r"[/?&][^/?&]*$", "")

"""The sources that a list of patterns names, with parallel files paired up."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from gramline.core.errors import InputError
from gramline.storage.formats import format_of
from gramline.storage.locations import Location
from gramline.storage.readers.listing import Source, matches, pair_of
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.text import pair_separator

_UNPAIRED = -1


def find_sources(
    patterns: Iterable[Location],
    options: ReadOptions,
    base: Path = Path(),
    text_columns: Collection[str] = (),
) -> list[Source]:
    """Each file once, in the order of the patterns. A pattern may match nothing."""
    groups = [matches(pattern, base) for pattern in patterns]
    by_location: dict[str, Source] = {}
    for source in paired(groups, options, text_columns):
        by_location.setdefault(source.location, source)
    return list(by_location.values())


def paired(
    groups: list[list[Source]], options: ReadOptions, text_columns: Collection[str]
) -> list[Source]:
    """Each pattern's sources in one list, in which two parallel files become one source."""
    sources = [source for group in groups for source in group]
    if options.language_pair:
        return _by_language(sources, options)
    if (
        len(groups) != 2
        or not sources
        or not all(_is_text(source, options) for source in sources)
        or not _wants_partner(sources[0], options, text_columns)
    ):
        return sources
    if len(groups[0]) == len(groups[1]) == 1:
        return [pair_of(sources)]
    # Among many, a file's partner has the same name but for its extension, or else its folder.
    for differing in (r"\.[^./]+(\.txt)?(\.(gz|zst|bz2|xz))?$", r".*/"):
        sides = [{re.sub(differing, "", file.name): file for file in group} for group in groups]
        if sides[0].keys() & sides[1].keys() and sum(map(len, sides)) == len(sources):
            names = sides[0] | sides[1]
            return [pair_of([side[name] for side in sides if name in side]) for name in names]
    return [pair_of([source]) for source in sources]


def _is_text(source: Source, options: ReadOptions) -> bool:
    if options.input_format != "auto":
        return options.input_format == "text"
    return format_of(source.name) in ("text", None)


def _wants_partner(source: Source, options: ReadOptions, text_columns: Collection[str]) -> bool:
    """Whether pairs are wanted, and this file does not hold both sides itself."""
    with Reading(source, options, text_columns) as reading:
        if not reading.wants_pairs or "text" in reading.wanted:
            return False
        try:
            return source.is_pipe or (reading.format == "text" and not pair_separator(reading))
        except InputError:
            return False  # Reading it will say why.


def _by_language(sources: list[Source], options: ReadOptions) -> list[Source]:
    """Pairs files whose names differ only in the last language code that they hold."""
    languages = [language.lower() for language in options.language_pair or ()]
    codes = "|".join(map(re.escape, sorted(languages, key=len, reverse=True)))
    pattern = re.compile(rf"(.*)(?<![^\W_])({codes})(?![^\W_])(.*)", re.IGNORECASE | re.DOTALL)
    # By the name before and after the code: the file of each side, or one that is not paired.
    groups: dict[tuple[str, str], dict[int, Source]] = {}
    for source in sources:
        if _is_text(source, options) and (match := pattern.fullmatch(source.name)):
            before, code, after = match.groups()
            groups.setdefault((before, after), {})[languages.index(code.lower())] = source
        else:
            groups[source.name, "/"] = {_UNPAIRED: source}
    return [
        sides.get(_UNPAIRED) or pair_of([sides[side] for side in sorted(sides)])
        for sides in groups.values()
    ]

"""The sources that a list of patterns names, with parallel files paired up."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from gramline.core.errors import InputError
from gramline.storage.formats import format_of, is_web_asset
from gramline.storage.locations import Location
from gramline.storage.readers.listing import Source, matches, pair_of
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.parallel import LANGUAGE_ENDING, has_ids
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.text import pair_separator

_UNPAIRED = -1
_ENDING = r"\.[^./]+(\.txt)?(\.(gz|zst|bz2|xz))?$"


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
    wanted = frozenset(text_columns)
    if wanted & {"text", "html"}:
        groups = list(map(_without_web_assets, groups))
    sources = [source for group in groups for source in group]
    if options.language_pair:
        return _by_language(sources, options)
    are_text = bool(sources) and all(_is_text(source, options) for source in sources)
    if not are_text or not _wants_partner(Reading(sources[0], options, wanted)):
        return sources
    if len(groups) != 2:  # Nothing says which of x.en and x.fr is the source, so reading refuses.
        stems = {re.sub(LANGUAGE_ENDING, "", source.name) for source in sources}
        return sources if len(stems) == len(set(sources)) else [pair_of([s]) for s in sources]
    if len(groups[0]) == len(groups[1]) == 1:
        return [pair_of(sources)]
    # Among many, a file's partner has the same name but for its extension, or else its folder.
    for differing in (_ENDING, r".*/"):
        sides = [{re.sub(differing, "", file.name): file for file in group} for group in groups]
        if sides[0].keys() & sides[1].keys() and sum(map(len, sides)) == len(sources):
            names = sides[0] | sides[1]
            return [pair_of([side[name] for side in sides if name in side]) for name in names]
    return [pair_of([source]) for source in sources]


def _is_text(source: Source, options: ReadOptions) -> bool:
    if options.input_format != "auto":
        return options.input_format == "text"
    return format_of(source.name) in ("text", None)


def _without_web_assets(files: list[Source]) -> list[Source]:
    has_pages = any(format_of(file.name) == "html" for file in files)
    return [file for file in files if not (has_pages and is_web_asset(file.name))]


def _wants_partner(reading: Reading) -> bool:
    """Whether pairs are wanted, and this file does not hold both sides itself."""
    with reading, suppress(InputError):  # Reading it will say what is wrong.
        if reading.wants_pairs and "text" not in reading.wanted:
            return (
                reading.source.is_pipe
                or has_ids(reading)
                or (reading.format == "text" and not pair_separator(reading))
            )
    return False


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
    # Beside x.en and x.fr, a file such as x.ids or x.de is no part of the pair.
    stems = {before for (before, _), sides in groups.items() if len(sides) == 2}
    return [
        sides.get(_UNPAIRED) or pair_of([sides[side] for side in sorted(sides)])
        for sides in groups.values()
        if len(sides) == 2 or not all(_is_beside(file, stems) for file in sides.values())
    ]


def _is_beside(file: Source, stems: set[str]) -> bool:
    return format_of(file.name) is None and re.sub(_ENDING, ".", file.name) in stems

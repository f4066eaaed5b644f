"""Translation memories in TMX. Each unit is parsed by itself, so a bad one costs no other."""

import re
from collections.abc import Iterator
from html.entities import name2codepoint
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import pyarrow as pa

from gramline.core.progress import quantity
from gramline.storage.readers.options import MOST_NESTING
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.values import no_rows

_COLUMNS = ("source", "target", "source_language", "target_language", "id")
_MARKUP_TAGS = ("bpt", "ept", "it", "ph", "ut")  # They hold a document's markup, not its text.
_PIECE = re.compile(rb"(?s)<!--.*?(-->|\Z)|</tmx|<tuv?[\s>].*?(</tu\s*>|(?=<tu[\s>]|</body)|\Z)")
# XML lacks HTML's entities, such as &nbsp;, but tools write them all the same.
_ENTITIES = {f"&{name};".encode(): b"&#%d;" % code for name, code in name2codepoint.items()}
_ENTITY_OR_LITERAL = re.compile(rb"(?s)&\w+;|<!\[CDATA\[.*?]]>")


def read_tmx(reading: Reading) -> Iterator[pa.RecordBatch]:
    if reading.head and not re.search(rb"<tmx\b", reading.head):
        raise reading.error(1, "TMX starts with <tmx>")
    if b"<!ENTITY" in reading.head.partition(b"<tmx")[0]:
        raise reading.error(1, "TMX cannot declare entities")
    given = reading.options.language_pair
    header = re.search(rb"""<header[^>]*\ssrclang=["']([\w-]+)""", reading.head)
    languages, skipped = list(given or ([header[1].decode()] if header else [])), 0
    yield no_rows(_COLUMNS)
    for units in _units(reading):
        rows, bad = [], []
        for line, raw in units:
            try:
                identifier, texts = _unit(raw)
            except ValueError as error:
                bad.append(BadRow(line, str(error), raw))
                continue
            source, target = _sides(list(texts), languages)
            if not given and (len(texts) > 2 or not (source and target)):
                found = ", ".join(dict.fromkeys([*texts, *languages[1:]]))
                remedy = "Choose two with language_pair, as in --language-pair en,fr"
                raise reading.error(line, f"it has the languages {found}. {remedy}")
            if source and target:
                rows.append((texts[source], texts[target], source, target, identifier))
                languages = languages if len(languages) == 2 else [source, target]
            else:
                skipped += 1
        reading.reject(bad)
        if rows:
            yield pa.record_batch(list(zip(*rows, strict=True)), no_rows(_COLUMNS).schema)
    if skipped:
        reading.note(None, f"skipped {quantity(skipped, 'unit')} of other languages")


def _units(reading: Reading) -> Iterator[list[tuple[int, bytes]]]:
    """The units in each chunk of the file, with their lines."""
    rest, line, is_closed = b"", 1, not reading.head
    for chunk in reading.chunks():
        data, units, counted, done = rest + chunk, [], 0, 0
        for piece in _PIECE.finditer(data):
            if piece.end() == len(data):  # The next chunk may go on with it.
                break
            line += data.count(b"\n", counted, piece.start())
            counted, done = piece.span()
            is_closed = piece[0] == b"</tmx" or (is_closed and piece[0].startswith(b"<!--"))
            if piece[0].startswith(b"<tu"):
                units.append((line, piece[0]))
        yield units
        rest, line = data[done:], line + data.count(b"\n", counted, done)
        reading.check_size(line, len(rest))
    if not is_closed or reading.is_cut_short:
        reading.reject([BadRow(line + rest.count(b"\n"), "the XML is cut short", rest.strip())])


def _unit(raw: bytes) -> tuple[str | None, dict[str, str]]:
    """A unit's id, and its text in each of at least two languages."""
    # Without namespaces, whose prefixes are declared outside the unit.
    builder, parser = TreeBuilder(), expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    try:
        parser.Parse(_ENTITY_OR_LITERAL.sub(lambda m: _ENTITIES.get(m[0], m[0]), raw), True)
    except expat.ExpatError as error:
        raise ValueError(f"the unit's XML is malformed ({expat.ErrorString(error.code)})") from None
    unit, texts = builder.close(), dict[str, str]()
    for side in unit.iter("tuv"):
        language = side.get("xml:lang") or side.get("lang", "")
        texts.setdefault(language, "".join(map(_text, side.findall("seg"))))
    if len(texts) < 2:
        raise ValueError(f"this unit has no pair: its language is {''.join(texts) or 'missing'}")
    return unit.get("tuid"), texts


def _text(element: Element, depth: int = 0) -> str:
    if depth > MOST_NESTING:
        raise ValueError(f"elements are nested more than {MOST_NESTING} deep")
    if element.tag in _MARKUP_TAGS:
        return ""
    inner = (_text(child, depth + 1) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner)


def _sides(tags: list[str], languages: list[str]) -> list[str | None]:
    """The tags of source and target: each as `languages` has it, or else in another region."""
    sides = []
    for language in languages:
        wanted = re.split("[-_]", language.lower())
        subtags = {tag: re.split("[-_]", tag.lower()) for tag in tags if tag not in sides}
        alike = [tag for tag in subtags if subtags[tag][0] == wanted[0]]
        sides.append(max(alike, key=lambda tag: subtags[tag] == wanted, default=None))
    return [*sides, *(tag for tag in tags if tag not in sides)][:2]

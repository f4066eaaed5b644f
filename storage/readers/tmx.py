"""Translation memories in TMX."""

from collections.abc import Iterator
from xml.parsers import expat

import pyarrow as pa

from gramline.storage.readers.options import MOST_NESTING
from gramline.storage.readers.reading import BadRow, Reading

_SCHEMA = pa.schema(
    dict.fromkeys(("source", "target", "source_language", "target_language", "id"), pa.string())
)
# These hold the markup of the original document, not its text.
_MARKUP_TAGS = frozenset({"bpt", "ept", "it", "ph", "ut"})


def read_tmx(reading: Reading) -> Iterator[pa.RecordBatch]:
    units = _Units(reading)
    # XML names its own encoding, unless the user does.
    utf8 = reading.options.is_utf8
    parser = units.parser = expat.ParserCreate(None if utf8 else "utf-8")
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = units.start, units.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = units.text, units.refuse_entity
    bytes_read = 0
    try:
        for chunk in reading.raw_chunks() if utf8 else reading.chunks():
            parser.Parse(chunk, False)
            bytes_read += len(chunk)
            reading.check_size(parser.CurrentLineNumber, bytes_read - units.first_byte)
            if units.rows or units.bad:
                yield units.take_batch()
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        problem = f"the XML is cut short or malformed ({expat.ErrorString(error.code)})"
        units.bad.append(BadRow(error.lineno, problem, b""))
    except (LookupError, ValueError) as error:
        if "encoding" not in str(error) or str(error).startswith(reading.source.name):
            raise
        raise reading.error(1, reading.encoding_problem) from None
    yield units.take_batch()


class _Units:
    """Gathers translation units from the parser's events."""

    parser: expat.XMLParserType

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._languages = [language.lower() for language in reading.options.language_pair or ()]
        self._open_tags: list[str] = []
        self._segments: dict[str, list[str]] = {}
        self._segment: list[str] = []
        self._id: str | None = None
        self._line = self.first_byte = 0
        self.rows: list[tuple[str | None, ...]] = []
        self.bad: list[BadRow] = []

    def take_batch(self) -> pa.RecordBatch:
        self._reading.reject(self.bad)
        columns = list(zip(*self.rows, strict=True)) or [()] * len(_SCHEMA)
        self.rows, self.bad = [], []
        return pa.record_batch(columns, _SCHEMA)

    def refuse_entity(self, *declaration: object) -> None:
        raise self._reading.error(self.parser.CurrentLineNumber, "TMX cannot declare entities")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        line = self.parser.CurrentLineNumber
        if not self._open_tags and tag != "tmx":
            raise self._reading.error(line, f"TMX starts with <tmx>, not <{tag}>")
        if len(self._open_tags) == MOST_NESTING:
            raise self._reading.error(line, f"elements are nested more than {MOST_NESTING} deep")
        self._open_tags.append(tag)
        if tag == "tuv":
            language = attributes.get("xml:lang") or attributes.get("lang", "")
            self._segment = []
            self._segments.setdefault(language, self._segment)
        elif tag == "tu":
            self._segments, self._id = {}, attributes.get("tuid")
            self._line, self.first_byte = line, self.parser.CurrentByteIndex
        elif tag == "header" and not self._languages:
            source = attributes.get("srclang", "*all*").lower()
            self._languages = [] if source == "*all*" else [source]

    def text(self, text: str) -> None:
        if "seg" in self._open_tags and _MARKUP_TAGS.isdisjoint(self._open_tags):
            self._segment.append(text)

    def end(self, tag: str) -> None:
        self._open_tags.pop()
        if tag == "tu":
            self._end_unit()

    def _end_unit(self) -> None:
        texts = {language: "".join(pieces) for language, pieces in self._segments.items()}
        pair_is_given = bool(self._reading.options.language_pair)
        if len(texts) > 2 and not pair_is_given:
            raise self._reading.error(
                self._line,
                f"it has the languages {', '.join(texts)}. "
                "Choose two with language_pair, as in --language-pair en,fr",
            )
        if not self._languages:
            self._languages = [language.lower() for language in texts][:1]
        others = list(texts)
        sides = [_take_language(others, language) for language in self._languages]
        source, target = [*sides, *others, None, None][:2]
        if source is not None and target is not None:
            self.rows.append((texts[source], texts[target], source, target, self._id))
        else:
            problem = f"this unit has no pair: its languages are {', '.join(texts) or 'missing'}"
            self.bad.append(BadRow(self._line, problem, " ||| ".join(texts.values()).encode()))


def _take_language(present: list[str], wanted: str) -> str | None:
    """Removes the tag that is `wanted`, or else the same language in another region."""
    for length in (None, 1):  # All of a tag such as en-GB, and then only its language.
        for tag in present:
            if _subtags(tag)[:length] == _subtags(wanted)[:length]:
                present.remove(tag)
                return tag
    return None


def _subtags(tag: str) -> list[str]:
    return tag.lower().replace("_", "-").split("-")

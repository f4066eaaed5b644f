"""Plain text: a row for each line, paragraph or file, and pairs on one line or in two files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, offsets_of, string_bytes, strings_from
from gramline.storage.readers.reading import BadRow, Block, Reading
from gramline.storage.readers.values import no_rows, text_name

_SAMPLE_LINES = 200


def lines_of(data: bytes) -> pa.Array:
    """The lines, as `binary`. Only LF and CRLF end one, so that parallel files stay in step."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").removesuffix(b"\r") or b"\n"
    return pc.split_pattern(_one_binary_value(data, len(data) - data.endswith(b"\n")), "\n").values


def _one_binary_value(data: bytes, size: int) -> pa.Array:
    return strings_from(np.frombuffer(data, np.uint8), np.array([0, size])).view(pa.binary())


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def undecodable(values: pa.Array, cut_from: bytes | None = None) -> list[int]:
    """Which values of a `binary` array are not UTF-8.

    If they were `cut_from` some bytes at ASCII characters, it is quicker to check those whole.
    """
    checked = values if cut_from is None else _one_binary_value(cut_from, len(cut_from))
    try:
        checked.cast(pa.string())
    except pa.ArrowInvalid:
        return [i for i, value in enumerate(values.to_pylist()) if not is_utf8(value or b"")]
    return []


def without(values: pa.Array, rows: list[int]) -> pa.Array:
    return values.take(np.delete(np.arange(len(values)), rows)) if rows else values


def pair_separator(reading: Reading) -> str | None:
    """What most lines have between source and target, if pairs are wanted."""
    if reading.wants_pairs and reading.options.row_per == "line":
        sample = reading.head.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
        lines = [line for line in sample if line.strip()]
        for separator in ("|||",) if "text" in reading.wanted else ("|||", "\t"):
            if lines and 2 * sum(separator.encode() in line for line in lines) >= len(lines):
                return separator
    return None


def read_text(reading: Reading) -> Iterator[pa.RecordBatch]:
    name = text_name(reading.wanted)
    if reading.options.row_per == "file":
        batches = _whole_file(reading, name)
    elif reading.options.row_per == "paragraph":
        batches = _paragraphs(reading, name)
    elif pair_separator(reading):
        batches = _split_pairs(reading)
    else:
        batches = _lines(reading, name)
    first = next(batches, None)
    names = ("source", "target") if name == "source" else (name,)
    yield no_rows(names) if first is None else first
    yield from batches


def _split_lines(block: Block) -> tuple[Block, pa.Array, list[int]]:
    lines = lines_of(block.data)
    return block, lines, undecodable(lines, block.data)


def _lines(reading: Reading, name: str) -> Iterator[pa.RecordBatch]:
    for block, lines, bad in reading.map(_split_lines, reading.blocks()):
        problem = reading.encoding_problem
        reading.reject([BadRow(block.line + i, problem, lines[i].as_py()) for i in bad])
        yield pa.record_batch({name: without(lines, bad).view(pa.string())})


def _split_pairs(reading: Reading) -> Iterator[pa.RecordBatch]:
    for block, lines, bad in reading.map(_split_lines, reading.blocks()):
        problems = dict.fromkeys(bad, reading.encoding_problem)
        pieces = pc.split_pattern(lines, "|||")
        counts = pc.list_value_length(pieces).to_numpy()
        for i in np.flatnonzero(counts != 2).tolist():
            if lines[i].as_py().strip():
                problems[i] = f'a pair needs one "|||", but this line has {counts[i] - 1}'
        reading.reject([BadRow(block.line + i, p, lines[i].as_py()) for i, p in problems.items()])
        rows = np.delete(np.arange(len(lines)), list(problems))
        first = pieces.offsets.to_numpy()[rows]
        # A blank line has one piece, which serves as both sides.
        sides = [
            pieces.values.take(at).view(pa.string()) for at in (first, first + counts[rows] - 1)
        ]
        yield pa.record_batch([pc.ascii_trim_whitespace(s) for s in sides], ["source", "target"])


def _paragraphs(reading: Reading, name: str) -> Iterator[pa.RecordBatch]:
    """Stretches of lines that are not blank, with their line breaks."""
    pending, line = pa.array([], pa.binary()), 1
    for block in reading.blocks():
        lines = pa.concat_arrays([pending, lines_of(block.data)])
        blank = np.asarray(pc.match_substring_regex(lines, r"^[\s\v]*$"))
        end = int(np.flatnonzero(blank).max(initial=-1)) + 1
        yield _paragraph_batch(reading, name, lines[:end], blank[:end], line)
        pending, line = lines[end:], line + end
        reading.check_size(line, len(string_bytes(pending)[0]) + len(pending))
    yield _paragraph_batch(reading, name, pending, np.zeros(len(pending), np.bool_), line)


def _paragraph_batch(
    reading: Reading, name: str, lines: pa.Array, blank: BoolArray, line: int
) -> pa.RecordBatch:
    edges = np.flatnonzero(np.diff(~blank, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    paragraphs = pa.ListArray.from_arrays(offsets_of(stops - starts), lines.filter(~blank))
    texts = pc.binary_join(paragraphs, b"\n")
    bad, problem = undecodable(texts), reading.encoding_problem
    reading.reject([BadRow(line + int(starts[i]), problem, texts[i].as_py()) for i in bad])
    return pa.record_batch({name: without(texts, bad).view(pa.string())})


def _whole_file(reading: Reading, name: str) -> Iterator[pa.RecordBatch]:
    data = bytearray()
    for block in reading.blocks():
        data += block.data
        reading.check_size(None, len(data))
    try:
        text = data.decode().replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        reading.reject([BadRow(line, reading.encoding_problem, bytes(data))])
    else:
        yield pa.record_batch({name: [text], "path": [reading.source.name]})


def read_parallel(pair: Reading) -> Iterator[pa.RecordBatch]:
    """Line n of one file with line n of the other."""
    if len(pair.source.sides) != 2:
        raise pair.error(
            None,
            "the file with its other side is missing. Parallel files are paired by their names, "
            'such as news.en and news.fr with language_pair = ["en", "fr"]',
        )
    first, second = (Reading(side, pair.options, ()) for side in pair.source.sides)
    with first, second:
        streams = [(lines_of(block.data) for block in side.blocks()) for side in (first, second)]
        pending = [pa.array([], pa.binary())] * 2
        paired = 0
        while True:
            pending = [
                lines if len(lines) else next(stream, lines)
                for lines, stream in zip(pending, streams, strict=True)
            ]
            if not (rows := min(map(len, pending))):
                break
            yield _pair_batch(pair, [lines[:rows] for lines in pending], paired + 1)
            pending, paired = [lines[rows:] for lines in pending], paired + rows
        counts = [paired + len(pending[side]) + sum(map(len, streams[side])) for side in (0, 1)]
    if counts[0] != counts[1]:
        raise pair.error(
            None,
            f"parallel files must be equally long, but {first.source.name} has {counts[0]} lines "
            f"and {second.source.name} has {counts[1]}",
        )
    if not paired:
        yield _pair_batch(pair, pending, 1)


def _pair_batch(pair: Reading, sides: list[pa.Array], line: int) -> pa.RecordBatch:
    bad = {
        i: f"in {source.name}, {pair.encoding_problem}"
        for source, lines in zip(pair.source.sides, sides, strict=True)
        for i in undecodable(lines)
    }
    raw = {i: b" ||| ".join(lines[i].as_py() for lines in sides) for i in bad}
    pair.reject([BadRow(line + i, problem, raw[i]) for i, problem in bad.items()])
    columns = [without(lines, list(bad)).view(pa.string()) for lines in sides]
    return pa.record_batch(columns, ["source", "target"])

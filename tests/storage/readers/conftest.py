import pytest

from gramline.storage.readers import Input, ReadOptions, find_sources, read, streams
from gramline.storage.schemas import concatenate


@pytest.fixture
def put(tmp_path):
    """Writes a file, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load():
    """All the rows of an input, as a dict of lists."""

    def rows(data, wanted="text", once=False, **options):
        batches = Input(data, ReadOptions.parse(options), wanted.split(), once)
        return concatenate(batches).to_pydict()

    return rows


@pytest.fixture
def quarantine():
    """The good rows of some files, and the bad ones."""

    def rows(*paths, wanted="text", start=0, **options):
        reading, bad = ReadOptions.parse(options | {"bad_rows": "quarantine"}), []
        (source,) = find_sources(paths, reading, text_columns=wanted.split())
        good = concatenate(read(source, reading, wanted.split(), start, on_reject=bad.append))
        return good.to_pydict(), [row for table in bad for row in table.to_pylist()]

    return rows


@pytest.fixture(params=[None, 7], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    """Runs a test again with every kind of thing cut by the edge of a chunk."""
    if size := request.param:
        from gramline.storage.readers.reading import Reading

        chunks = Reading.chunks

        def small(self):
            for chunk in chunks(self):
                yield from (chunk[at : at + size] for at in range(0, len(chunk), size))

        monkeypatch.setattr(Reading, "chunks", small)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(streams, "BATCH_BYTES", 1 << 12)
    monkeypatch.setattr(streams, "HEAD_BYTES", 1 << 12)

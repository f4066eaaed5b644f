"""Users' files, as streams of Arrow batches of a few MB that hold valid UTF-8."""

from gramline.storage.readers.files import read
from gramline.storage.readers.inputs import Input
from gramline.storage.readers.listing import Source
from gramline.storage.readers.offsets import complete_size, cut
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.sources import find_sources

__all__ = ["Input", "ReadOptions", "Source", "complete_size", "cut", "find_sources", "read"]

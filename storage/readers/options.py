"""How files are read."""

from typing import Annotated, Literal

from gramline.core.errors import InputError
from gramline.core.limits import parse_size
from gramline.core.settings import Settings, about

MOST_NESTING = 32  # Parquet readers refuse schemas that are much deeper.


class ReadOptions(Settings, frozen=True, kw_only=True):
    input_format: Annotated[
        Literal["auto", "text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "image"]
        | Literal["tmx", "warc", "html"],
        about("The format of the input. auto goes by the extension, or else by the first line."),
    ] = "auto"
    encoding: Annotated[str, about("The encoding of text files, such as cp1252.")] = "utf-8"
    row_per: Annotated[
        Literal["line", "paragraph", "file"], about("What one row of a plain text file is.")
    ] = "line"
    delimiter: Annotated[
        str | None, about("The character between cells, if the first rows leave it unclear.")
    ] = None
    quoting: Annotated[
        Literal["auto", "double", "backslash", "none"],
        about("How a quote is written inside quotes. auto is double for CSV, and seldom for TSV."),
    ] = "auto"
    header_line: Annotated[
        int | None, about("The line with the column names, if that is unclear. 0 is none.")
    ] = None
    decimal_mark: Annotated[
        Literal["auto", "point", "comma"], about("What starts the fraction of a number in a cell.")
    ] = "auto"
    keep_totals: Annotated[bool, about("Read a last row that looks like totals as data.")] = False
    language_pair: Annotated[
        tuple[str, ...] | None,
        about("The source and target language, such as en,fr, of TMX, columns or paired files."),
    ] = None
    bad_rows: Annotated[
        Literal["refuse", "quarantine"],
        about("Refuse a file that has a malformed row, or set such rows aside and keep the rest."),
    ] = "refuse"
    max_row_size: Annotated[str, about("The largest row to accept, up to 1GB.")] = "128MB"

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f'Unknown encoding "{self.encoding}". Use a name such as cp1252, utf-16 or gb18030.'
            ) from None
        if self.separator is not None and (len(self.separator) != 1 or self.separator in b'"\r\n'):
            raise InputError(f'delimiter is "{self.delimiter}", but must be one ASCII character.')
        if self.language_pair and not len(set(self.language_pair)) == len(self.language_pair) == 2:
            raise InputError("language_pair must name two languages, such as en,fr.")
        if (self.header_line or 0) < 0:
            raise InputError(f"header_line is {self.header_line}, but lines count from 1.")
        if not 0 < self.row_limit <= 1 << 30:
            raise InputError(f'max_row_size is "{self.max_row_size}", but must be up to 1GB.')

    @property
    def separator(self) -> bytes | None:
        if self.delimiter is None:
            return None
        return b"\t" if self.delimiter in ("tab", r"\t") else self.delimiter.encode()

    @property
    def row_limit(self) -> int:
        return parse_size(self.max_row_size)

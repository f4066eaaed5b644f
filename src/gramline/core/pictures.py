"""What a model shows in the report, as data. The report draws these without knowing the kind."""

import msgspec


class Picture(msgspec.Struct, kw_only=True, tag=True):
    """What every picture has."""

    title: str
    caption: str = ""  # How to read it, in plain words.
    quotes_corpus: bool = False  # Pictures with corpus text can be left out of a report.


class Histogram(Picture, kw_only=True):
    """Counts in bins. `edges` has one more item than `counts`."""

    x_label: str
    edges: list[float]
    counts: list[float]
    log_x: bool = False
    marks: dict[str, float] = {}  # Labelled vertical lines.


class Bars(Picture, kw_only=True):
    """One bar for each label."""

    labels: list[str]
    values: list[float]


class Grid(Picture, kw_only=True):
    """A heat map: an alignment, or a confusion matrix."""

    rows: list[str]
    columns: list[str]
    values: list[list[float]]
    row_label: str = ""
    column_label: str = ""


class Series(msgspec.Struct, kw_only=True):
    """Points, or a line. A line with `low` and `high` has a band; a closed one is an outline."""

    name: str
    x: list[float]
    y: list[float]
    line: bool = False
    low: list[float] = []
    high: list[float] = []


class Plot(Picture, kw_only=True):
    """Series with the same name share a colour."""

    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False


class Listing(Picture, kw_only=True):
    """A small table."""

    header: list[str]
    rows: list[list[str | float | None]]


class Images(Picture, kw_only=True):
    """Rows of small PNG files, under one heading for each column."""

    header: list[str]
    labels: list[str]
    rows: list[list[bytes]]


AnyPicture = Histogram | Bars | Grid | Plot | Listing | Images

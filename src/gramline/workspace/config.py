"""The sections of `gramline.toml`, as typed settings. `config_file.py` reads them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import field

from gramline.core.errors import InputError
from gramline.core.limits import parse_size
from gramline.core.settings import Settings, about

FILE_NAME = "gramline.toml"
DEFAULT_SHARE = 0.02  # Of the rows, for the dev split and for the test split.
ColumnMap = dict[str, str | list[str]]


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def cleaner_name(entry: str | dict[str, Any]) -> str | None:
    """An entry of `clean` is a name, or a table with a `kind`."""
    return entry if isinstance(entry, str) else entry.get("kind")


class Window(Settings, frozen=True, kw_only=True):
    days: Annotated[float | None, about("Keep to the rows of this many of the latest days.")] = None
    batches: Annotated[int | None, about("Keep to this many of the latest batches.")] = None

    def __post_init__(self) -> None:
        if any(limit is not None and limit <= 0 for limit in (self.days, self.batches)):
            raise ValueError("A window must be longer than 0.")


class SplitSettings(Settings, frozen=True, kw_only=True):
    train: Annotated[float | None, about("Share of rows to train on. The rest by default.")] = None
    dev: Annotated[float | None, about("Share of rows to tune on. 0.02 by default.")] = None
    test: Annotated[float | None, about("Share of rows held out. 0.02 by default.")] = None

    def __post_init__(self) -> None:
        train, dev, test = self.shares()
        if train <= 0 or min(dev, test) < 0 or abs(train + dev + test - 1) > 1e-6:
            raise ValueError("The shares of a split must add up to 1, with some to train on.")

    def shares(self) -> tuple[float, float, float]:
        """Train, dev and test. Percentages are taken too."""
        given = (self.train, self.dev, self.test)
        scale = 100 if any(share and share > 1 for share in given) else 1
        default = DEFAULT_SHARE
        if self.train is not None:  # Then the splits that are left out divide what remains.
            rest = 1 - sum(share or 0 for share in given) / scale
            default = max(rest, 0) / max(given.count(None), 1)
        dev = default if self.dev is None else self.dev / scale
        test = default if self.test is None else self.test / scale
        train = 1 - dev - test if self.train is None else self.train / scale
        return train, dev, test


class CorpusSettings(Settings, frozen=True, kw_only=True):
    paths: Annotated[str | list[str], about("Files, folders, globs or object-store URLs.")] = field(
        default_factory=list
    )
    upstream: Annotated[
        str | None, about("Written `from`. Another corpus to take rows from, in place of `paths`.")
    ] = None
    clean: Annotated[
        list[str | dict[str, Any]], about("Cleaners, in order. Each is a name, or a table.")
    ] = field(default_factory=list)
    columns: Annotated[
        ColumnMap,
        about(
            'The column for each role, such as `{ text = "content", id = "url" }`. With a list of '
            "names, a row takes the first that it has. `features` takes all of its list."
        ),
    ] = field(default_factory=dict)
    dedup: Annotated[
        Literal["none", "exact", "near"], about("Which repeats of an earlier row to leave out.")
    ] = "none"
    similarity: Annotated[
        float, about("Share of word shingles that makes a near-duplicate.", ge=0.5, lt=1)
    ] = 0.8
    split: Annotated[SplitSettings, about("The shares of train, dev and test.")] = SplitSettings()
    mirror: Annotated[bool, about("Drop the rows of files that were deleted or rewritten.")] = False
    window: Annotated[Window | None, about("The window of the models that set none.")] = None
    entropy: Annotated[bool, about("Fill the `entropy` table for this corpus's text.")] = True
    counts: Annotated[
        int, about("Keep the n-grams up to this length counted, for `counts` in SQL.", ge=0)
    ] = 0
    monitor: Annotated[bool, about("Compare each new batch with the earlier ones.")] = True
    date: Annotated[
        str | None,
        about(
            "The column with each row's date, `date` by default. Or `_path`, `_arrival` or "
            "`_modified`, to go by the file's path, its ingestion or its time of last change."
        ),
    ] = None
    date_order: Annotated[
        Literal["auto", "dmy", "mdy"], about("How to read a date such as 01/02/2026.")
    ] = "auto"

    @property
    def is_cleaned(self) -> bool:
        """Whether its rows are made from other stored rows."""
        return bool(self.clean or self.upstream)


class GateSettings(Settings, frozen=True, kw_only=True):
    tolerance: Annotated[
        float, about("How much worse a challenger may be, as a share of the champion.", ge=0)
    ] = 0.01
    corpus: Annotated[str | None, about("A pinned corpus to compare on as well.")] = None
    metric: Annotated[str | None, about("The metric to go by. The kind's first by default.")] = None


class Buckets(Settings, frozen=True, kw_only=True):
    on: Annotated[str | None, about("The corpus to cut on. The model's own by default.")] = None
    head: Annotated[float, about("Share of the best rows.", ge=0, le=1)] = 0.3
    middle: Annotated[float, about("Share of the next best. The rest is the tail.", ge=0)] = 0.3
    by: Annotated[
        str | None, about("Cut for each value of this column. The model's `by` by default.")
    ] = None

    def __post_init__(self) -> None:
        if self.head + self.middle > 1 + 1e-9:
            raise ValueError("head and middle must add up to 1 at most.")


class ModelSpec(Settings, frozen=True, kw_only=True):
    kind: Annotated[str, about("The kind of model. Its parameters go in the same section.")]
    corpus: Annotated[str | None, about("The corpus to train on.")] = None
    columns: Annotated[ColumnMap, about("Columns for roles, over the corpus's own.")] = field(
        default_factory=dict
    )
    uses: Annotated[
        dict[str, str], about("For each role, a model's name, `name@version`, or a path.")
    ] = field(default_factory=dict)
    window: Annotated[Window | None, about("Train on the latest days or batches only.")] = None
    evaluate_on: Annotated[str | list[str], about("More corpora to measure on, whole.")] = field(
        default_factory=list
    )
    slices: Annotated[
        str | list[str], about("Columns to break the metrics down by. `file` is the source file.")
    ] = "file"
    score: Annotated[
        str | list[str], about("Corpora to store scores for, besides those that others need.")
    ] = field(default_factory=list)
    options: Annotated[dict[str, Any], about("The kind's options for `apply`, for scores.")] = (
        field(default_factory=dict)
    )
    buckets: Annotated[Buckets | None, about("Cut scores into head, middle and tail.")] = None
    gate: Annotated[GateSettings, about("How a new version is compared with the promoted one.")] = (
        GateSettings()
    )
    keep: Annotated[int, about("Versions that `gc` keeps, besides those in use.", ge=0)] = 5


class ExportSettings(Settings, frozen=True, kw_only=True):
    corpus: Annotated[str, about("The corpus to take rows from.")]
    to: Annotated[str, about("A folder of parts, or one file with its format's extension.")]
    where: Annotated[
        str | list[str], about("SQL conditions on columns and on scores, as `MODEL.COLUMN`.")
    ] = field(default_factory=list)
    columns: Annotated[
        list[str] | dict[str, str],
        about('The columns to write: names, or `{ new = "old" }`, where old may be any SQL.'),
    ] = field(default_factory=list)
    partition_by: Annotated[
        str | list[str], about("Columns whose values become `key=value` folders.")
    ] = field(default_factory=list)
    max_file_size: Annotated[
        str | int | None, about("Join and cut the rows into files of up to this size.")
    ] = None
    format: Annotated[
        str, about("The parts' extension: parquet, jsonl, csv, tsv or txt, and any compression.")
    ] = "parquet"
    dropped: Annotated[str | None, about("Where to write the other rows, with a `reason`.")] = None
    scores: Annotated[bool, about("Add the scores of the models named, as `MODEL_COLUMN`.")] = False
    rank: Annotated[str | None, about("An SQL expression that is lowest for the best rows.")] = None
    share: Annotated[float | None, about("Keep this share of the rows, best first.")] = None
    tokens: Annotated[int | None, about("Keep the best rows, up to this many words.")] = None

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.share, self.tokens) if budget is not None]
        if len(budgets) != (0 if self.rank is None else 1):
            raise ValueError("rank goes with exactly one of share and tokens.")
        if self.share is not None and not 0 <= self.share <= 1:
            raise ValueError("share must be between 0 and 1.")
        if self.max_file_size is not None and parse_size(self.max_file_size) <= 0:
            raise ValueError("max_file_size must be over 0.")


class MonitorSettings(Settings, frozen=True, kw_only=True):
    corpus: Annotated[str, about("The corpus whose new batches are watched.")]
    model: Annotated[str | None, about("A model to measure each batch under as well.")] = None
    thresholds: Annotated[
        dict[str, float], about("Fixed thresholds by measure, such as `{ oov_rate = 0.1 }`.")
    ] = field(default_factory=dict)
    webhook: Annotated[
        str | None, about("A URL to POST each alert to. `$NAME` reads the environment.")
    ] = None


class Schedule(Settings, frozen=True, kw_only=True):
    cron: Annotated[str | None, about("When `serve` runs everything that is out of date.")] = None
    timezone: Annotated[str, about("The time zone of `cron`, such as Europe/Paris.")] = "UTC"
    watch: Annotated[bool, about("Ingest, score and monitor files as they land.")] = True
    quiet: Annotated[float, about("Seconds unchanged, for a file to count as whole.", ge=0)] = 2.0


class ReportSettings(Settings, frozen=True, kw_only=True):
    title: Annotated[str | None, about("The page's title. The folder's name by default.")] = None
    corpus_text: Annotated[bool, about("Show text from the corpora in reports and feeds.")] = True
    postgres: Annotated[
        str | None, about("A PostgreSQL URL to publish to. `$NAME` reads the environment.")
    ] = None
    postgres_schema: Annotated[str, about("The schema that holds the tables there.")] = "gramline"
    webhook: Annotated[
        str | None, about("A URL to POST alerts, holds and failures to. `$NAME` works here too.")
    ] = None
    webhook_format: Annotated[
        Literal["auto", "slack", "discord", "google-chat", "teams", "json"],
        about("The form of its messages. `auto` goes by the URL's host."),
    ] = "auto"
    stale_after: Annotated[
        float | None, about("Days with no run before a warning: 2, or what `cron` needs. 0: never.")
    ] = None

    def __post_init__(self) -> None:
        if self.stale_after is not None and not 0 <= self.stale_after < 1e5:
            raise ValueError("stale_after must be a number of days, or 0 for never.")


class Top(Settings, frozen=True, kw_only=True):
    store: Annotated[str, about("A folder, or an s3://, gs:// or az:// URL.")] = "store"
    memory: Annotated[
        str | int | None,
        about("Memory to keep to, for each process. By default 4GB, or less in a small container."),
    ] = None
    threads: Annotated[int | None, about("Threads to use. Every core by default.")] = None
    cluster: Annotated[
        str | None, about("A Dask scheduler's `tcp://` address, or `local` to start workers.")
    ] = None
    schedule: Annotated[Schedule, about("What `serve` does.")] = Schedule()
    report: Annotated[ReportSettings, about("The report and the feeds.")] = ReportSettings()


@dataclass(frozen=True)
class Config:
    """`extras` holds what only a higher layer can check: reading options and kinds' parameters."""

    path: Path
    top: Top
    corpora: dict[str, CorpusSettings]
    models: dict[str, ModelSpec]
    exports: dict[str, ExportSettings]
    monitors: dict[str, MonitorSettings]
    extras: dict[str, dict[str, Any]]  # By section, such as "models.quality".

    def locate(self, place: str) -> str:
        """A path made absolute from the project's folder, or a URL as it is."""
        return locate(self.path.parent, place)

    @property
    def store_location(self) -> str:
        return self.locate(self.top.store)


def locate(folder: Path, place: str) -> str:
    return place if "://" in place else str(folder / Path(place).expanduser())


def from_environment(value: str) -> str:
    """Reads `$NAME` from the environment, so that a secret need not stand in the file."""
    if not (match := re.fullmatch(r"\$\{?(\w+)\}?", value)):
        return value
    if not os.environ.get(match[1]):
        raise InputError(f"The environment variable {match[1]} is not set.")
    return os.environ[match[1]]

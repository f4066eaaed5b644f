"""`gramline.toml`: the sections of a project, as typed settings."""

import copy
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import field
from msgspec.structs import replace

from gramline.core.errors import InputError, check_known, unknown
from gramline.core.limits import LEAST_PROJECT_MEMORY, limited, parse_size
from gramline.core.settings import Settings, about

FILE_NAME = "gramline.toml"
S = TypeVar("S", bound=Settings)
ColumnMap = dict[str, str | list[str]]


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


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
        rest = 1 - sum(share or 0 for share in given) / scale
        default = 0.02 if self.train is None else max(rest, 0) / max(given.count(None), 1)
        dev, test = (default if share is None else share / scale for share in given[1:])
        return 1 - dev - test if self.train is None else self.train / scale, dev, test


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
    window: Annotated[Window | None, about("Train on the latest batches only.")] = None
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
        budgets = (self.share is not None) + (self.tokens is not None)
        if budgets != (self.rank is not None):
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


def manifest_location(folder: Path, place: str) -> str:
    """Beside an export, since loaders take every file inside it for data."""
    location = locate(folder, place).rstrip("/")
    is_top = location == str(folder) or "/" not in location.rpartition("://")[2]
    return f"{location}/_manifest.json" if is_top else f"{location}.manifest.json"


def is_in_place(folder: Path, export: ExportSettings, location: str) -> bool:
    """Whether a file is where an export now writes, perhaps in a `key=value` folder."""
    places = {locate(folder, place).rstrip("/") for place in (export.to, export.dropped) if place}
    parent = location.rpartition("/")[0]
    while parent not in places and "=" in parent.rpartition("/")[2]:
        parent = parent.rpartition("/")[0]
    return location in places or parent in places


def locate(folder: Path, place: str) -> str:
    return place if "://" in place else str(folder / Path(place).expanduser())


_SECTIONS = ("corpora", "models", "exports", "monitors")


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    file = Path(path or ".").resolve()
    if file.is_dir():
        file /= FILE_NAME
    if not file.is_file():
        raise InputError(f"{file} does not exist. Make one with `gramline init`, or use --project.")
    return parse_config(file, file.read_bytes())


def parse_config(file: Path, content: bytes) -> Config:
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file.name}: {error}.") from None
    extras: dict[str, dict[str, Any]] = {}
    written = copy.deepcopy(document.get("corpora", {}))

    def sections(group: str, kind: type[S], open_ended: bool = False) -> dict[str, S]:
        tables = document.pop(group, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise InputError(f"{file.name}: give each of the {group} a section [{group}.NAME].")
        parsed: dict[str, S] = {}
        for name, values in tables.items():
            with in_section(file, f"{group}.{name}"):
                _check_name(name, parsed)
                if "from" in values and kind is CorpusSettings:
                    values["upstream"] = values.pop("from")
                if open_ended:
                    others = [key for key in values if key.replace("-", "_") not in kind.describe()]
                    extras[f"{group}.{name}"] = {
                        key.replace("-", "_"): values.pop(key) for key in others
                    }
                    _check_required(kind, values, others)
                if isinstance(split := values.get("split"), list):
                    values["split"] = dict(zip(SplitSettings.describe(), split, strict=False))
                parsed[name] = kind.parse(values, "key")
        return parsed

    corpora = sections("corpora", CorpusSettings, open_ended=True)
    models = sections("models", ModelSpec, open_ended=True)
    corpora = {name: _inheriting(file, name, corpora, written) for name in corpora}
    exports, monitors = sections("exports", ExportSettings), sections("monitors", MonitorSettings)
    with in_section(file, None):
        for key in document.keys() - Top.describe():
            raise unknown("key", key, [*Top.describe(), *_SECTIONS])
        top = Top.parse(document, "key")
        with limited(top.threads, top.memory):
            if top.memory is not None and parse_size(top.memory) < parse_size(LEAST_PROJECT_MEMORY):
                raise InputError(
                    f'memory is "{top.memory}", but a project needs at least '
                    f"{LEAST_PROJECT_MEMORY}, since its runs also hold Prefect."
                )
            return Config(file, top, corpora, models, exports, monitors, extras)


def _inheriting(
    file: Path, name: str, corpora: dict[str, CorpusSettings], written: dict[str, dict[str, Any]]
) -> CorpusSettings:
    """A corpus `from` another has that one's columns, split and dates, unless it sets them."""
    line, corpus = [name], corpora[name]
    with in_section(file, f"corpora.{name}"):
        if bool(corpus.paths) == bool(corpus.upstream):
            raise InputError("Give either `paths`, or `from` with the name of another corpus.")
        while upstream := corpora[line[-1]].upstream:
            check_known("corpus", [upstream], corpora)
            if upstream in line:
                raise InputError(f"Corpora are from each other: {', '.join([*line, upstream])}.")
            line.append(upstream)
    inherited = {
        key: getattr(corpora[other], key)
        for other in reversed(line)
        for key in ("columns", "split", "date", "date_order")
        if key in written[other]
    }
    return replace(corpus, **inherited)


@contextmanager
def in_section(file: Path, section: str | None) -> Iterator[None]:
    """Adds the place in the file to any error inside the block."""
    try:
        yield
    except InputError as error:
        place = f"{file.name}, [{section}]" if section else file.name
        raise InputError(f"{place}: {error}") from None


def _check_name(name: str, earlier: Mapping[str, object]) -> None:
    """Names go into paths and SQL, where letter case may not count."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError("A name may hold letters, digits, _ and - only.")
    if name.lower() in map(str.lower, earlier):
        raise InputError("Another name differs from this one only in letter case.")


def _check_required(kind: type[Settings], values: Mapping[str, Any], others: list[str]) -> None:
    """A required key that is missing is most likely among the others, misspelt."""
    if "upstream" in values:
        return
    for name in {"paths", "kind"} & (kind.describe().keys() - values.keys()):
        for key in others:
            if f'"{name}"?' in str(error := unknown("key", key, [name])):
                raise error


def from_environment(value: str) -> str:
    """Reads `$NAME` from the environment, so that a secret need not stand in the file."""
    if not (match := re.fullmatch(r"\$\{?(\w+)\}?", value)):
        return value
    if not os.environ.get(match[1]):
        raise InputError(f"The environment variable {match[1]} is not set.")
    return os.environ[match[1]]

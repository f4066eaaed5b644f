"""The records of models: their counts, versions, promotions and scores."""

from typing import Literal

from msgspec import field

from gramline.storage.store.ledger.ranges import in_ranges
from gramline.storage.store.ledger.record import Record


class Counts(Record, frozen=True):
    """The n-gram counts of some views, as one sorted run or as its ranges of first words."""

    corpus: str
    spec: str  # The identity of the tokeniser, order, column and split.
    views: list[str]
    bytes: int  # Of the rows behind it.
    folders: list[str]  # Under `by`, each holds a run for each group.
    rows: int | None = None  # How many were counted.


class Version(Record, frozen=True):
    model: str
    number: int
    inputs: dict[str, str]  # The identity of each thing that it was made from.
    kind: str
    created: float
    batches: list[tuple[int, int]]  # Ranges of batch numbers, both ends included.
    uses: dict[str, str]  # The key of each version of this project that it builds on.
    test_share: float
    folder: str | None  # None once `gc` has freed it.
    files: list[str] = field(default_factory=list)  # Those that its parameters name, as written.
    revoked: bool = False
    headline: tuple[str, float] | None = None  # The main metric on held-out rows.
    since: float | None = None  # The start of its window of days.
    shared: list[str] = field(default_factory=list)  # Folders that other versions may use too.
    # What its replacement needs, should it become unfit. Format 1 has none of these.
    columns: dict[str, list[str]] | None = None  # The model's own, over its corpus's.
    shares: tuple[float, float, float] | None = None  # Of the train, dev and test splits.
    preparation: str | None = None  # The identity of its cleaners, `dedup` and outside models.

    @property
    def key(self) -> str:
        return f"{self.model}@{self.number}"

    def saw(self, batch: int) -> bool:
        return in_ranges(batch, self.batches)


class Decision(Record, frozen=True):
    model: str
    decided: float
    champion: int | None
    challenger: int
    action: Literal["promote", "hold", "rollback", "withdraw", "keep"]
    reason: str
    gated: bool = False
    metric: str | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    # Whether the gate held it for an open alert, if that is recorded.
    for_alert: bool | None = None

    @property
    def is_hold_for_alert(self) -> bool:
        if self.for_alert is None:  # In an older store, only the reason says so.
            return self.action == "hold" and "under an open alert" in self.reason
        return self.for_alert


class PromotionState(Record, frozen=True):
    """Which versions of a model have been promoted, and what the gate remembers."""

    promoted: list[int] = field(default_factory=list)  # The last is current. Rollback pops.
    # Only a person promotes these again.
    rolled_back: list[int] = field(default_factory=list, name="withdrawn")
    judged: str = ""  # The identity of the comparison that the gate last held a version on.
    decision: Decision | None = None
    baseline: int | None = None  # The last promoted version that lost nothing on those before it.
    loss: float = 0  # How much worse the champion is than the baseline, as a share.
    carried_loss: float = 0  # How much worse the baseline is than one that had to be replaced.
    # Ranges of the batches that were new in a version that was held for being worse.
    suspect_batches: list[tuple[int, int]] = field(default_factory=list)
    # A version that was withdrawn since the gate held its replacement. While no version is in
    # service, only one with its settings goes in ungated.
    trusted_settings: int | None = None


class BucketThresholds(Record, frozen=True):
    """The worst scores of the head and the middle, frozen with a version."""

    settings: str
    score: str
    best: Literal["low", "high"]
    by: str | None
    overall: tuple[float, float]
    groups: dict[str, tuple[float, float]]
    # A model flatters its own training rows, so these are ranked among themselves.
    trained_overall: tuple[float, float] | None = None
    trained_groups: dict[str, tuple[float, float]] = field(default_factory=dict)
    # If there were no other rows to cut on: the corpus's last batch at that time.
    provisional_until: int | None = None


class Scores(Record, frozen=True):
    """What a version's `apply` adds to one part."""

    version: str
    part: str
    settings: str
    file: str
    # A language model's log10 probability and tokens for each day, over rows it did not train on.
    # The day is None for rows that have their batch's.
    daily_totals: list[tuple[int | None, float, float]] = field(default_factory=list)

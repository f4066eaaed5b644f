"""What the monitor reports about a batch."""

from collections.abc import Mapping
from typing import NamedTuple

MEASURES: Mapping[str, str] = {
    "empty_rows": "many texts are empty or hold no word",
    "garbled_rows": "many texts have broken characters, as after decoding in the wrong encoding",
    "unfamiliar_rows": "many texts are made of unfamiliar words, as in another language",
    "templated_rows": "many texts repeat the same new phrases, as error pages and spam do",
    "disordered_rows": "many texts have their words in no natural order",
    "js_distance": "the commonest words have very different shares",
    "word_order": "neighbouring words are hardly more often a known pair than distant ones",
    "missing_values": "a numeric column has many missing values",
    "wild_values": "a numeric column has many values far from its usual ones, as in another unit",
    "stuck_values": "a numeric column repeats one value",
    "missing_labels": "many rows have no label",
    "new_label": "nearly all rows have one label that earlier batches lack",
}


class Measure(NamedTuple):
    name: str
    value: float
    reference: float
    threshold: float | None  # None if there is too little evidence to judge.
    higher_is_worse: bool

    @property
    def excess(self) -> float:
        """How far the value is past the threshold. Over 0 is cause for an alert."""
        if self.threshold is None:
            return float("-inf")
        return self.value - self.threshold if self.higher_is_worse else self.threshold - self.value


class Moved(NamedTuple):
    ngram: str
    reference_share: float
    batch_share: float
    contribution: float  # Its part of the Jensen-Shannon divergence, in bits.

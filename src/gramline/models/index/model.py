"""The `index` kind."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self, overload

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Int64Array
from gramline.core.batches import SMALL_BATCH_BYTES, rebatch
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.core.threads import parallel_map
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.index import training
from gramline.models.index.copying import find_copies
from gramline.models.index.params import IndexOptions, IndexParams
from gramline.models.index.phrases import Found, count_phrases, find_phrase
from gramline.models.index.pictures import shard_pictures
from gramline.models.index.shard import Shard
from gramline.models.metrics import Metric
from gramline.models.roles import Role, bind
from gramline.models.text.tokenizer import TextModel, Tokenizer

_TEXT = Role("text")


class Index(TextModel[IndexParams]):
    """Finds any phrase in its rows. Its parts that are indexes are searched along with it."""

    kind = "index"
    params_type = IndexParams
    options_type = IndexOptions
    roles = (_TEXT, Role("id", "label", optional=True))
    metrics = (
        Metric(
            "overlap",
            "The share of tokens that are inside long matches with the index.",
            higher_is_better=False,
            statistics=("covered", "tokens"),
        ),
        Metric(
            "found",
            "The share of rows that occur whole in it.",
            higher_is_better=False,
            statistics=("found", "rows"),
        ),
    )
    main_output = "overlap"
    apply_bytes = SMALL_BATCH_BYTES // 4
    token_bytes = 80
    holds_rows = True

    @classmethod
    def train(cls, data: Dataset, params: IndexParams, uses: Uses) -> Self:
        return cls(params, training.train(data, Tokenizer.fit(params, uses, data.column("text"))))

    @classmethod
    def shard_holder(cls, params: IndexParams, uses: Uses) -> Self | None:
        tokenizer = Tokenizer.fixed(params, uses)
        return cls(params, tokenizer.state) if tokenizer else None

    def shard(self, data: Dataset) -> Self:
        return type(self)(self.params, training.train(data, self.tokenizer))

    def merged(self, others: Sequence[Self]) -> Self:
        if any(other.tokenizer.fingerprint != self.tokenizer.fingerprint for other in others):
            raise InputError("Indexes with different tokenisers cannot be merged.")
        pieces = (shard.encoded_rows() for index in (self, *others) for shard in index.shards)
        state = training.with_shards(self.tokenizer.state, pieces)
        state.columns = self.state.columns
        return type(self)(self.params, state)

    @cached_property
    def shards(self) -> list[Shard]:
        """Its own shards, and then those of the indexes among its parts."""
        arrays: dict[str, Arrays] = {}
        for key, array in self.state.arrays.items():
            number, _, name = key.partition(".")
            arrays.setdefault(number, {})[name] = array
        layouts = self.state.meta.get("shards", [])
        shards = [Shard(arrays[str(number)], layout) for number, layout in enumerate(layouts)]
        parts = [part for part in self.state.parts.values() if isinstance(part, Index)]
        return shards + [shard for part in parts for shard in part.shards]

    def input_roles(self) -> tuple[Role, ...]:
        return (_TEXT,)

    @overload
    def count(self, phrases: str) -> int: ...  # type: ignore[overload-overlap]

    @overload
    def count(self, phrases: Iterable[str] | pa.Array) -> Int64Array: ...

    def count(self, phrases: str | Iterable[str] | pa.Array) -> int | Int64Array:
        """How often a phrase occurs, or each of many. One without tokens occurs 0 times."""
        if isinstance(phrases, str):
            return int(self.count([phrases])[0])

        def counted(batch: pa.RecordBatch) -> Int64Array:
            return count_phrases(self.shards, self.tokenizer(bind(batch, [_TEXT], {})[0]))

        is_arrow = isinstance(phrases, pa.Array | pa.ChunkedArray)
        table = pa.table({"text": phrases if is_arrow else _as_array(phrases)})
        batches = rebatch(table.to_batches(), SMALL_BATCH_BYTES)
        return np.concatenate([np.zeros(0, np.int64), *parallel_map(counted, batches)])

    def search(self, phrase: str, limit: int = 20, context: int = 8) -> Found:
        """The phrase's `count`, up to `limit` `matches`, and as many tokens that come `next`.

        A match shows up to `context` tokens on either side.
        """
        for name, value in (("limit", limit), ("context", context)):
            if value < 0:
                raise InputError(f"{name} is {value}, but cannot be below 0.")
        tokens = self.tokenizer(_as_array([phrase]))
        if not len(tokens.spans):
            raise InputError(f'The phrase "{phrase}" has no tokens to search for.')
        return find_phrase(self.shards, tokens, self.tokenizer, limit, context)

    @cached_property
    def working_bytes(self) -> int:
        """Shards are searched in turn, and each was made to fit in memory."""
        return 0

    def apply(self, batch: pa.RecordBatch, options: IndexOptions) -> Mapping[str, pa.Array | Array]:
        copies = find_copies(self.shards, self.tokenizer(batch["text"]), options.min_match)
        return {
            "count": copies.occurrences,
            "longest_match": copies.longest,
            "overlap": copies.covered / np.maximum(copies.tokens, 1),
            "match_id": copies.source_ids,
        }

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        copies = find_copies(self.shards, self.tokenizer(batch["text"]), IndexOptions().min_match)
        return {
            "covered": copies.covered,
            "tokens": copies.tokens,
            "found": copies.occurrences > 0,
            "rows": copies.tokens > 0,
        }

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        return shard_pictures(self.shards)


def _as_array(phrases: Iterable[str]) -> pa.Array:
    try:
        return pa.array(phrases)
    except UnicodeEncodeError as error:
        raise InputError(f"The phrase {error.object!a} is not valid UTF-8.") from None

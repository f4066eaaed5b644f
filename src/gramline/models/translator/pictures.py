"""Pictures of a translator."""

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.pictures import Bars, Listing

_MOST_EXAMPLES, _MOST_CHARACTERS = 12, 200


def short_examples(sample: pa.RecordBatch) -> pa.RecordBatch:
    is_short = pc.less(pc.utf8_length(sample.column("source")), _MOST_CHARACTERS)
    return sample.filter(is_short)[:_MOST_EXAMPLES]


def listing(rows: pa.RecordBatch, translations: pa.Array) -> Listing:
    rows = rows.append_column("translation", translations)
    return Listing(
        title="Some held-out translations",
        quotes_corpus=True,
        header=rows.schema.names,
        rows=[list(row.values()) for row in rows.to_pylist()],
    )


def weight_bars(weights: dict[str, float]) -> Bars:
    tuned = {name: weight for name, weight in weights.items() if name != "unknown"}
    return Bars(
        title="The weights",
        caption="How much each feature counts in a translation's score.",
        labels=list(tuned),
        values=list(tuned.values()),
    )

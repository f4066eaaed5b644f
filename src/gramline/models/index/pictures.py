"""What the report shows of an index."""

from collections.abc import Sequence

from gramline.core.pictures import AnyPicture, Listing
from gramline.models.index.shard import Shard


def shard_pictures(shards: Sequence[Shard]) -> list[AnyPicture]:
    return [
        Listing(
            title="Shards",
            caption="A search visits each. In a project, small ones are merged as they pile up.",
            header=["shard", "rows", "tokens", "distinct words"],
            rows=[
                [str(number), shard.rows, shard.tokens, shard.words.size - 1]
                for number, shard in enumerate(shards, 1)
            ],
        )
    ]

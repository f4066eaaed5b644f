"""What the report shows of an n-gram model, beyond what it shows of any language model."""

from gramline.core.pictures import Listing


def sizes_listing(sizes: list[int], discounts: list[list[float]]) -> Listing:
    return Listing(
        title="N-grams and discounts",
        caption="What is taken from the counts 1, 2 and 3+, to leave room for unseen n-grams.",
        header=["Order", "N-grams", "D1", "D2", "D3+"],
        rows=[
            [float(n + 1), float(size), *(discounts[n] if discounts else [None] * 3)]
            for n, size in enumerate(sizes)
        ],
    )

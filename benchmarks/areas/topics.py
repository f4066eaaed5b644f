"""Twenty topics, beside tomotopy's Gibbs sampler. Quality is perplexity by document completion."""

import learners
from contests import contest, resized

QUALITY = "perplexity {perplexity:,.0f}"


def run(bench):
    names = (f"documents/20news-words.{part}.txt.zst" for part in ("train", "test"))
    paths, counts = zip(*(resized(bench, name, 40) for name in names), strict=True)
    labels = [f"20news-words, {count:,} posts" for count in counts]
    settings = {"topics": 20, "tokenizer": "whitespace"}
    peer = None if bench.size == "large" else learners.Gibbs()  # It would take three minutes.
    yield from contest(bench, "topics", labels, paths, settings, QUALITY, peer, "found.parquet")

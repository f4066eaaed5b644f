"""Training: the vocabulary, the bags, a search on a sample, and EM on all the documents."""

from collections.abc import Iterable

import numpy as np

from gramline.core.limits import limits
from gramline.core.memory import check_fits
from gramline.core.progress import quantity
from gramline.core.threads import parallel_map
from gramline.models.common.shards import Shards
from gramline.models.common.trace import Trace
from gramline.models.contract import State, Uses
from gramline.models.dataset import Dataset
from gramline.models.text.bags import Bags, bags_of, documents_of
from gramline.models.text.lexicon import Lexicon, find_lexicon
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.topics.em import EmFit
from gramline.models.topics.expectation import table_for, width_of
from gramline.models.topics.params import TopicsParams
from gramline.models.topics.search import search, starting_topics

_SAMPLE_TOKENS, _SAMPLE_TOKENS_PER_TOPIC = 1_000_000, 20_000
_SETTLING_STEPS = 8
# Each shard fills a table of counts for all words, so it must be large beside that table.
_LEAST_SHARD_ENTRIES, _SHARD_ENTRIES_PER_WORD = 100_000, 6
_TABLES_HELD = 5  # Of words by topics, besides one for each thread.


def fit(data: Dataset, params: TopicsParams, uses: Uses) -> State:
    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    lexicon = find_lexicon(lambda: documents_of(data), tokenizer, params)
    words, tokens = len(lexicon.vocabulary), int(lexicon.counts.sum())
    table_bytes = 4 * words * width_of(starting_topics(params.topics))
    needed = table_bytes * (_TABLES_HELD + limits().threads)
    what = f"{params.topics:,} topics over {words:,} words"
    check_fits(needed, what, "lower topics, max_words or threads")
    vocabulary = lexicon.vocabulary
    bags = parallel_map(lambda texts: bags_of(tokenizer(texts), vocabulary), documents_of(data))
    shards = _shards(bags, words)

    stride = max(1, tokens // max(_SAMPLE_TOKENS, _SAMPLE_TOKENS_PER_TOPIC * params.topics))
    sample = shards if stride == 1 else _shards(_sample(shards, stride, params.seed), words)
    counts = search(sample, lexicon.counts // stride, params) * np.float32(stride)
    em, trace = EmFit(shards, counts, params), Trace("Fitting topics")
    em.settle(_SETTLING_STEPS)
    for _ in trace.iterate("em", params.iterations, params.convergence):
        em.step()
        trace.record(em.objective)

    sizes = em.counts.sum(0, dtype=np.float64)
    order = np.argsort(-sizes, kind="stable")
    phi = table_for(words, params.topics)
    smoothed_sizes = sizes[order] + words * params.eta
    phi[:, : params.topics] = (em.counts[:, order] + params.eta) / smoothed_sizes
    state = tokenizer.state
    state.arrays |= vocabulary.to_arrays() | {"phi": phi, "shares": sizes[order] / tokens}
    state.trace = trace.iterations
    state.notes += _notes(lexicon, params, trace.converged)
    return state


def _shards(batches: Iterable[Bags], words: int) -> Shards:
    shards, least = Shards(), max(_LEAST_SHARD_ENTRIES, _SHARD_ENTRIES_PER_WORD * words)
    pending: list[Bags] = []
    for batch in batches:
        pending.append(batch.take(np.flatnonzero(np.diff(batch.offsets))))
        if sum(len(bags.words) for bags in pending) >= least:
            shards.add(Bags.joined(pending)._asdict())
            pending = []
    if any(len(bags.words) for bags in pending):
        shards.add(Bags.joined(pending)._asdict())
    return shards


def _sample(shards: Shards, stride: int, seed: int) -> Iterable[Bags]:
    random = np.random.default_rng(seed)
    for shard in shards:
        documents = len(shard["offsets"]) - 1
        chosen = random.choice(documents, -(-documents // stride), replace=False)
        yield Bags(**shard).take(np.sort(chosen))


def _notes(lexicon: Lexicon, params: TopicsParams, converged: bool) -> Iterable[str]:
    if (kept := lexicon.counts.sum() / lexicon.tokens) < 1:
        words = quantity(len(lexicon.vocabulary), "word")
        yield f"Trimming kept {words}, and {kept:.0%} of the tokens."
    if lexicon.documents < params.topics:
        yield (
            f"There are more topics ({params.topics:,}) than documents ({lexicon.documents:,}), "
            "so the topics say little. Each row is one document."
        )
    if not converged:
        yield f"The fit was still improving after {quantity(params.iterations, 'iteration')}."

"""Training: the vocabulary, the bags, a search on a sample, and EM on all the documents."""

from collections.abc import Iterable

import numpy as np

from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.memory import release_freed
from gramline.core.threads import parallel_map
from gramline.models.common.shards import Shards
from gramline.models.common.trace import Trace
from gramline.models.contract import State, Uses
from gramline.models.dataset import Dataset
from gramline.models.text.bags import Bags, Lexicon, bags_of, documents_of, find_lexicon
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.topics.em import Fit
from gramline.models.topics.expectation import table_for, width_of
from gramline.models.topics.params import TopicsParams
from gramline.models.topics.search import search, spare

_SAMPLE_TOKENS, _SAMPLE_TOKENS_A_TOPIC = 1_000_000, 20_000
_SETTLING_STEPS = 8


def fit(data: Dataset, params: TopicsParams, uses: Uses) -> State:
    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    lexicon = find_lexicon(lambda: documents_of(data), tokenizer, params)
    words, tokens = len(lexicon.vocabulary), int(lexicon.counts.sum())
    _check_memory(words, params.topics)
    bags = parallel_map(lambda own: bags_of(tokenizer(own), lexicon.vocabulary), documents_of(data))
    shards = _shards(bags, words)
    release_freed()

    stride = max(1, tokens // max(_SAMPLE_TOKENS, _SAMPLE_TOKENS_A_TOPIC * params.topics))
    sample = shards if stride == 1 else _shards(_sample(shards, stride, params.seed), words)
    counts = search(sample, lexicon.counts // stride, params) * np.float32(stride)
    em, trace = Fit(shards, counts, params), Trace("Fitting topics")
    em.settle(_SETTLING_STEPS)
    for _ in trace.iterate("em", params.iterations, params.convergence):
        em.step()
        trace.record(em.objective)

    sizes = em.counts.sum(0, dtype=np.float64)
    order = np.argsort(-sizes, kind="stable")
    phi = table_for(words, params.topics)
    phi[:, : params.topics] = (em.counts[:, order] + params.eta) / (
        sizes[order] + words * params.eta
    )
    state = tokenizer.state
    state.arrays |= lexicon.vocabulary.to_arrays() | {"phi": phi, "shares": sizes[order] / tokens}
    state.trace = trace.iterations
    state.notes += _notes(lexicon, params, trace.converged)
    return state


def _check_memory(words: int, topics: int) -> None:
    """The topics are held three times over, and once more for each shard under way."""
    needed = 4 * words * width_of(spare(topics)) * (5 + limits().threads)
    if needed > limits().memory:
        raise InputError(
            f"{topics:,} topics over {words:,} words need {needed >> 20:,}MB, but memory is "
            f"{limits().memory >> 20:,}MB. Raise memory, or lower topics, max_words or threads."
        )


def _shards(parts: Iterable[Bags], words: int) -> Shards:
    """Each shard has its own table of counts to fill, so it must be large beside the table."""
    shards, least = Shards(), max(100_000, 6 * words)
    held: list[Bags] = []
    for part in parts:
        held.append(part.take(np.flatnonzero(np.diff(part.offsets))))
        if sum(len(own.words) for own in held) >= least:
            shards.add(Bags.joined(held)._asdict())
            held = []
    if any(len(own.words) for own in held):
        shards.add(Bags.joined(held)._asdict())
    return shards


def _sample(shards: Shards, stride: int, seed: int) -> Iterable[Bags]:
    random = np.random.default_rng(seed)
    for shard in shards:
        documents = len(shard["offsets"]) - 1
        chosen = random.choice(documents, -(-documents // stride), replace=False)
        yield Bags(**shard).take(np.sort(chosen))


def _notes(lexicon: Lexicon, params: TopicsParams, converged: bool) -> Iterable[str]:
    if (kept := lexicon.counts.sum() / lexicon.tokens) < 1:
        yield f"Trimming kept {len(lexicon.vocabulary):,} words, and {kept:.0%} of the tokens."
    if lexicon.documents < params.topics:
        yield (
            f"There are more topics ({params.topics:,}) than documents ({lexicon.documents:,}), "
            "so the topics say little. Each row is one document."
        )
    if not converged:
        yield f"The fit was still improving after {params.iterations} iterations."

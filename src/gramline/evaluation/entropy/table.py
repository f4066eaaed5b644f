"""Every figure about a corpus's entropy, as one table."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array
from gramline.core.errors import InputError
from gramline.core.limits import limits, parse_size
from gramline.core.memory import check_fits
from gramline.core.progress import say, track
from gramline.core.settings import Settings, about
from gramline.core.threads import parallel_map
from gramline.evaluation.entropy import bounds, corrections
from gramline.evaluation.entropy.held_out import LEAST_LINES, HeldOut, sample_passages
from gramline.evaluation.entropy.spectrum import Spectrum, renyi, shannon, tsallis, z_entropy
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.counting import CountRun, open_run
from gramline.models.dataset import Dataset
from gramline.models.text.sentences import BOS, EOS, MARKS
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

BIT = math.log(2)
ZIPF_POINTS = "zipf_frequency"
_ZIPF_RANKS = 48  # The most points on the Zipf curve.
_ZIPF_LEAST_COUNT = 5  # The counts of rarer words form steps, which say nothing of the slope.
_ZIPF_LEAST_POINTS = 10
_BYTES_PER_CHARACTER = 20
_MEMORY_PER_CHARACTER = 1024  # With this much, held-out models are trained side by side.
SCHEMA = pa.schema(
    {
        "metric": pa.string(),
        "value": pa.float64(),
        "label": pa.string(),
        "alpha": pa.float64(),
        "order": pa.int64(),
        "size": pa.int64(),
    }
)


class EntropyOptions(Settings, frozen=True, kw_only=True):
    alphas: Annotated[
        tuple[float, ...], about("The orders of the Rényi, Tsallis and Z-entropies.")
    ] = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 4)
    z_a: Annotated[float, about("The Z-entropy's a.", ge=0, le=1)] = 0.5
    z_b: Annotated[float, about("The Z-entropy's b.", ge=-1, le=0)] = -0.5
    order: Annotated[
        int, about("The longest n-gram of the held-out figures.", ge=1, le=MOST_ORDER)
    ] = 5
    held_out_size: Annotated[
        str, about("How much text the held-out figures use, up to 1GB. 0 leaves them out.")
    ] = "4MB"

    def __post_init__(self) -> None:
        for alpha in self.alphas:
            if not 0 <= alpha <= 32:
                raise InputError(f"An alpha is {alpha}, but must be from 0 to 32.")
        if parse_size(self.held_out_size) > 1 << 30:
            raise InputError(f'held_out_size is "{self.held_out_size}", but must be up to 1GB.')


class Figure(NamedTuple):
    metric: str
    value: float
    label: Literal["exact", "bound", "estimate"]
    alpha: float | None = None
    order: int | None = None
    size: int | None = None


def entropy_table(
    data: Dataset,
    tokenizer: Tokenizer,
    counts: Array | None = None,
    held_out_bytes: int | None = None,
    options: EntropyOptions | None = None,
) -> pa.Table:
    """`counts` has each word's count, if they are known. Then `data` may be just a sample."""
    options = options or EntropyOptions()
    if counts is None:
        counts = word_counts(data, tokenizer)
    if not counts.any():
        raise InputError("The input has no words to measure.")
    figures = list(word_figures(Spectrum.of(counts), options))
    size = parse_size(options.held_out_size) if held_out_bytes is None else held_out_bytes
    if size:
        what = f"The held-out models of {size / 2**20:,.0f}MB of text"
        passages = sample_passages(data.column("text"), size, tokenizer.params.seed)
        check_fits(_BYTES_PER_CHARACTER * passages.nbytes, what, "lower held_out_size")
        figures += _held_out(HeldOut(passages, tokenizer), options.order)
    return pa.Table.from_pylist([figure._asdict() for figure in figures], SCHEMA)


def word_counts(data: Dataset, tokenizer: Tokenizer) -> Array:
    return _summed(data.counts(tokenizer, 1))


def summed_words(folders: Iterable[Path]) -> Array:
    """Each word's count in stored runs of any orders."""
    return _summed([open_run(folder) for folder in folders])


def _summed(runs: list[CountRun]) -> Array:
    """The counts come in no order, so the largest vocabulary is neither hashed nor sorted again."""
    if not runs:
        return np.zeros(0, np.int64)
    largest, *others = sorted(runs, key=lambda run: -len(run.words))
    vocabulary, counts = Vocabulary.of(pa.array(MARKS)), np.zeros(len(MARKS), np.int64)
    for run in others:
        ids = vocabulary.add(Tokens.whole(run.words))
        counts = np.pad(counts, (0, len(vocabulary) - len(counts)))
        counts[ids] += run.occurrences
    ids = vocabulary.find(Tokens.whole(largest.words))
    is_shared = ids != UNKNOWN
    counts[ids[is_shared]] += largest.occurrences[is_shared]
    return np.concatenate([np.delete(counts, [BOS, EOS]), largest.occurrences[~is_shared]])


def word_figures(spectrum: Spectrum, options: EntropyOptions) -> Iterator[Figure]:
    entropy = shannon(spectrum)
    yield Figure("tokens", spectrum.tokens, "exact")
    yield Figure("types", spectrum.types, "exact")
    yield Figure("unigram_entropy_bits", entropy / BIT, "exact")
    yield Figure("unigram_perplexity", math.exp(entropy), "exact")
    yield from _corrected(spectrum)
    yield from _generalised(spectrum, options)
    yield from _bounds(spectrum)
    yield from _published(spectrum)
    yield from _zipf(spectrum)


def _corrected(spectrum: Spectrum) -> Iterator[Figure]:
    yield Figure("coverage", corrections.coverage(spectrum), "estimate")
    for estimator in (corrections.miller_madow, corrections.chao_shen, corrections.chao_wang_jost):
        yield Figure(f"{estimator.__name__}_entropy_bits", estimator(spectrum) / BIT, "estimate")
    best = corrections.chao_wang_jost(spectrum)
    yield Figure("chao_wang_jost_perplexity", math.exp(best), "estimate")


def _generalised(spectrum: Spectrum, options: EntropyOptions) -> Iterator[Figure]:
    formulas: dict[str, Callable[[float], float]] = {
        "hill_number": lambda alpha: math.exp(renyi(spectrum, alpha)),
        "renyi_entropy_bits": lambda alpha: renyi(spectrum, alpha) / BIT,
        "tsallis_entropy": lambda alpha: tsallis(spectrum, alpha),
        "z_entropy": lambda alpha: z_entropy(spectrum, alpha, options.z_a, options.z_b),
    }
    for metric, formula in formulas.items():
        for alpha in sorted(set(options.alphas)):
            yield Figure(metric, formula(alpha), "exact", alpha)
    yield Figure("min_entropy_bits", renyi(spectrum, math.inf) / BIT, "exact")


def _bounds(spectrum: Spectrum) -> Iterator[Figure]:
    def pair(
        lower: str, upper: str, ends: bounds.Interval, size: int | None = None
    ) -> list[Figure]:
        return [
            Figure(f"perplexity_lower_{lower}", ends.lower, "bound", size=size),
            Figure(f"perplexity_upper_{upper}", ends.upper, "bound", size=size),
        ]

    yield from pair("commonest", "types", bounds.hill_bounds(spectrum, math.inf, 0))
    yield from pair("hill_2", "hill_half", bounds.hill_bounds(spectrum, 2, 0.5))
    yield from pair("feder_merhav", "fano", bounds.top_bounds(spectrum, 1))
    for size in (10, 100, 1000, 10_000):
        if size < spectrum.types:
            yield from pair("top", "top", bounds.top_bounds(spectrum, size), size)
    for n in (1, 100):
        yield from pair("compound", "compound", bounds.compound_bounds(shannon(spectrum), n), n)


def _published(spectrum: Spectrum) -> Iterator[Figure]:
    """2^H with H in nats is not a perplexity, but the literature has it."""
    entropy, excess = shannon(spectrum), math.log(spectrum.types) - 1
    yield Figure("two_to_the_nats", 2**entropy, "exact")
    yield Figure("lambda", excess, "exact")
    yield Figure("rho", -excess, "exact")
    yield Figure("two_to_the_nats_lower", bounds.published_bounds(entropy, 1).lower, "bound")
    for n in (1, 100):
        upper = bounds.published_bounds(entropy, n).upper
        yield Figure("two_to_the_nats_upper", upper, "bound", size=n)
    uniform = bounds.hill_bounds(spectrum, 1, 0).upper ** BIT  # N^(ln 2) is 2^(λ + 1).
    yield Figure("two_to_the_nats_upper_uniform", uniform, "bound")


def _zipf(spectrum: Spectrum) -> Iterator[Figure]:
    ranks = np.unique(np.geomspace(1, spectrum.types, _ZIPF_RANKS).round().astype(np.int64))
    counts = spectrum.count_at(ranks)
    common = counts >= _ZIPF_LEAST_COUNT
    if common.sum() >= _ZIPF_LEAST_POINTS:
        slope = np.polyfit(np.log(ranks[common]), np.log(counts[common]), 1)[0]
        yield Figure("zipf_exponent", -float(slope), "estimate")
    for rank, count in zip(ranks.tolist(), counts.tolist(), strict=True):
        yield Figure(ZIPF_POINTS, count, "exact", size=rank)


def _held_out(text: HeldOut, order: int) -> Iterator[Figure]:
    if not text.is_usable:
        say(f"Note: held-out figures need {LEAST_LINES} distinct lines, so there are none.")
        return
    jobs = [(n, None) for n in range(1, order + 1)] + [(order, n) for n in text.smaller_sizes()]
    # One small model keeps only one thread busy, and several large ones would not fit in memory.
    map_jobs = parallel_map if text.size < limits().memory // _MEMORY_PER_CHARACTER else map
    trained = map_jobs(lambda job: text.point(*job), jobs)
    points = list(track(trained, "Held-out entropy", lambda _: 1, "model"))
    by_order, by_size = points[:order], [*points[order:], points[order - 1]]
    for bits, n, size in by_order:
        yield Figure("held_out_bits_per_character", bits, "estimate", order=n, size=size)
    for bits, n, size in by_size:
        yield Figure("held_out_bits_per_character_by_size", bits, "estimate", order=n, size=size)

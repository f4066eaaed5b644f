"""Documents as points: tf-idf weights on their leading singular vectors, as directions.

This is latent semantic analysis (Deerwester et al. 1990).
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array, frozen
from gramline.core.memory import spare_memory
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.subspaces import singular_vectors
from gramline.models.contract import State, Uses
from gramline.models.dataset import Dataset
from gramline.models.text.bags import BagParams, Bags, bags_of, documents_of
from gramline.models.text.lexicon import find_lexicon
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary

MOST_WORDS = 30_000
SAMPLE_ENTRIES = 2_500_000  # Pairs of document and word that the vectors are found from.
ENTRY_BYTES = 200  # Of the spare memory, for each of those pairs.
DIMENSION_BYTES = 160  # And for each dimension of each document.
LEAST_DOCUMENTS = 500  # In the sample, however long they are.
ITERATIONS = 5
TELLING_WORDS = 12


class Projection:
    """Turns documents into points, with the arrays that `learn` put in a model's state."""

    def __init__(self, params: BagParams, state: State) -> None:
        self.tokenizer = Tokenizer(params, state)
        self.vocabulary = Vocabulary.from_arrays(state.arrays)
        self._vectors, self._centre = frozen(state.arrays["word_vectors"]), state.arrays["centre"]

    def __call__(self, texts: pa.Array) -> tuple[Float64Array, BoolArray]:
        """Each document's point, and whether it has a known word to place it by."""
        return self.place(bags_of(self.tokenizer(texts), self.vocabulary))

    def place(self, bags: Bags) -> tuple[Float64Array, BoolArray]:
        """All documents point roughly one way, so their mean direction is subtracted."""
        points = _unit(_directions(bags, self._vectors) - self._centre)
        return points, np.diff(bags.offsets) > 0


def _directions(bags: Bags, vectors: Float32Array) -> Float64Array:
    points = np.zeros((len(bags.offsets) - 1, vectors.shape[1]))
    _add_vectors(bags, vectors, points)
    return _unit(points)


def _unit(points: Float64Array) -> Float64Array:
    """Scaled to length 1, except for points that differ from the origin only by rounding."""
    return np.asarray(points / np.maximum(np.sqrt(np.square(points).sum(axis=1))[:, None], 1e-6))


class Learned(NamedTuple):
    state: State
    sample: Any  # Documents' word counts, as a SciPy sparse array.
    whole: bool  # Whether the sample has every document.


def learn(data: Dataset, params: BagParams, uses: Uses, dimensions: int) -> Learned:
    from scipy import sparse

    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    lexicon = find_lexicon(lambda: documents_of(data), tokenizer, params)
    lexicon = lexicon.commonest(params.max_words or MOST_WORDS)
    size = len(lexicon.vocabulary)

    def count(texts: pa.Array) -> Any:
        bags = bags_of(tokenizer(texts), lexicon.vocabulary)
        return sparse.csr_array((bags.counts, bags.words, bags.offsets), (len(texts), size))

    random = np.random.default_rng(params.seed)
    entries = min(SAMPLE_ENTRIES, spare_memory() // ENTRY_BYTES)
    share = max(entries / lexicon.frequencies.sum(), LEAST_DOCUMENTS / lexicon.documents)
    most_documents = max(spare_memory() // (DIMENSION_BYTES * dimensions), LEAST_DOCUMENTS)
    share = min(share, most_documents / lexicon.documents)
    chosen = (texts.filter(random.random(len(texts)) < share) for texts in documents_of(data))
    sample = sparse.vstack(list(parallel_map(count, chosen)), format="csr")
    sample = sample[np.diff(sample.indptr) > 0]

    idf = 1 + np.log((1 + lexicon.documents) / (1 + lexicon.frequencies))
    weights = (1 + np.log(sample.data)) * idf[sample.indices]
    lengths = np.sqrt(np.add.reduceat(weights**2, sample.indptr[:-1]))
    weights /= np.repeat(lengths, np.diff(sample.indptr))
    matrix = sparse.csr_array((weights, sample.indices, sample.indptr), sample.shape, np.float32)
    del weights
    vectors = singular_vectors(matrix, dimensions, ITERATIONS, random) * idf[:, None]

    vectors = frozen(np.ascontiguousarray(vectors, np.float32))
    centre = _directions(bags_in(sample), vectors).mean(axis=0)
    state = tokenizer.state
    state.arrays |= lexicon.vocabulary.to_arrays() | {"word_vectors": vectors, "centre": centre}
    return Learned(state, sample, bool(share >= 1))


def bags_in(sample: Any) -> Bags:
    return Bags(sample.indptr.astype(np.int64), sample.indices.astype(np.int32), sample.data)


def telling_words(
    sample: Any, clusters: Int64Array, count: int, words: pa.Array
) -> list[list[str]]:
    """For each cluster, the words that add most to KL(cluster || corpus), by documents."""
    entry_clusters = np.repeat(clusters, np.diff(sample.indptr))
    order = np.argsort(entry_clusters, kind="stable")
    starts = np.searchsorted(entry_clusters[order], range(1, count))
    overall = np.bincount(sample.indices, minlength=len(words)) / sample.nnz
    telling = []
    for cluster_words in np.split(sample.indices[order], starts):
        present, counts = np.unique(cluster_words, return_counts=True)
        share = counts / len(cluster_words)
        gain = share * np.log(share / overall[present]) if count > 1 else share
        best = np.argsort(-gain, kind="stable")[:TELLING_WORDS]
        telling.append(words.take(present[best[gain[best] > 0]]).to_pylist())
    return telling


@kernel
def _add_vectors(bags: Bags, vectors: Float32Array, points: Float64Array) -> None:
    offsets, words, counts = bags
    for row in range(len(points)):
        point = points[row]
        for entry in range(offsets[row], offsets[row + 1]):
            vector = vectors[words[entry]]
            weight = 1.0 + np.log(counts[entry]) if counts[entry] > 1 else 1.0
            for j in range(point.size):
                point[j] += weight * vector[j]

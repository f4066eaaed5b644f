"""Gaussian mixtures beside scikit-learn: 16 planted clusters, and documents."""

import warnings

import learners
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from contests import contest, installed
from harness import Row

import gramline
from gramline.models.common.gaussians.fitting import run_em
from gramline.models.common.gaussians.mixture import Family
from gramline.models.common.gaussians.points import add_shards
from gramline.models.common.shards import Shards
from gramline.models.common.trace import Trace

ROWS = {"tiny": 5_000, "usual": 500_000, "large": 5_000_000}
WIDTH = CLUSTERS = 16
PEER = learners.Mixture()
QUALITY = "log-likelihood {log_likelihood:.3f}"


def planted(rows, apart):
    """Generated rows: tilted clusters whose centres have the standard deviation `apart`."""
    random = np.random.default_rng(0)
    parts = [
        apart * random.standard_normal(WIDTH)
        + random.standard_normal((rows // CLUSTERS, WIDTH))
        @ (np.eye(WIDTH) + 0.15 * random.standard_normal((WIDTH, WIDTH)))
        for _ in range(CLUSTERS)
    ]
    values = random.permutation(np.concatenate(parts))
    return values, pa.table({f"x{j}": column for j, column in enumerate(values.T)})


def iteration(bench, rows):
    """Both leave out the start. The peer's two steps are those that its `fit` repeats."""
    from sklearn.mixture import GaussianMixture

    (values, table), name = planted(rows, apart=0.5), f"{rows:,} × {WIDTH}, overlapping"
    settings = {"clusters": CLUSTERS, "restarts": 1, "iterations": 3}
    model = gramline.train("gaussian-mixture", table[:20_000], **settings)
    shards, family = add_shards(Shards(), values), Family("full", model.state.arrays["floors"])
    ours = bench.call(lambda: run_em(shards, model.gaussians, family, Trace(name), "em", 1, 0))
    peer = GaussianMixture(CLUSTERS, max_iter=1, means_init=model.means)
    with warnings.catch_warnings(action="ignore"):
        peer.fit(values[:5000])
    theirs = bench.call(lambda: peer._m_step(values, peer._e_step(values)[1]))
    return Row("gaussian-mixture iteration", "python", name, ours, "", PEER.name, theirs)


def missing_values(bench):
    """The peer takes no gaps, so they are filled with their columns' means first."""
    from sklearn.datasets import load_wine
    from sklearn.impute import SimpleImputer
    from sklearn.metrics import adjusted_rand_score
    from sklearn.mixture import GaussianMixture
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    wine = load_wine()
    values = np.where(np.random.default_rng(0).random(wine.data.shape) < 0.1, np.nan, wine.data)
    ours = bench.call(lambda: gramline.train("gaussian-mixture", values, clusters=3))
    mixture = GaussianMixture(3, n_init=4, random_state=0)
    peer = make_pipeline(SimpleImputer(), StandardScaler(), mixture)
    theirs = bench.call(lambda: peer.fit(values))
    clusterings = ours.result.apply(values)["cluster"], peer.predict(values)
    quality = [f"ARI {adjusted_rand_score(wine.target, found):.3f}" for found in clusterings]
    label, beside = "wine, a tenth of the cells missing", (PEER.name, theirs, quality[1])
    return Row("gaussian-mixture train", "python", label, ours, quality[0], *beside)


def documents(bench):
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import normalized_mutual_info_score as agreement
    from sklearn.mixture import GaussianMixture
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    train, test = (
        learners.read(bench.plain(f"documents/20news.{part}.jsonl.zst"))
        for part in ("train", "test")
    )
    texts, labels = train["text"].to_pylist(), test["label"].to_pylist()
    ours = bench.call(lambda: gramline.train("gaussian-mixture", train, clusters=20))
    peer = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=4, stop_words="english"),
        TruncatedSVD(50, random_state=0),
        Normalizer(),
        GaussianMixture(20, covariance_type="diag", n_init=4, random_state=0),
    )
    theirs = bench.call(lambda: peer.fit(texts))
    clusterings = (
        ours.result.apply(test)["cluster"].fill_null(-1),
        peer.predict(test["text"].to_pylist()),
    )
    quality = [f"NMI {agreement(labels, clusters):.3f}" for clusters in clusterings]
    beside = PEER.name, theirs, quality[1]
    return Row("gaussian-mixture train", "python", "20news", ours, quality[0], *beside)


def run(bench):
    rows, sample = ROWS[bench.size], None
    paths = [bench.work / f"{side}.parquet" for side in ("train", "test")]
    table = planted(2 * rows, apart=3)[1]
    for path, half in zip(paths, (table[:rows], table[rows:]), strict=True):
        pq.write_table(half, path, use_dictionary=False)
    if bench.size == "large":
        pq.write_table(table[:50_000], sample := bench.work / "sample.parquet")
    del table, half
    given = [f"{rows:,} × {WIDTH}"] * 2, paths, {"clusters": CLUSTERS}
    yield from contest(bench, "gaussian-mixture", *given, QUALITY, PEER, sample=sample)
    if bench.size == "usual" and installed(PEER):
        yield iteration(bench, rows)
        yield missing_values(bench)
        if bench.wants("gaussian-mixture train", "python", "20news"):
            yield documents(bench)

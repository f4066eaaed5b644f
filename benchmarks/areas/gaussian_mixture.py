"""Gaussian mixtures beside scikit-learn: one iteration, a whole fit, scoring, and documents."""

import json
import warnings
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from harness import Row

import gramline
from gramline.models.gaussian_mixture.fitting import run_em
from gramline.models.gaussian_mixture.gaussians import Family
from gramline.models.gaussian_mixture.points import add_shards
from gramline.models.shards import Shards
from gramline.models.trace import Trace

ROWS = {"tiny": 5_000, "usual": 500_000, "large": 5_000_000}
WIDTH = CLUSTERS = 16
PEER = "scikit-learn" if find_spec("sklearn") else ""


def planted(rows, apart):
    """Generated rows: tilted clusters whose centres have the standard deviation `apart`."""
    random = np.random.default_rng(0)
    parts = [
        apart * random.standard_normal(WIDTH)
        + random.standard_normal((rows // CLUSTERS, WIDTH))
        @ (np.eye(WIDTH) + 0.15 * random.standard_normal((WIDTH, WIDTH)))
        for _ in range(CLUSTERS)
    ]
    values = np.concatenate(parts)
    values = values[random.permutation(len(values))]
    return values, pa.table({"features": pa.FixedSizeListArray.from_arrays(values.ravel(), WIDTH)})


def iteration(bench, values, table, form, name):
    """Both leave out the start. The peer's two steps are those that its `fit` repeats."""
    settings = {"clusters": CLUSTERS, "covariance": form, "restarts": 1}
    model = gramline.train("gaussian-mixture", table[:20_000], iterations=3, **settings)
    shards, gaussians = add_shards(Shards(), values), model.gaussians
    family = Family(model.state.meta["form"], model.state.arrays["floors"])
    ours = bench.call(lambda: run_em(shards, gaussians, family, Trace(name), "em", 1, 0))
    theirs = None
    if PEER:
        from sklearn.mixture import GaussianMixture

        peer = GaussianMixture(CLUSTERS, covariance_type=form, max_iter=1, means_init=model.means)
        with warnings.catch_warnings(action="ignore"):
            peer.fit(values[:5000])
        repeats = 1 if bench.size == "large" else None
        theirs = bench.call(lambda: peer._m_step(values, peer._e_step(values)[1]), repeats)
    return Row(f"gaussian-mixture iteration, {form}", "python", name, ours, "", PEER, theirs)


def numbers(bench):
    rows, large = ROWS[bench.size], bench.size == "large"
    if not large:
        values, table = planted(rows, apart=0.5)
        for form in ("full", "tied", "diag"):
            yield iteration(bench, values, table, form, f"{rows:,} × 16, 16 overlapping clusters")
    values, table = planted(rows, apart=3)
    name = f"{rows:,} × 16, 16 clusters"
    yield iteration(bench, values, table, "full", name)

    ours = bench.call(lambda: gramline.train("gaussian-mixture", table, clusters=CLUSTERS))
    model, fitted, scored, peer_quality = ours.result, None, None, ""
    evaluated = bench.call(lambda: model.evaluate(table))
    quality = f"log-likelihood {evaluated.result['value'][0].as_py():.3f}"
    peer = "" if large else PEER
    if peer:
        from sklearn.mixture import GaussianMixture

        fitted = bench.call(lambda: GaussianMixture(CLUSTERS, random_state=0).fit(values), 1)
        scored = bench.call(lambda: fitted.result.score_samples(values), 1)
        peer_quality = f"log-likelihood {scored.result.mean():.3f}"
    yield Row("gaussian-mixture train", "python", name, ours, quality, peer, fitted, peer_quality)
    applied = bench.call(lambda: model.apply(table).num_rows)
    yield Row("gaussian-mixture apply", "python", name, applied, "", peer, scored)
    yield Row("gaussian-mixture evaluate", "python", name, evaluated, quality, peer, scored)

    pq.write_table(table, bench.work / "points.parquet", use_dictionary=False)
    for verb, *arguments in (
        ("train", "gaussian-mixture", "points.parquet", "--clusters", CLUSTERS, "--out", "model"),
        ("apply", "model", "points.parquet", "--out", "clustered.parquet"),
        ("evaluate", "model", "points.parquet"),
    ):
        ours = bench.gramline(verb, *arguments, repeats=1)
        yield Row(f"gaussian-mixture {verb}", "command", name, ours)


def faithful(bench):
    path = bench.data / "numeric/faithful.csv"
    ours = bench.gramline("train", "gaussian-mixture", path, "--out", "faithful")
    (found,) = json.loads(bench.gramline("evaluate", "faithful", path, "--json", repeats=1).result)
    quality = f"total log-likelihood {found['value'] * found['n']:.3f}"
    yield Row("gaussian-mixture train, auto", "command", "Old Faithful", ours, quality)


def documents(bench):
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import normalized_mutual_info_score as agreement
    from sklearn.mixture import GaussianMixture
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    train, test = (
        pyarrow.json.read_json(bench.plain(f"documents/20news.{part}.jsonl.zst"))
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
    theirs = bench.call(lambda: peer.fit(texts), 1)
    found = ours.result.apply(test)["cluster"].fill_null(-1), peer.predict(test["text"].to_pylist())
    quality = [f"NMI {agreement(labels, clusters):.3f}" for clusters in found]
    yield Row(
        "gaussian-mixture train", "python", "20news", ours, quality[0], PEER, theirs, quality[1]
    )
    ours = bench.call(lambda: gramline.train("gaussian-mixture", train), 1)
    quality = f"{len(ours.result.weights)} clusters"
    yield Row("gaussian-mixture train, auto", "python", "20news", ours, quality)


def run(bench):
    if bench.size == "tiny":
        yield from faithful(bench)
    yield from numbers(bench)
    if bench.size == "usual" and PEER:
        yield from documents(bench)

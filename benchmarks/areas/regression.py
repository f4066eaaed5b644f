"""Regression beside statsmodels: digits on the NIST sets, and speed on generated rows."""

import re

import learners
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from contests import contest, installed
from harness import Row

import gramline

ROWS = {"tiny": 10_000, "usual": 1_000_000, "large": 10_000_000}
WIDTH = 32
PEER = learners.LeastSquares()
QUALITY = "RMSE {rmse:.4f}, coverage {coverage:.4f}"


def table_of(values, targets):
    return pa.table({f"x{j}": column for j, column in enumerate(values.T)} | {"target": targets})


def certified_sets(bench):
    for path in sorted((bench.data / "numeric/nist").glob("*.dat")):
        text = path.read_text()
        powers, certified = np.array(re.findall(r"(?m)^ +B(\d+) +(\S+)", text), float).T
        rows = np.loadtxt(text.splitlines()[60:])
        values, polynomial = rows[:, 1:], rows.shape[1] == 2
        terms = values**powers if polynomial else np.c_[np.ones(len(rows)), values]
        settings = {"degree": int(powers[-1]) if polynomial else 1, "intercept": not powers[0]}
        yield table_of(values, rows[:, 0]), settings, terms, rows[:, 0], certified


def nist(bench):
    tables, settings, terms, targets, certified = zip(*certified_sets(bench), strict=True)

    def digits(timing):
        errors = np.abs(np.concatenate(timing.result) / np.concatenate(certified) - 1)
        return f"{-np.log10(errors.max()):.1f} digits at worst"

    def fit(table, settings):
        return gramline.train("regression", table, **settings).coefficients["estimate"].to_numpy()

    ours = bench.call(lambda: list(map(fit, tables, settings)))
    row = Row("regression train", "python", f"{len(tables)} NIST sets", ours, digits(ours))
    if installed(PEER):
        from statsmodels.regression.linear_model import OLS

        def peer_fit(targets, terms):
            fit = OLS(targets, terms).fit("qr")
            with np.errstate(invalid="ignore"):
                _ = fit.bse
            return fit.params

        row.theirs = bench.call(lambda: list(map(peer_fit, targets, terms)))
        row.peer, row.peer_quality = PEER.name, digits(row.theirs)
    return row


def categories(bench):
    """Both start from a data frame with a text column."""
    from statsmodels.formula.api import ols

    random, rows = np.random.default_rng(0), 100_000
    codes, x = random.integers(50, size=rows), random.standard_normal(rows)
    targets = x + np.sin(codes) + random.standard_normal(rows)
    frame = pa.table(
        {"x": x, "town": [f"t{code}" for code in codes], "target": targets}
    ).to_pandas()
    ours = bench.call(lambda: gramline.train("regression", frame).noise)
    theirs = bench.call(lambda: ols("target ~ x + town", frame).fit().scale ** 0.5)
    label, beside = (
        f"{rows:,} rows, a category of 50",
        (PEER.name, theirs, f"noise {theirs.result:.4f}"),
    )
    return Row("regression train", "python", label, ours, f"noise {ours.result:.4f}", *beside)


def generated(path, rows, seed):
    random, part = np.random.default_rng(seed), min(rows, 250_000)
    schema = table_of(np.zeros((1, WIDTH)), [0.0]).schema
    with pq.ParquetWriter(path, schema, use_dictionary=False, compression="none") as writer:
        for _ in range(rows // part):
            values = random.standard_normal((WIDTH, part)).T
            targets = 2 + values @ np.linspace(-1, 1, WIDTH) + random.standard_normal(part)
            writer.write_table(table_of(values, targets))
    return path


def run(bench):
    if bench.size == "usual":
        yield nist(bench)
        if installed(PEER):
            yield categories(bench)
    rows, large = ROWS[bench.size], bench.size == "large"
    train = generated(bench.work / "train.parquet", rows, 0)
    test = generated(bench.work / "test.parquet", rows, 1)
    sample = generated(bench.work / "sample.parquet", 10_000, 1) if large else None
    labels = [f"{rows:,} × {WIDTH}"] * 2
    yield from contest(bench, "regression", labels, (train, test), {}, QUALITY, PEER, sample=sample)

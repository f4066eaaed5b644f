"""Regression beside statsmodels: digits on the NIST sets, and speed on generated rows."""

import re
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Row

import gramline

ROWS = {"tiny": 10_000, "usual": 1_000_000, "large": 10_000_000}
WIDTH = 32
PEER = "statsmodels" if find_spec("statsmodels") else ""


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
    if PEER:
        from statsmodels.api import OLS

        row.theirs = bench.call(lambda: [own.fit("qr").params for own in map(OLS, targets, terms)])
        row.peer, row.peer_quality = PEER, digits(row.theirs)
    return row


def generated(rows, seed):
    random = np.random.default_rng(seed)
    values = random.standard_normal((WIDTH, rows)).T
    return values, 2 + values @ np.linspace(-1, 1, WIDTH) + random.standard_normal(rows)


def in_python(bench, rows):
    name = f"{rows:,} × {WIDTH}"
    (values, targets), (new_values, new_targets) = generated(rows, 0), generated(rows, 1)
    table, new_table = table_of(values, targets), table_of(new_values, new_targets)
    ours = bench.call(lambda: gramline.train("regression", table))
    model, fitted, predicted, peer_quality = ours.result, None, None, ""
    evaluated = bench.call(lambda: model.evaluate(new_table))
    rmse, *_, coverage = evaluated.result["value"].to_pylist()
    quality = f"RMSE {rmse:.4f}, coverage {coverage:.4f}"
    if PEER:
        from statsmodels.api import OLS

        def fit(method):
            found = OLS(targets, terms).fit(method)
            return found, found.bse

        terms, new_terms = np.c_[np.ones(rows), values], np.c_[np.ones(rows), new_values]
        fits = (bench.call(lambda method=method: fit(method), 1) for method in ("pinv", "qr"))
        fitted = min(fits, key=lambda timing: timing.seconds)
        predicted = bench.call(
            lambda: fitted.result[0].get_prediction(new_terms).conf_int(obs=True)
        )
        peer_quality = f"RMSE {np.sqrt(np.mean((predicted.result.mean(1) - new_targets) ** 2)):.4f}"
    yield Row("regression train", "python", name, ours, quality, PEER, fitted, peer_quality)
    applied = bench.call(lambda: model.apply(new_table).num_rows)
    yield Row("regression apply", "python", name, applied, "", PEER, predicted)
    yield Row("regression evaluate", "python", name, evaluated, quality)


def run(bench):
    rows = ROWS[bench.size]
    if bench.size != "large":  # The peer would need all the rows in memory several times over.
        yield nist(bench)
        yield from in_python(bench, rows)
    part = table_of(*generated(min(rows, 250_000), 0))
    with pq.ParquetWriter(bench.work / "rows.parquet", part.schema, use_dictionary=False) as writer:
        for _ in range(rows // len(part)):
            writer.write_table(part)
    for verb, *arguments in (
        ("train", "regression", "rows.parquet", "--out", "model"),
        ("apply", "model", "rows.parquet", "--out", "predicted.txt"),
        ("evaluate", "model", "rows.parquet"),
    ):
        ours = bench.gramline(verb, *arguments, repeats=1)
        yield Row(f"regression {verb}", "command", f"{rows:,} × {WIDTH}", ours)

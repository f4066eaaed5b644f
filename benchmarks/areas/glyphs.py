"""Glyphs beside scikit-learn's SVC and 3-NN: clean, and under several kinds of occlusion."""

import io
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Row
from PIL import Image, ImageDraw

import gramline
from gramline.demo.samples.glyphs import png

SPOILED_ROWS = 400


def pixels(table):
    return np.array([Image.open(io.BytesIO(own)) for own in table["image"].to_pylist()])


def patch(shade):
    def spoil(pen, random):
        left, top = random.integers(17, size=2).tolist()
        pen.rectangle((left, top, left + 11, top + 11), shade)

    return spoil


def strokes(pen, random):
    for angle in random.uniform(0, np.pi, 2):
        centre, reach = random.uniform(8, 20, 2), 14 * np.array([np.cos(angle), np.sin(angle)])
        pen.line([*(centre - reach), *(centre + reach)], 255, 2)


def disc(pen, random):
    pen.circle(random.uniform(6, 22, 2).tolist(), 6, 255)


def arc(pen, random):
    """No constant was tuned on this one."""
    (x, y), start = random.uniform(9, 19, 2), random.uniform(0, 360)
    pen.arc((x - 12, y - 12, x + 12, y + 12), start, start + 150, 255, 2)


SPOILERS = {
    "ink patch": patch(255),
    "erased patch": patch(0),
    "two strokes": strokes,
    "disc": disc,
    "arc": arc,
}


def spoiled(table, spoil):
    random = np.random.default_rng(0)
    table = table.take(random.permutation(len(table))[:SPOILED_ROWS])
    images = [Image.fromarray(own).copy() for own in pixels(table)]
    for image in images:
        spoil(ImageDraw.Draw(image), random)
    return pa.table({"image": [png(np.array(image)) for image in images], "label": table["label"]})


def peers():
    if not find_spec("sklearn"):
        return {}
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC

    return {"SVC": SVC(C=10), "3-NN": KNeighborsClassifier(3)}


def flat(table):
    return pixels(table).reshape(len(table), -1) / 255


def in_python(bench, name, step):
    train, test, occluded = (
        pq.read_table(bench.data / f"glyphs/{name}.{part}.parquet")[::step]
        for part in ("train", "test", "occluded")
    )
    gramline.train("glyphs", train[:20]).apply(occluded[:20])  # Leaves compilation out.
    ours, others = bench.call(lambda: gramline.train("glyphs", train), 1), peers()
    model, labels = ours.result, train["label"].to_pylist()
    fits = {n: bench.call(lambda p=p: p.fit(flat(train), labels), 1) for n, p in others.items()}
    yield Row("glyphs train", "python", name, ours, "", "SVC" * bool(fits), fits.get("SVC"))

    trials = {"clean": test, "noise patch": occluded}
    for what, rows in (trials | {n: spoiled(test, own) for n, own in SPOILERS.items()}).items():
        gold = np.array(rows["label"].to_pylist())
        ours = bench.call(lambda rows=rows: np.array(model.apply(rows)["predicted"].to_pylist()), 1)
        row = Row("glyphs apply", "python", f"{name}, {what}", ours)
        row.quality = f"accuracy {np.mean(ours.result == gold):.3f}"
        if others:
            row.peer = "SVC" if what == "clean" else "3-NN"
            peer = others[row.peer]
            row.theirs = bench.call(lambda peer=peer, rows=rows: peer.predict(flat(rows)), 1)
            row.peer_quality = f"accuracy {np.mean(row.theirs.result == gold):.3f}"
        yield row
    other = "letters" if name == "digits" else "digits"
    unknown = pq.read_table(bench.data / f"glyphs/{other}.test.parquet")[:: 7 * step]
    ours = bench.call(lambda: model.evaluate(unknown)["value"][-1].as_py(), 1)
    quality = f"{ours.result:.2f} rejected"
    yield Row("glyphs evaluate", "python", f"{other}, by the model of {name}", ours, quality)


def run(bench):
    if bench.size != "large":
        for name in ("digits", "letters"):
            yield from in_python(bench, name, step=20 if bench.size == "tiny" else 1)
    for part in ("train", "test"):
        rows = pq.read_table(bench.data / f"glyphs/digits.{part}.parquet")
        rows = {"tiny": rows[::20], "usual": rows, "large": pa.concat_tables([rows] * 10)}[
            bench.size
        ]
        pq.write_table(rows, bench.work / f"{part}.parquet")
    for verb, *arguments in (
        ("train", "glyphs", "train.parquet", "--out", "model"),
        ("apply", "model", "test.parquet", "--out", "found.parquet"),
        ("evaluate", "model", "test.parquet"),
    ):
        if verb == "evaluate" and bench.size == "large":  # It repeats the work of apply.
            continue
        count = pq.read_metadata(bench.work / arguments[1]).num_rows
        ours = bench.gramline(verb, *arguments, repeats=1)
        yield Row(f"glyphs {verb}", "command", f"{count:,} digits", ours)

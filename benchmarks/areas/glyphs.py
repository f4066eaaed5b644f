"""Glyphs beside scikit-learn's SVC and 3-NN: clean, and under several kinds of occlusion."""

import io

import learners
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from contests import contest, installed
from harness import Row
from PIL import Image, ImageDraw
from verbs import describe

import gramline
from gramline.demo.samples.glyphs import png

QUALITY = "accuracy {accuracy:.3f}"


def patch(shade):
    def spoil(pen, random):
        left, top = random.integers(17, size=2).tolist()
        pen.rectangle((left, top, left + 11, top + 11), shade)

    return spoil


def strokes(pen, random):
    for angle in random.uniform(0, np.pi, 2):
        centre, reach = random.uniform(8, 20, 2), 14 * np.array([np.cos(angle), np.sin(angle)])
        pen.line([*(centre - reach), *(centre + reach)], 255, 2)


def arc(pen, random):
    (x, y), start = random.uniform(9, 19, 2), random.uniform(0, 360)
    pen.arc((x - 12, y - 12, x + 12, y + 12), start, start + 150, 255, 2)


SPOILERS = {"ink patch": patch(255), "erased patch": patch(0), "strokes": strokes, "arc": arc}


def spoiled(table, spoil):
    random = np.random.default_rng(0)
    images = [Image.open(io.BytesIO(data)).copy() for data in table["image"].to_pylist()]
    for image in images:
        spoil(ImageDraw.Draw(image), random)
    return pa.table({"image": [png(np.array(image)) for image in images], "label": table["label"]})


def occluded(bench, name):
    """Both sides are trained on clean images. SVC is the more accurate peer only on clean ones."""
    train, test, noisy = (
        pq.read_table(bench.data / f"glyphs/{name}.{part}.parquet")
        for part in ("train", "test", "occluded")
    )
    model, peer = gramline.train("glyphs", train), installed(learners.Neighbours())
    fitted = peer and peer.train(train)
    trials = {"noise patch": noisy} | {what: spoiled(test, how) for what, how in SPOILERS.items()}
    for what, rows in trials.items():
        if not bench.wants("glyphs evaluate", "python", f"{name}, {what}"):
            continue
        ours = bench.call(lambda rows=rows: model.evaluate(rows))
        row = Row(
            "glyphs evaluate", "python", f"{name}, {what}", ours, describe(QUALITY, ours.result)
        )
        if peer:
            row.theirs = bench.call(lambda rows=rows: peer.evaluate(fitted, rows))
            row.peer, row.peer_quality = peer.name, row.theirs.result
        yield row
    if name == "letters":
        ours = bench.call(lambda: model.evaluate(test))
        yield Row(
            "glyphs evaluate", "python", "letters, clean", ours, describe(QUALITY, ours.result)
        )


def run(bench):
    originals = [bench.data / f"glyphs/digits.{part}.parquet" for part in ("train", "test")]
    paths, labels = [bench.work / original.name for original in originals], []
    for original, path in zip(originals, paths, strict=True):
        rows = pq.read_table(original)
        sizes = {"tiny": rows[::20], "usual": rows, "large": pa.concat_tables([rows] * 10)}
        pq.write_table(sizes[bench.size], path)
        labels.append(f"{len(sizes[bench.size]):,} digits")
    peer, sample = learners.SupportVectors(), originals[0] if bench.size == "large" else None
    yield from contest(bench, "glyphs", labels, paths, {}, QUALITY, peer, sample=sample)
    for name in ("digits", "letters") if bench.size == "usual" else ():
        if bench.wants("glyphs evaluate", "python", f"{name}, *"):
            yield from occluded(bench, name)

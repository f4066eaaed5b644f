"""The `glyphs` kind."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import xxhash

from gramline.core.arrays import Array, Arrays, Float64Array
from gramline.core.batches import source_of
from gramline.core.errors import InputError
from gramline.core.files import replacing
from gramline.core.pictures import AnyPicture, Grid, Images
from gramline.core.progress import say
from gramline.models.contract import Model, Uses
from gramline.models.dataset import Dataset
from gramline.models.glyphs import drawings, training
from gramline.models.glyphs.params import GlyphOptions, GlyphParams
from gramline.models.glyphs.poses import SIDE
from gramline.models.glyphs.recognition import Reader, Reading
from gramline.models.glyphs.views import decode, views_of
from gramline.models.metrics import Metric
from gramline.models.roles import Role

NONE = "none of these"
LEAST_LISTED = 1e-3
PICTURED_ROWS = 400
PICTURED_CONCEPTS = 40
_POSTERIOR = pa.list_(pa.struct({"label": pa.string(), "probability": pa.float64()}))


class Verdict(NamedTuple):
    posterior: Float64Array  # For each concept, and then for none of them.
    reading: Reading | None  # A blank image has none.

    @property
    def answer(self) -> int:
        return int(self.posterior.argmax())


class Glyphs(Model[GlyphParams]):
    """Names the one glyph in an image."""

    kind = "glyphs"
    params_type = GlyphParams
    options_type = GlyphOptions
    roles = (Role("image", "bytes"), Role("label", "label", gold=True))
    metrics = (
        Metric("accuracy", "The share of images given their label.", True, ("right", "rows")),
        Metric("log_loss", "The mean surprise at the label, in nats.", False, ("loss", "rows")),
        Metric("rejected", f'The share answered "{NONE}".', False, ("rejected", "rows")),
    )
    main_output = "predicted"
    apply_bytes = 1 << 15

    @classmethod
    def train(cls, data: Dataset, params: GlyphParams, uses: Uses) -> Self:
        return cls(params, training.learn(data, params))

    @property
    def labels(self) -> list[str]:
        return list(self.state.meta["labels"])

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.state.arrays, self.state.meta["edge_price"])

    def judge(self, content: bytes | None, options: GlyphOptions) -> Verdict | None:
        """None if there is no image."""
        if not content or (pixels := decode(content)) is None:
            return None
        count = len(self.state.meta["labels"])
        views = views_of(pixels, self.state.meta["blot"])
        if not views:
            return Verdict(np.eye(1, count + 1, count)[0], None)
        readings = [self.reader.read(view, options.proposals) for view in views]
        reading = max(readings, key=lambda own: own.margin)
        return Verdict(reading.posterior(count, options.strictness), reading)

    def _verdicts(self, batch: pa.RecordBatch, options: GlyphOptions) -> list[Verdict | None]:
        contents = batch.column("image").to_pylist()
        verdicts = [self.judge(content, options) for content in contents]
        if unread := sum(map(bool, contents)) - sum(map(bool, verdicts)):
            say(f"{source_of(batch) or 'The input'}: {unread:,} rows are not readable images.")
        return verdicts

    def apply(self, batch: pa.RecordBatch, options: GlyphOptions) -> Mapping[str, pa.Array | Array]:
        verdicts, answers = self._verdicts(batch, options), [*self.labels, None]

        def column(value: Any, kind: pa.DataType) -> pa.Array:
            return pa.array([verdict and value(verdict) for verdict in verdicts], kind)

        added = {
            "predicted": column(lambda own: answers[own.answer], pa.string()),
            "probability": column(lambda own: own.posterior.max(), pa.float64()),
        }
        if options.posterior:
            added["posterior"] = column(lambda own: list(self._likely(own).items()), _POSTERIOR)
        if options.reasoning:
            added["reasoning"] = column(self._reasoning, pa.binary())
        if folder := options.reasoning_folder:
            added["reasoning_file"] = column(lambda own: self._filed(own, folder), pa.string())
        return added

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        """A label that the model lacks is wrong, so that no version gains by knowing fewer."""
        concepts = {label: concept for concept, label in enumerate(self.labels)}
        statistics = np.zeros((4, len(batch)))
        verdicts = self._verdicts(batch, GlyphOptions())
        for row, label in enumerate(batch.column("label").to_pylist()):
            if label and (verdict := verdicts[row]):
                concept = concepts.get(label)
                chance = 0 if concept is None else verdict.posterior[concept]
                rejected = verdict.answer == len(concepts)
                statistics[:, row] = (
                    verdict.answer == concept,
                    -np.log(max(chance, 1e-6)),
                    rejected,
                    1,
                )
        return dict(zip(("right", "loss", "rejected", "rows"), statistics, strict=True))

    def explain(
        self,
        image: bytes | str | os.PathLike[str],
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> dict[str | None, float]:
        """The likely labels of an image file, with None for none of them.

        `out` names a PNG file for the picture of the reasoning.
        """
        content = image if isinstance(image, bytes) else Path(image).read_bytes()
        verdict = self.judge(content, GlyphOptions.parse(options, "option"))
        if verdict is None:
            raise InputError("That is not an image in a format that Gramline reads, such as PNG.")
        if out is not None:
            with replacing(Path(out)) as draft:
                draft.write_bytes(self._reasoning(verdict))
        return self._likely(verdict)

    def _likely(self, verdict: Verdict) -> dict[str | None, float]:
        answers, order = [*self.labels, None], np.argsort(-verdict.posterior, kind="stable")
        listed = order[verdict.posterior[order] >= LEAST_LISTED]
        return {answers[k]: float(verdict.posterior[k]) for k in listed}

    def _filed(self, verdict: Verdict, folder: str) -> str:
        picture = self._reasoning(verdict)
        path = Path(folder, f"{xxhash.xxh3_64_hexdigest(picture)}.png")
        with replacing(path) as draft:
            draft.write_bytes(picture)
        return str(path)

    def _reasoning(self, verdict: Verdict) -> bytes:
        posterior, reading = verdict
        names = [*map(drawings.legible, self.labels), NONE]
        title = f"Answer: {names[verdict.answer]}, with probability {posterior.max():.3f}"
        if reading is None:
            return drawings.sheet(f"{title}: the image is blank.", [])
        seen = [
            ("image", drawings.ink(reading.view.canvas)),
            ("edges, corners", drawings.features(reading)),
        ]
        rows = [(f"{NONE}: probability {posterior[-1]:.3f}, cost {reading.unexplained:.0f}", seen)]
        for own in reading.leaders()[: drawings.SHOWN]:
            heading = f"{names[own.concept]}: probability {posterior[own.concept]:.3f}, "
            heading += f"cost {own.cost:.0f}, votes {own.votes:.0f}"
            panels = drawings.stages(reading, own, self.state.arrays["styles"])
            rows.append((heading, list(zip(drawings.STAGES, panels, strict=True))))
        return drawings.sheet(title, rows)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sample = sample.take(np.arange(0, len(sample), len(sample) // PICTURED_ROWS + 1))
        rows = zip(
            sample.column("label").to_pylist(), self._verdicts(sample, GlyphOptions()), strict=True
        )
        judged = [(label, verdict) for label, verdict in rows if label and verdict]
        return [self._doubts(judged), self._confusions(judged), self._gallery()]

    def _doubts(self, judged: list[tuple[str, Verdict]]) -> Images:
        names, labels, rows = [*self.labels, NONE], [], []
        for label, verdict in sorted(judged, key=lambda own: own[1].posterior.max())[:8]:
            if reading := verdict.reading:
                panels = [drawings.ink(reading.view.canvas), drawings.features(reading)]
                panels += drawings.stages(
                    reading, reading.proposals[0], self.state.arrays["styles"]
                )
                labels.append(
                    f"{label} read as {names[verdict.answer]} ({verdict.posterior.max():.2f})"
                )
                rows.append(list(map(drawings.png, panels)))
        return Images(
            title="Reasoning on the most doubtful images",
            caption="Edges and corners propose a glyph, which is then drawn to fit. In the "
            "residual, orange ink is unexplained, blue ink is missing, and sand is covered.",
            quotes_corpus=True,
            header=["image", "features", *drawings.STAGES],
            labels=labels,
            rows=rows,
        )

    def _confusions(self, judged: list[tuple[str, Verdict]]) -> Grid:
        names = [*self.labels, NONE]
        pairs = Counter((label, names[verdict.answer]) for label, verdict in judged)
        mistaken_first = sorted(pairs, key=lambda pair: (pair[0] == pair[1], -pairs[pair]))
        shown = sorted(list(dict.fromkeys(chain(*mistaken_first)))[:PICTURED_CONCEPTS])
        labels = [name for name in shown if name != NONE]
        return Grid(
            title="Labels and answers",
            caption="Held-out images. Those off the diagonal are mistakes.",
            rows=labels,
            columns=[*labels, NONE],
            values=[[float(pairs[row, own]) for own in (*labels, NONE)] for row in labels],
            row_label="label",
            column_label="answer",
        )

    def _gallery(self) -> Images:
        arrays, labels = self.state.arrays, self.labels[:PICTURED_CONCEPTS]
        means = arrays["styles"][:, 0].reshape(-1, SIDE, SIDE)
        rows = [
            [drawings.png(drawings.ink(mean)) for mean in means[arrays["concepts"] == concept]]
            for concept in range(len(labels))
        ]
        return Images(
            title="Learned styles",
            caption="The mean of each style that the model can draw.",
            header=[f"style {number + 1}" for number in range(max(map(len, rows)))],
            labels=labels,
            rows=rows,
        )

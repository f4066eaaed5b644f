"""The `glyphs` kind."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from gramline.core.arrays import Array, Arrays
from gramline.core.errors import InputError
from gramline.core.files import replacing
from gramline.core.pictures import AnyPicture
from gramline.core.progress import say
from gramline.models.common.classification import METRICS, Predictions, filled
from gramline.models.contract import Model, Uses
from gramline.models.dataset import Dataset
from gramline.models.glyphs import pictures as drawings
from gramline.models.glyphs import training
from gramline.models.glyphs.framing import crops_of
from gramline.models.glyphs.images import decode
from gramline.models.glyphs.params import GlyphOptions, GlyphParams
from gramline.models.glyphs.recognition import NONE, Answers, Recognizer
from gramline.models.metrics import Metric
from gramline.models.roles import Role

LEAST_LISTED = 1e-3  # The least probability of a label in `posterior`.
PICTURED_ROWS = 400
_POSTERIOR = pa.list_(pa.struct({"label": pa.string(), "probability": pa.float64()}))


class Glyphs(Model[GlyphParams]):
    """Names the one glyph in an image."""

    kind = "glyphs"
    revision = 2
    params_type = GlyphParams
    options_type = GlyphOptions
    roles = (Role("image", "bytes"), Role("label", "label", gold=True))
    metrics = (
        *METRICS,
        Metric(
            "rejected",
            f'The share answered "{NONE}".',
            higher_is_better=False,
            statistics=("rejected", "labelled"),
        ),
    )
    main_output = "predicted"
    apply_bytes = 1 << 17

    @classmethod
    def train(cls, data: Dataset, params: GlyphParams, uses: Uses) -> Self:
        return cls(params, training.train(data, params))

    @property
    def labels(self) -> list[str]:
        """The labels that it was trained on."""
        return list(self.state.meta["labels"])

    @cached_property
    def recognizer(self) -> Recognizer:
        """The templates, made ready to be matched against images."""
        return Recognizer(self.state.arrays, self.state.meta["edge_price"])

    def recognize(self, contents: list[bytes | None], options: GlyphOptions) -> Answers:
        """Each label's probability, for the bytes of each image file."""
        images = (decode(content) if content else None for content in contents)
        crops, present = crops_of(images, self.state.meta["blot"])
        analysis, count = self.recognizer.analyze(crops, options.proposals), len(self.labels)
        chosen = analysis.best_crops(len(contents))
        blank = np.eye(1, count + 1, count)  # The last row, for the images whose `chosen` is -1.
        posteriors = np.vstack([analysis.posteriors(count, options.strictness), blank])[chosen]
        return Answers(posteriors * present[:, None], present, analysis, chosen)

    def _predict(self, batch: pa.RecordBatch, options: GlyphOptions) -> tuple[Answers, Predictions]:
        answers = self.recognize(batch.column("image").to_pylist(), options)
        if unread := (filled(batch.column("image")) & ~answers.present).sum():
            say(f"Note: rows that hold no readable image get no answer ({unread:,} more).")
        labels = pa.array([*self.labels, None], pa.string())
        return answers, Predictions(labels, answers.posteriors, answers.present)

    def apply(self, batch: pa.RecordBatch, options: GlyphOptions) -> Mapping[str, pa.Array | Array]:
        answers, predictions = self._predict(batch, options)

        def column(value: Callable[[int], Any], kind: pa.DataType) -> pa.Array:
            values = [value(i) if present else None for i, present in enumerate(answers.present)]
            return pa.array(values, kind)

        likely, reasoning = partial(self._likely, answers), partial(self._reasoning, answers)
        added = predictions.columns()
        if options.posterior:
            added["posterior"] = column(lambda i: list(likely(i).items()), _POSTERIOR)
        if options.reasoning:
            added["reasoning"] = column(reasoning, pa.binary())
        if folder := options.reasoning_folder:
            added["reasoning_file"] = column(lambda i: _save(reasoning(i), folder), pa.string())
        return added

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        predictions = self._predict(batch, GlyphOptions())[1]
        statistics = predictions.statistics(batch.column("label"))
        rejected = np.asarray(predictions.columns()["predicted"].is_null()) & statistics["labelled"]
        return statistics | {"rejected": rejected}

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
        answers = self.recognize([content], GlyphOptions.parse(options, "option"))
        if not answers.present[0]:
            raise InputError("That is not an image in a format that Gramline reads, such as PNG.")
        if out is not None:
            with replacing(Path(out)) as draft:
                draft.write_bytes(self._reasoning(answers, 0))
        return self._likely(answers, 0)

    def _likely(self, answers: Answers, row: int) -> dict[str | None, float]:
        labels, posterior = [*self.labels, None], answers.posteriors[row]
        order = np.argsort(-posterior, kind="stable")
        return {labels[k]: float(posterior[k]) for k in order[posterior[order] >= LEAST_LISTED]}

    def _reasoning(self, answers: Answers, row: int) -> bytes:
        return drawings.reasoning(answers, row, self.labels, self.recognizer.repertoire)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sample = sample.take(np.arange(0, len(sample), len(sample) // PICTURED_ROWS + 1))
        answers, predictions = self._predict(sample, GlyphOptions())
        gold, arrays = sample.column("label"), self.state.arrays
        return [
            drawings.doubts(answers, gold.to_pylist(), self.labels, self.recognizer.repertoire),
            *predictions._replace(labels=predictions.labels.fill_null(NONE)).pictures(gold),
            drawings.gallery(self.labels, arrays["styles"], arrays["concepts"]),
        ]


def _save(picture: bytes, folder: str) -> str:
    path = Path(folder, f"{xxhash.xxh3_64_hexdigest(picture)}.png")
    if path.parent.is_file():
        raise InputError(f"reasoning_folder is {folder}, which is a file. Name a folder.")
    with replacing(path) as draft:
        draft.write_bytes(picture)
    return str(path)

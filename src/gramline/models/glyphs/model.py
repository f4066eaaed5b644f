"""The `glyphs` kind."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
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
from gramline.models.common.classification import METRICS, Verdicts, filled
from gramline.models.contract import Model, Uses
from gramline.models.dataset import Dataset
from gramline.models.glyphs import pictures as drawings
from gramline.models.glyphs import training
from gramline.models.glyphs.images import decode
from gramline.models.glyphs.params import GlyphOptions, GlyphParams
from gramline.models.glyphs.recognition import NONE, Judgements, Reader
from gramline.models.glyphs.views import views_of
from gramline.models.metrics import Metric
from gramline.models.roles import Role

LEAST_LISTED = 1e-3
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
        Metric("rejected", f'The share answered "{NONE}".', False, ("rejected", "labelled")),
    )
    main_output = "predicted"
    apply_bytes = 1 << 17

    @classmethod
    def train(cls, data: Dataset, params: GlyphParams, uses: Uses) -> Self:
        return cls(params, training.learn(data, params))

    @property
    def labels(self) -> list[str]:
        return list(self.state.meta["labels"])

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.state.arrays, self.state.meta["edge_price"])

    def judge(self, contents: list[bytes | None], options: GlyphOptions) -> Judgements:
        images = (decode(content) if content else None for content in contents)
        views, present = views_of(images, self.state.meta["blot"])
        readings, count = self.reader.read(views, options.proposals), len(self.labels)
        chosen = readings.best_views(len(contents))
        blank = np.eye(1, count + 1, count)
        posteriors = np.vstack([readings.posteriors(count, options.strictness), blank])[chosen]
        return Judgements(posteriors * present[:, None], present, readings, chosen)

    def _judge_rows(
        self, batch: pa.RecordBatch, options: GlyphOptions
    ) -> tuple[Judgements, Verdicts]:
        judged = self.judge(batch.column("image").to_pylist(), options)
        if unread := (filled(batch.column("image")) & ~judged.present).sum():
            say(f"Note: rows that hold no readable image get no answer ({unread:,} more).")
        answers = pa.array([*self.labels, None], pa.string())
        return judged, Verdicts(answers, judged.posteriors, judged.present)

    def apply(self, batch: pa.RecordBatch, options: GlyphOptions) -> Mapping[str, pa.Array | Array]:
        judged, verdicts = self._judge_rows(batch, options)

        def column(value: Callable[[int], Any], kind: pa.DataType) -> pa.Array:
            return pa.array(
                [value(i) if own else None for i, own in enumerate(judged.present)], kind
            )

        added = verdicts.columns()
        if options.posterior:
            added["posterior"] = column(lambda i: list(self._likely(judged, i).items()), _POSTERIOR)
        if options.reasoning:
            added["reasoning"] = column(lambda i: self._reasoning(judged, i), pa.binary())
        if folder := options.reasoning_folder:
            files = column(lambda i: _filed(self._reasoning(judged, i), folder), pa.string())
            added["reasoning_file"] = files
        return added

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        verdicts = self._judge_rows(batch, GlyphOptions())[1]
        statistics = verdicts.statistics(batch.column("label"))
        rejected = np.asarray(verdicts.columns()["predicted"].is_null()) & statistics["labelled"]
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
        judged = self.judge([content], GlyphOptions.parse(options, "option"))
        if not judged.present[0]:
            raise InputError("That is not an image in a format that Gramline reads, such as PNG.")
        if out is not None:
            with replacing(Path(out)) as draft:
                draft.write_bytes(self._reasoning(judged, 0))
        return self._likely(judged, 0)

    def _likely(self, judged: Judgements, row: int) -> dict[str | None, float]:
        answers, posterior = [*self.labels, None], judged.posteriors[row]
        order = np.argsort(-posterior, kind="stable")
        return {answers[k]: float(posterior[k]) for k in order[posterior[order] >= LEAST_LISTED]}

    def _reasoning(self, judged: Judgements, row: int) -> bytes:
        return drawings.reasoning(judged, row, self.labels, self.reader.repertoire)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sample = sample.take(np.arange(0, len(sample), len(sample) // PICTURED_ROWS + 1))
        judged, verdicts = self._judge_rows(sample, GlyphOptions())
        gold, arrays = sample.column("label"), self.state.arrays
        return [
            drawings.doubts(judged, gold.to_pylist(), self.labels, self.reader.repertoire),
            *verdicts._replace(labels=verdicts.labels.fill_null(NONE)).pictures(gold),
            drawings.gallery(self.labels, arrays["styles"], arrays["concepts"]),
        ]


def _filed(picture: bytes, folder: str) -> str:
    path = Path(folder, f"{xxhash.xxh3_64_hexdigest(picture)}.png")
    if path.parent.is_file():
        raise InputError(f"reasoning_folder is {folder}, which is a file. Name a folder.")
    with replacing(path) as draft:
        draft.write_bytes(picture)
    return str(path)

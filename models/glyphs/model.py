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
from gramline.models.contract import Model, Uses
from gramline.models.dataset import Dataset
from gramline.models.glyphs import drawings, training
from gramline.models.glyphs.params import GlyphOptions, GlyphParams
from gramline.models.glyphs.recognition import NONE, Judgement, Reader
from gramline.models.glyphs.views import decode, views_of
from gramline.models.metrics import Metric
from gramline.models.roles import Role
from gramline.models.verdicts import METRICS, Verdicts

LEAST_LISTED = 1e-3
PICTURED_ROWS = 400
_POSTERIOR = pa.list_(pa.struct({"label": pa.string(), "probability": pa.float64()}))


class Glyphs(Model[GlyphParams]):
    """Names the one glyph in an image."""

    kind = "glyphs"
    params_type = GlyphParams
    options_type = GlyphOptions
    roles = (Role("image", "bytes"), Role("label", "label", gold=True))
    metrics = (
        *METRICS,
        Metric("rejected", f'The share answered "{NONE}".', False, ("rejected", "labelled")),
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

    def judge(self, content: bytes | None, options: GlyphOptions) -> Judgement | None:
        """None if there is no image."""
        if not content or (pixels := decode(content)) is None:
            return None
        count = len(self.state.meta["labels"])
        views = views_of(pixels, self.state.meta["blot"])
        if not views:
            return Judgement(np.eye(1, count + 1, count)[0], None)
        readings = [self.reader.read(view, options.proposals) for view in views]
        reading = max(readings, key=lambda own: own.margin)
        return Judgement(reading.posterior(count, options.strictness), reading)

    def _judge_rows(
        self, batch: pa.RecordBatch, options: GlyphOptions
    ) -> tuple[list[Judgement | None], Verdicts]:
        contents = batch.column("image").to_pylist()
        judgements = [self.judge(content, options) for content in contents]
        present = np.array([own is not None for own in judgements], np.bool_)
        if unread := sum(map(bool, contents)) - present.sum():
            say(f"Note: rows that hold no readable image get no answer ({unread:,} more).")
        answers = pa.array([*self.labels, None], pa.string())
        posteriors = np.zeros((len(batch), len(answers)))
        for row, own in enumerate(judgements):
            posteriors[row] = own.posterior if own else 0
        return judgements, Verdicts(answers, posteriors, present)

    def apply(self, batch: pa.RecordBatch, options: GlyphOptions) -> Mapping[str, pa.Array | Array]:
        judgements, verdicts = self._judge_rows(batch, options)

        def column(value: Callable[[Judgement], Any], kind: pa.DataType) -> pa.Array:
            return pa.array([own and value(own) for own in judgements], kind)

        added = verdicts.columns()
        if options.posterior:
            added["posterior"] = column(lambda own: list(self._likely(own).items()), _POSTERIOR)
        if options.reasoning:
            added["reasoning"] = column(self._reasoning, pa.binary())
        if folder := options.reasoning_folder:
            added["reasoning_file"] = column(lambda own: self._filed(own, folder), pa.string())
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
        judgement = self.judge(content, GlyphOptions.parse(options, "option"))
        if judgement is None:
            raise InputError("That is not an image in a format that Gramline reads, such as PNG.")
        if out is not None:
            with replacing(Path(out)) as draft:
                draft.write_bytes(self._reasoning(judgement))
        return self._likely(judgement)

    def _likely(self, judgement: Judgement) -> dict[str | None, float]:
        answers, order = [*self.labels, None], np.argsort(-judgement.posterior, kind="stable")
        listed = order[judgement.posterior[order] >= LEAST_LISTED]
        return {answers[k]: float(judgement.posterior[k]) for k in listed}

    def _filed(self, judgement: Judgement, folder: str) -> str:
        picture = self._reasoning(judgement)
        path = Path(folder, f"{xxhash.xxh3_64_hexdigest(picture)}.png")
        if path.parent.is_file():
            raise InputError(f"reasoning_folder is {folder}, which is a file. Name a folder.")
        with replacing(path) as draft:
            draft.write_bytes(picture)
        return str(path)

    def _reasoning(self, judgement: Judgement) -> bytes:
        return drawings.reasoning(judgement, self.labels, self.state.arrays["styles"])

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sample = sample.take(np.arange(0, len(sample), len(sample) // PICTURED_ROWS + 1))
        judgements, verdicts = self._judge_rows(sample, GlyphOptions())
        gold, arrays = sample.column("label"), self.state.arrays
        pairs = zip(gold.to_pylist(), judgements, strict=True)
        judged = [(label, own) for label, own in pairs if label and own]
        return [
            drawings.doubts(judged, self.labels, arrays["styles"]),
            *verdicts._replace(labels=verdicts.labels.fill_null(NONE)).pictures(gold),
            drawings.gallery(self.labels, arrays["styles"], arrays["concepts"]),
        ]

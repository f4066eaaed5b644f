"""The user's classifier: a fastText file, or a `naive-bayes` model by its path or name."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Context
from gramline.core.arrays import Float64Array
from gramline.core.errors import InputError

_FASTTEXT_ENDINGS = (".bin", ".ftz")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_FASTTEXT_PREFIX = "__label__"


class Classifier(ABC):
    labels: list[str]

    @abstractmethod
    def best(self, texts: pa.Array) -> tuple[pa.Array, Float64Array]:
        """Each text's likeliest label and its probability. A blank text has null and 0."""

    @abstractmethod
    def probability(self, texts: pa.Array, label: str) -> Float64Array:
        """0 for a blank text."""


class ClassifierReference:
    """What the setting `model` names. Nothing is read until `open`."""

    def __init__(self, name: str, context: Context) -> None:
        self._name, self._context = name, context
        self._path = context.folder / Path(name).expanduser()
        self._is_fasttext = self._path.is_file() or name.endswith(_FASTTEXT_ENDINGS)
        if self._is_fasttext:
            context.file(name)

    def files(self) -> list[Path]:
        if self._is_fasttext:
            return [self._path]
        return self._context.files(self._name) if self._is_saved else []

    def models(self) -> list[str]:
        return [] if self._is_fasttext or self._is_saved else [self._name]

    @property
    def _is_saved(self) -> bool:
        from gramline.models.saved import HEADER

        return (self._path / HEADER).is_file()

    def open(self) -> Classifier:
        if self._is_fasttext:
            return _FastText(self._path)
        from gramline.models.loading import open_model

        by_name = None if self._is_saved else self._context.open_model
        model = by_name(self._name) if by_name else open_model(self._path)
        if model.kind != "naive-bayes":
            raise InputError(f"{self._name} is of the kind {model.kind}, but must be naive-bayes.")
        return _NaiveBayes(model)


class _NaiveBayes(Classifier):
    def __init__(self, model: Any) -> None:
        self._model, self.labels = model, model.labels.to_pylist()

    def _apply(self, texts: pa.Array, **options: bool) -> Any:
        return self._model.apply(
            pa.record_batch({"text": texts}), self._model.options_type(**options)
        )

    def best(self, texts: pa.Array) -> tuple[pa.Array, Float64Array]:
        found = self._apply(texts)
        return found["predicted"], found["probability"].fill_null(0).to_numpy()

    def probability(self, texts: pa.Array, label: str) -> Float64Array:
        lists = self._apply(texts, probabilities=True)["probabilities"]
        pairs, scores = lists.flatten(), np.zeros(len(texts))
        wanted = pc.equal(pairs.field("label"), label)
        rows = pc.list_parent_indices(lists).filter(wanted).to_numpy()
        scores[rows] = pairs.field("probability").filter(wanted).to_numpy()
        return scores


class _FastText(Classifier):
    def __init__(self, path: Path) -> None:
        import fasttext  # type: ignore[import-untyped]

        with path.open("rb") as file:
            if file.read(len(_FASTTEXT_MAGIC)) != _FASTTEXT_MAGIC:
                raise InputError(f"{path} is not a fastText model, as .bin and .ftz files are.")
        try:
            self._model = fasttext.load_model(str(path))
            self._model.predict(["a"])
        except (ValueError, RuntimeError, MemoryError) as error:
            raise InputError(f"{path} is not a whole fastText classifier: {error}") from None
        self.labels = [label.removeprefix(_FASTTEXT_PREFIX) for label in self._model.labels]

    def _predict(self, texts: pa.Array, most: int) -> list[dict[str, float]]:
        """Each text's likeliest labels with their probabilities. fastText reads one line."""
        lines = [" ".join(text.split()) for text in texts.fill_null("").to_pylist()]
        labels, scores = self._model.predict(lines, k=most)
        return [
            {
                name.removeprefix(_FASTTEXT_PREFIX): min(float(score), 1.0)
                for name, score in zip(*found, strict=True)
                if line
            }
            for line, *found in zip(lines, labels, scores, strict=True)
        ]

    def best(self, texts: pa.Array) -> tuple[pa.Array, Float64Array]:
        found = self._predict(texts, 1)
        labels = pa.array([next(iter(scores), None) for scores in found], pa.string())
        return labels, np.array([sum(scores.values()) for scores in found], np.float64)

    def probability(self, texts: pa.Array, label: str) -> Float64Array:
        return np.array([scores.get(label, 0) for scores in self._predict(texts, -1)], np.float64)

"""The labels of a speech model, from the files that its tokeniser is saved as."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gramline.core.errors import InputError

LabelSource = str | os.PathLike[str] | Mapping[str, int] | Sequence[str]
_FILE_NAMES = ("vocab.json", "tokenizer.json", "vocab.txt", "tokens.txt")
_FORMS = "Give a vocab.json that maps each label to its number, or a list of labels in order."


def read_labels(source: LabelSource) -> list[str]:
    """The label of each column of the logits."""
    if not isinstance(source, str | os.PathLike):
        return _in_order(source, "labels")
    path = Path(source)
    if path.is_dir():
        path = next((path / n for n in _FILE_NAMES if (path / n).is_file()), path / _FILE_NAMES[0])
    content = _parsed(path)
    if isinstance(content, dict) and isinstance(content.get("model"), dict):
        content = _of_tokenizer_file(content, path)
    return _in_order(content, str(path))


def _parsed(path: Path) -> Any:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        if path.suffix.lower() == ".json" or text.lstrip().startswith(('{"', "{\n", '["')):
            return json.loads(text)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {_FORMS}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a file of labels: {error}. {_FORMS}") from None
    lines = re.split("\r\n?|\n", text.rstrip("\r\n"))
    # Some toolkits write each label's number after it.
    pairs = [line.replace("\t", " ").rstrip().rpartition(" ") for line in lines if line.strip()]
    if all(space and number.isdecimal() for _, space, number in pairs):
        return {label: int(number) for label, _, number in pairs}
    return lines


def _of_tokenizer_file(content: dict[str, Any], path: Path) -> dict[str, int]:
    try:
        labels = content["model"]["vocab"]
        if isinstance(labels, list):  # A unigram model has a score beside each piece.
            labels = {piece: number for number, (piece, _) in enumerate(labels)}
        return dict(labels) | {t["content"]: t["id"] for t in content.get("added_tokens") or ()}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} has no vocabulary in its model. {_FORMS}") from None


def _in_order(labels: Any, name: str) -> list[str]:
    if isinstance(labels, Mapping):
        if labels and all(isinstance(each, Mapping) for each in labels.values()):
            if len(labels) == 1:
                return _in_order(next(iter(labels.values())), name)
            raise InputError(
                f"{name} has labels for {len(labels):,} languages, such as {next(iter(labels))}. "
                "Save those of one language in a file of their own."
            )
        by_number = {n: label for label, n in labels.items() if isinstance(n, int)}
        if missing := set(range(len(labels))) - by_number.keys():
            raise InputError(f"{name} has no label with the number {min(missing)}. {_FORMS}")
        labels = [by_number[number] for number in range(len(labels))]
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    if not isinstance(labels, list | tuple) or not all(isinstance(x, str) for x in labels):
        raise InputError(f"{name} does not hold labels. {_FORMS}")
    return [label.encode(errors="replace").decode() for label in labels]

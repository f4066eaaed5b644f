"""`prune`: a language model made smaller."""

import dataclasses
from itertools import count
from pathlib import Path
from typing import Any

from gramline.api.models import Model, PathLike, load, train
from gramline.core.errors import InputError, check_known
from gramline.core.files import replacing
from gramline.core.limits import parse_size
from gramline.models import saved
from gramline.models.common.language.trie import MOST_NGRAMS
from gramline.models.grouped import Grouped
from gramline.models.ngram.params import LIMITS
from gramline.models.text.tokenizer import TextParams

SETTINGS = (*LIMITS, "quantize")
_LINE_BYTES = 32  # A first guess at the mean length of an ARPA file's lines.
_WELL_FILLED, _AIMED_AT = 0.9, 0.96  # Shares of an ARPA file's `max_size`.
_MOST_ATTEMPTS = 4  # At filling it well.


def prune(
    model: Model | PathLike,
    out: PathLike | None = None,
    *,
    threads: int | None = None,
    memory: str | int | None = None,
    **settings: Any,
) -> Model:
    """An `ngram` model that is as close to `model` as its limits allow, by relative entropy.

    `model` is an n-gram model, a mixture, an ARPA file or a KenLM trie. The limits are `max_size`,
    `max_ngrams`, `vocabulary`, `max_words` and `quantize`. A file also takes its tokeniser's
    settings. The result is saved in `out`, which is a folder unless it is named like lm.arpa.gz.
    """
    for_file = {name: settings.pop(name) for name in TextParams.describe() if name in settings}
    check_known("setting of prune,", settings, SETTINGS)
    if not any(settings.values()):
        raise InputError(f"Say how small the model should be, with one of {', '.join(SETTINGS)}.")
    as_arpa = out is not None and ".arpa" in Path(out).suffixes
    if out is not None and not as_arpa:
        saved.check_destination(Path(out))
    source = model if isinstance(model, Model) else load(model, **for_file)
    if as_arpa and isinstance(source.inner, Grouped):
        raise InputError(
            f"{out} can hold one model, but there is one for each of "
            f"{', '.join(source.inner.members)}. Save them in a folder, and export each from that."
        )
    settings |= {"threads": threads, "memory": memory}
    if isinstance(model, Model):  # No file has taken the tokeniser's settings, so training does.
        settings |= for_file
    if out is not None and as_arpa:
        return _pruned_to_arpa(source, settings, Path(out))
    small = _pruned(source, settings)
    if out is not None:
        small.save(out)
    return small


def _pruned(source: Model, settings: dict[str, Any]) -> Model:
    """The limits hold for each member of a model trained with `by`."""
    if not isinstance(source.inner, Grouped):
        return train("ngram", uses={"source": source}, **settings)
    grouped = source.inner
    parts = {
        name: part if part is grouped.router else _pruned(Model(part), settings).inner
        for name, part in grouped.state.parts.items()
    }
    return Model(Grouped(grouped.params, dataclasses.replace(grouped.state, parts=parts)))


def _pruned_to_arpa(source: Model, settings: dict[str, Any], path: Path) -> Model:
    """Here `max_size` is that of the file, so it is written with more or fewer n-grams to fit."""
    max_size = settings.pop("max_size", None)
    if max_size is None:
        small = _pruned(source, settings)
        small.export("arpa", path)
        return small
    most_bytes, most_ngrams = parse_size(max_size), int(settings.get("max_ngrams") or MOST_NGRAMS)
    source.check_export("arpa")
    aim = max(most_bytes // _LINE_BYTES, len(source.vocabulary))
    with replacing(path) as draft:
        for attempt in count(1):
            small = _pruned(source, settings | {"max_ngrams": min(aim, most_ngrams)})
            small.export("arpa", draft)
            ngrams, words = int(small.trie.levels[-1]), len(small.vocabulary)
            filled = draft.stat().st_size / most_bytes
            could_grow = filled < _WELL_FILLED and ngrams > _WELL_FILLED * aim
            if filled <= 1 and (attempt >= _MOST_ATTEMPTS or not could_grow):
                break
            if filled > 1 and ngrams == words:
                raise InputError(
                    f'max_size is "{max_size}", but the {words:,} words alone make a larger '
                    "ARPA file. Raise it, or set max_words."
                )
            aim = max(int(ngrams * _AIMED_AT / filled), words)
    return small

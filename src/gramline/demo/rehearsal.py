"""Compiling ahead of time, by using each kind, the cleaners and the decoder on a few rows."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.api import models as api
from gramline.api.cleaning import clean
from gramline.api.decoding import decode
from gramline.core.errors import InputError, check_known
from gramline.core.files import cache_folder, made_writable
from gramline.core.limits import limits
from gramline.core.progress import say
from gramline.demo.samples import bitext, chinese, curve, glyphs, languages, misspellings, points
from gramline.kernels import uses_cache
from gramline.kernels.keys import digest
from gramline.storage.writers import write_rows

# Each kind's sample and parameters. The slowest to compile come first, so that cores end together.
REHEARSALS: dict[str, tuple[Any, dict[str, Any]]] = {
    "translator": (bitext, {}),
    "glyphs": (glyphs, {}),
    "corrector": (misspellings, {}),
    "segmenter": (chinese, {}),
    "gaussian-mixture": (points, {"clusters": 3}),
    "naive-bayes": (languages, {}),
    "topics": (languages, {"topics": 3}),
    "word-classes": (languages, {"classes": 8}),
    "regression": (curve, {}),
    "aligner": (bitext, {}),
    "ngram": (languages, {}),
    "mixture": (languages, {}),
    "index": (languages, {}),
    "selector": (languages, {}),
}
# The samples are written in several formats, since readers have kernels too.
_FORMATS = {glyphs: "parquet", points: "csv", curve: "csv", bitext: "tsv", chinese: "txt"}


def rehearse_all(kinds: Sequence[str] = ()) -> None:
    """Those kinds, or else everything. Numba compiles on one core, so each core gets a process."""
    check_known("kind of model", kinds, REHEARSALS)
    chosen = [kind for kind in REHEARSALS if kind in kinds] or [*_OTHER_JOBS, *REHEARSALS]
    if not uses_cache():
        raise InputError(
            "The kernel cache is off, so compiled kernels cannot be kept. "
            "Unset GRAMLINE_KERNEL_CACHE and NUMBA_DISABLE_JIT."
        )
    if not made_writable(cache_folder("kernels")):
        raise InputError(
            f"{cache_folder('kernels')} cannot be written, so compiled kernels cannot be kept. "
            "Set GRAMLINE_CACHE to another folder."
        )
    say("Compiling kernels for this machine.")
    workers = min(limits().threads, len(chosen))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _silence_worker)
    try:
        for done in as_completed(pool.submit(rehearse, name) for name in chosen):
            say(f"Ready: {done.result()}")
    finally:
        pool.shutdown(cancel_futures=True)
    if not kinds:
        _done_file().touch()


def rehearse_once() -> None:
    if uses_cache() and made_writable(cache_folder("kernels")) and not _done_file().exists():
        rehearse_all()


def _done_file() -> Path:
    """A file that exists once everything has been compiled for this version and machine."""
    return cache_folder("kernels") / f"rehearsed-{digest(version('gramline'))}"


def _silence_worker() -> None:
    os.environ["GRAMLINE_QUIET"] = "1"


def rehearse(name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        if name in _OTHER_JOBS:
            _OTHER_JOBS[name](Path(folder))
        else:
            _rehearse_kind(name, Path(folder))
    return name


def _rehearse_kind(kind: str, folder: Path) -> None:
    sample, params = REHEARSALS[kind]
    rows: pa.Table = sample.rows(200)
    path = folder / f"rows.{_FORMATS.get(sample, 'jsonl')}"
    write_rows(rows.to_batches(), path)
    if kind == "mixture":
        params = {"uses": {f"n{n}": api.train("ngram", path, order=n) for n in (1, 2)}}
    elif kind == "translator":
        params = {"dev": path}  # Or it has too few pairs to tune on.
    elif kind == "selector":
        params = {"general": path}
    api.train(kind, path, **params).save(folder / "model")
    model = api.load(folder / "model")
    write_rows(model.stream(path), folder / "results.jsonl")
    model.evaluate(path)
    # Calls on a few words or rows have kernels of their own.
    if kind == "ngram":
        model.apply(["a"])
        model.score("a")
        model.advance((), "a")
    elif kind == "index":
        model.search("the")


def _rehearse_cleaning(folder: Path) -> None:
    """Each cleaner gets the page anew, since one that dropped it would leave the next no work."""
    sentences = languages.rows(40)["text"].to_pylist()
    page = "".join(f"<p>{sentence}</p>" for sentence in sentences)
    clean([page], ["html"])
    text, benchmark = "\n".join(sentences), folder / "benchmark.txt"
    benchmark.write_text(" ".join(sentences[:3]), "utf-8")
    for cleaner in ("language", "fineweb", {"kind": "decontaminate", "against": str(benchmark)}):
        clean([text], [cleaner])
    clean([text, f"{text} Again."], [], dedup="near")


def _rehearse_decoding(folder: Path) -> None:
    api.train("ngram", languages.rows(200)).save(folder / "model")
    labels = ["<pad>", "|", *"the"]
    logits = np.zeros((4, len(labels))).tolist()
    decode(folder / "model", {"logits": [logits], "text": ["the"]}, labels)


_OTHER_JOBS: dict[str, Callable[[Path], None]] = {
    "decoding": _rehearse_decoding,
    "cleaning": _rehearse_cleaning,
}

"""Compiling ahead of time, by using each kind once on a few generated rows."""

import multiprocessing
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from gramline.api import models as api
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
    """Numba compiles on one core, so each core gets a process."""
    check_known("kind of model", kinds, REHEARSALS)
    chosen = [kind for kind in REHEARSALS if kind in kinds or not kinds]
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
        for done in as_completed(pool.submit(rehearse, kind) for kind in chosen):
            say(f"Ready: {done.result()}")
    finally:
        pool.shutdown(cancel_futures=True)
    if not kinds:
        _done_file().touch()


def rehearse_once() -> None:
    if uses_cache() and made_writable(cache_folder("kernels")) and not _done_file().exists():
        rehearse_all()


def _done_file() -> Path:
    """A file that exists once every kind has been compiled for this version and machine."""
    return cache_folder("kernels") / f"rehearsed-{digest(version('gramline'))}"


def _silence_worker() -> None:
    os.environ["GRAMLINE_QUIET"] = "1"


def rehearse(kind: str) -> str:
    sample, params = REHEARSALS[kind]
    rows: pa.Table = sample.rows(200)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"rows.{_FORMATS.get(sample, 'jsonl')}")
        write_rows(rows.to_batches(), path)
        if kind == "mixture":
            params = {"uses": {f"n{n}": api.train("ngram", path, order=n) for n in (1, 2)}}
        elif kind == "translator":
            params = {"dev": path}  # Or it has too few pairs to tune on.
        elif kind == "selector":
            params = {"general": path}
        api.train(kind, path, **params).save(Path(folder, "model"))
        model = api.load(Path(folder, "model"))
        write_rows(model.stream(path), Path(folder, "results.jsonl"))
        model.evaluate(path)
    return kind

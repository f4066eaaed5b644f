"""The Python half of `.ci/arm64`. It takes a folder, a mode, and the kinds to try.

`record` keeps this machine's inputs, models and results in the folder. `compile` and `link` do the
same work on the other machine and compare, and `link` also requires that no kernel is compiled.
"""

import pickle
import platform
import runpy
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import gramline
from gramline.demo.samples import languages
from gramline.kernels import machine_code
from gramline.models.registry import BUILT_IN

TESTS = Path(__file__).parents[1] / "tests"
CLEANING = "cleaning"  # It is tried beside the kinds, and can be named as one.
ROWS = 200
# Sums round differently with other vector widths, and iterations of training add to that.
TOLERANCE = 1e-3


def instruction_results():
    """What our own LLVM instructions, the hashes and the tokenizer give. No digit may differ."""
    return runpy.run_path(str(TESTS / "kernels" / "test_interpreter.py"))["exact_results"]()


def cleaning_results():
    """Pages in several languages, each followed by a near copy."""
    sentences = languages.rows(400)["text"].to_pylist()
    pages = [
        "".join(f"<p>{sentence}</p>" for sentence in [*sentences[start : start + 20], *ending])
        for start in range(0, len(sentences), 20)
        for ending in ([], ["Again."])
    ]
    return gramline.clean(pages, ["html", "language"], dedup="near")


def record(kind, folder):
    if kind == CLEANING:
        (folder / f"{kind}.pickle").write_bytes(pickle.dumps(cleaning_results()))
        return
    table, arguments = runpy.run_path(str(TESTS / "models/examples" / f"{kind}.py"))["example"]()
    for name, value in arguments.items():
        if isinstance(value, str) and Path(value).is_file():  # It ends with this process.
            arguments[name] = shutil.copy(value, str(folder / f"{kind}-{Path(value).name}"))
    model = gramline.train(kind, table[:ROWS], **arguments)
    model.save(folder / kind)
    recorded = table[:ROWS], arguments, model.apply(table[:40])
    (folder / f"{kind}.pickle").write_bytes(pickle.dumps(recorded))


def check(kind, folder):
    if kind == CLEANING:
        expected = pickle.loads((folder / f"{kind}.pickle").read_bytes())
        compare_tables(cleaning_results(), expected, kind)
        return
    table, arguments, expected = pickle.loads((folder / f"{kind}.pickle").read_bytes())
    models = {
        "saved there": gramline.load(folder / kind),
        "trained here": gramline.train(kind, table, **arguments),
    }
    for origin, model in models.items():
        compare_tables(model.apply(table[: len(expected)]), expected, f"{kind}, {origin}")


def compare_tables(found, expected, place):
    assert len(expected) and found.schema == expected.schema, place
    for name in expected.column_names:
        compare(found[name].combine_chunks(), expected[name].combine_chunks(), f"{place}, {name}")


def compare(found, expected, place):
    """Floats are close, wherever they are nested, and all else is equal."""
    if pa.types.is_floating(expected.type):
        np.testing.assert_allclose(found, expected, TOLERANCE, TOLERANCE, err_msg=place)
    elif pa.types.is_struct(expected.type):
        for fields in zip(found.flatten(), expected.flatten(), strict=True):
            compare(*fields, place)
    elif hasattr(expected, "value_lengths"):
        compare(found.value_lengths(), expected.value_lengths(), place)
        compare(found.flatten(), expected.flatten(), place)
    else:
        np.testing.assert_equal(found.to_pylist(), expected.to_pylist(), err_msg=place)


def main(folder, mode, *kinds):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    # Where the cache fails, kernels quietly run through Numba, and would test nothing of ours.
    saved, save = [], machine_code.save
    machine_code.save = lambda dispatcher, path: saved.append(path.name) or save(dispatcher, path)
    machine_code.platform()

    instructions = folder / "instructions.txt"
    if mode == "record":
        instructions.write_text(repr(instruction_results()), "utf-8")
    else:
        assert platform.machine() == "aarch64"
        assert repr(instruction_results()) == instructions.read_text("utf-8")
    differences = []
    for kind in kinds or [*BUILT_IN, CLEANING]:
        outcome = "done"
        try:
            (record if mode == "record" else check)(kind, folder)
        except AssertionError as error:
            differences.append(kind)
            outcome = f"{error}\ndiffers"
        print(f"{kind}: {outcome}, at {time.process_time():.0f} CPU seconds", flush=True)
    assert not differences, differences
    assert mode != "link" or not saved, f"These kernels were compiled again: {saved}"


if __name__ == "__main__":
    main(*sys.argv[1:])

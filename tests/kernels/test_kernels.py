"""The kernel cache is reused, is never stale, and is never needed."""

import os
import subprocess
import sys
from collections import namedtuple
from itertools import combinations

import numba
import numpy as np
import pytest

from gramline.core.arrays import frozen
from gramline.kernels.keys import type_of

KERNEL = "from gramline.kernels import kernel\n{}\n@kernel\ndef {}(x):\n    return {}\n"


def run(folder, cache, then=""):
    environment = os.environ | {"GRAMLINE_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    environment.pop("GRAMLINE_QUIET", None)
    program = f"import sys; sys.path.append('.'); import outer; print(outer.twice(1)); {then}"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.stdout.strip(), "Compiling" in done.stderr


def test_a_change_in_another_file_recompiles_the_caller(tmp_path):
    (tmp_path / "outer.py").write_text(
        KERNEL.format("from inner import add", "twice", "2 * add(x)")
    )
    (tmp_path / "inner.py").write_text(KERNEL.format("STEP = 1", "add", "x + STEP"))
    assert run(tmp_path, tmp_path / "cache") == ("4", True)
    assert run(tmp_path, tmp_path / "cache") == ("4", False)
    (tmp_path / "inner.py").write_text(KERNEL.format("STEP = 5", "add", "x + STEP"))
    assert run(tmp_path, tmp_path / "cache") == ("12", True)
    assert run(tmp_path, tmp_path / "outer.py" / "unwritable") == ("12", True)


def test_a_cached_kernel_runs_without_numba_and_a_damaged_one_is_compiled_again(tmp_path):
    (tmp_path / "outer.py").write_text(
        KERNEL.format("import numpy as np", "twice", "np.ones(x + 1).size")
    )
    then = "print('numba' in sys.modules)"
    assert run(tmp_path, tmp_path, then) == ("2\nTrue", True)
    assert run(tmp_path, tmp_path, then) == ("2\nFalse", False)
    # Numba still works beside the kernels that were linked without it.
    then = "import numba, numpy; print(numba.njit(lambda: numpy.ones(outer.twice(2)))().sum())"
    assert run(tmp_path, tmp_path, then) == ("2\n3.0", False)
    (path,) = (tmp_path / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert run(tmp_path, tmp_path) == ("2", True)


def test_a_cached_kernel_raises_its_errors(tmp_path):
    (tmp_path / "outer.py").write_text(
        KERNEL.format("import numpy as np", "twice", "np.ones(x).size")
    )
    then = "\ntry: outer.twice(-1)\nexcept ValueError as error: print(error)"
    assert run(tmp_path, tmp_path, then) == ("1\nnegative dimensions not allowed", True)
    assert run(tmp_path, tmp_path, then) == ("1\nnegative dimensions not allowed", False)


def test_arguments_share_machine_code_exactly_when_numba_gives_them_one_type():
    square = np.zeros((3, 3))
    arrays = [
        square,
        square.T,
        square[:, :2],
        square[:1],
        square[:, :1].copy(),
        square[0],
        square[:, 0],
    ]
    arrays += [frozen(square), square.astype(np.float32), square.astype(int), square[:0]]
    values = [*arrays, 1, 2**63, True, 1.0, np.int32(1), b"", None, (1, 2), (1, 2.0), (1,)]
    values += [namedtuple("Pair", "a b")(1, 2), (square, (1, 2)), (square.T, (1, 2))]
    for a, b in combinations(values, 2):
        assert (type_of(a) == type_of(b)) == (numba.typeof(a) == numba.typeof(b)), (a, b)
    with pytest.raises(TypeError, match="not a list"):
        type_of([1])

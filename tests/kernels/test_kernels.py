"""The kernel cache is reused, is never stale, and is never needed."""

import math
import os
import subprocess
import sys
from collections import namedtuple
from enum import Enum
from itertools import combinations
from types import ModuleType

import numba
import numpy as np
import pytest

from gramline.core.arrays import frozen
from gramline.kernels import kernel, machine_code, simd
from gramline.kernels.hashing import hash_pieces
from gramline.kernels.keys import describe, digest, type_of
from gramline.models.registry import BUILT_IN, kind_of

KERNEL = "from gramline.kernels import kernel\n{}\n@kernel\ndef {}(x):\n    return {}\n"


def run(folder, cache, then="", first="", **variables):
    environment = os.environ | {"GRAMLINE_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= variables
    environment.pop("GRAMLINE_QUIET", None)
    program = (
        f"import sys; sys.path.append('.')\n{first}\nimport outer\nprint(outer.twice(1))\n{then}"
    )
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


def test_an_unwritable_cache_has_a_stand_in_that_only_its_owner_can_use(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("", "twice", "2 * x"))
    cache = tmp_path / "outer.py" / "unwritable"
    # TMPDIR is passed over where it is in RAM.
    first = "from gramline.core import files; files.scratch_root = files.Path.cwd"
    assert run(tmp_path, cache, first=first) == ("2", True)
    assert run(tmp_path, cache, first=first) == ("2", False)
    (stand_in,) = tmp_path.glob("gramline-cache-*")
    assert stand_in.stat().st_mode & 0o777 == 0o700
    stand_in.chmod(0o777)
    assert run(tmp_path, cache, first=first) == ("2", True)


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


def test_with_the_cache_off_nothing_is_kept(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("", "twice", "2 * x"))
    assert run(tmp_path, tmp_path / "cache", GRAMLINE_KERNEL_CACHE="0") == ("2", True)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("broken", ["keys.platform", "machine_code.save", "machine_code._c_module"])
def test_a_kernel_runs_whichever_part_of_the_cache_fails(broken, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GRAMLINE_CACHE", str(tmp_path))
    monkeypatch.delenv("GRAMLINE_QUIET", raising=False)
    monkeypatch.setattr(f"gramline.kernels.{broken}", None)
    monkeypatch.setattr(machine_code, "_linker", machine_code._linker.__wrapped__)
    for _ in range(2):  # The second finds whatever the first saved.
        assert kernel(lambda x: 2 * x)(21) == 42
    assert f"cannot be cached in {tmp_path}" in capsys.readouterr().err


def key_of(body, **scope):
    exec(f"def function(x): return {body}", scope)
    return digest(kernel(scope["function"]))


def in_package(step):
    package, module = ModuleType("package"), ModuleType("package.module")
    package.module, module.package, module.STEP = module, package, step
    return package


@pytest.mark.parametrize(
    ("body", "make"),
    [
        ("value.module.STEP", in_package),
        ("value", lambda n: complex(0, n)),
        ("value[x]", lambda n: np.concatenate([np.zeros(5000), [n], np.zeros(5000)])),
        ("x[value]", lambda n: slice(n)),
        ("value.A.value", lambda n: Enum("Letters", {"A": n})),
        ("value.value", lambda n: Enum("Letters", {"A": n}).A),
        ("value().a", lambda n: namedtuple("One", "a", defaults=[n])),
        ("value(x)", lambda n: {1: math.sin, 2: math.cos}[n]),
        ("value(x)", lambda n: {1: np.sin, 2: np.cos}[n]),
        ("value.exp(x)", lambda n: {1: math, 2: np}[n]),
        ("value(x)", lambda n: kernel(lambda x, step=n: x + step)),
        ("value(x)", lambda n: numba.njit(lambda x: x + n)),
    ],
)
def test_the_key_follows_every_constant_and_nothing_else(body, make):
    first, again, other = (key_of(body, value=make(n)) for n in (1, 1, 2))
    assert first == again != other


def test_the_key_follows_the_simd_width(monkeypatch):
    before = key_of("spread(x)", spread=simd.spread)
    monkeypatch.setattr(simd, "WIDTH", 16)
    assert key_of("spread(x)", spread=simd.spread) != before


def test_no_key_of_our_kernels_holds_an_address():
    for kind in BUILT_IN:
        kind_of(kind)
    modules = [module for name, module in sys.modules.items() if name.startswith("gramline.")]
    values = [value for module in modules for value in vars(module).values()]
    kernels = [value for value in values if type(value) is type(hash_pieces)]
    assert len(kernels) > 100
    assert [each.__name__ for each in kernels if " at 0x" in repr(list(describe(each)))] == []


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

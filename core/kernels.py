"""The Numba decorator, with a cache keyed by each kernel's code and all that it calls.

Numba's own cache misses changes to a kernel called from another file, and then runs stale code.
It also loads the whole compiler before its first look-up, which a short command cannot afford.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from gramline.core.files import cache_folder, replacing
from gramline.core.progress import say

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compiles `function` on first use. It releases the GIL and follows IEEE arithmetic."""
    return _compile(function)


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise. Infinities still work."""
    return _compile(function, fastmath={"arcp", "contract", "nsz", "reassoc"})


def inline(function: F) -> F:
    """A small helper that is compiled into each kernel that calls it."""
    return _compile(function, inline="always")


def _compile(function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _Cache(dispatcher)
    return cast(F, dispatcher)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """One file for each compiled signature. A folder that cannot be written only costs time."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except Exception:  # Missing, damaged, or naming a type that has since moved.
            _announce_compiling()
            return None
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *compiled)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return
        with suppress(OSError), replacing(self._path(signature, compiled.codegen)) as draft:
            draft.write_bytes(serialize.dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path:
        types = [(str(t), getattr(t, "fields", "")) for t in getattr(signature, "args", signature)]
        machine = (sys.version, numba.__version__, np.__version__, codegen.magic_tuple())
        code = list(_describe(self._dispatcher, set()))
        key = xxhash.xxh3_128_hexdigest(
            repr((types, machine, numba.config.BOUNDSCHECK, code)).encode()
        )
        return cache_folder("kernels") / f"{self._dispatcher.__name__}-{key}"


@cache
def _announce_compiling() -> None:
    say("Compiling kernels for this machine. This happens once for each kind of work.")


def _describe(value: Any, seen: set[int]) -> Iterator[Any]:
    """Everything about `value` that is frozen into the machine code of a kernel that uses it."""
    if function := getattr(value, "py_func", None) or getattr(value, "_defn", None):
        options = getattr(value, "targetoptions", {}).items()
        yield [(name, sorted(v) if isinstance(v, set) else v) for name, v in sorted(options)]
        value = function
    if isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__, value.__defaults__
        if id(value) not in seen:
            seen.add(id(value))
            yield from _describe_code(value.__code__, value.__globals__, seen)
            for cell in value.__closure__ or ():
                yield from _describe(cell.cell_contents, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__name__, getattr(value, "_fields", None)
    elif isinstance(value, int | float | str | bytes | tuple | np.generic):
        yield value


def _describe_code(code: CodeType, scope: dict[str, Any], seen: set[int]) -> Iterator[Any]:
    describe = partial(_describe, seen=seen)
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, scope, seen)
        else:
            yield constant
    for value in map(scope.get, code.co_names):
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] not in ("numba", "numpy", "llvmlite"):
                for name in code.co_names:
                    yield from describe(vars(value).get(name))
        else:
            yield from describe(value)

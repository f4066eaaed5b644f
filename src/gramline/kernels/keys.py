"""What tells one compiled kernel from another: its arguments' types, and all the code in it."""

from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
import xxhash

from gramline.kernels.machine_code import platform

_SCALARS = (int, float, np.number, np.bool_, bytes, str, NoneType)
_COMPILER = ("numba", "numpy", "llvmlite")  # `platform` has their versions.


def type_of(value: Any) -> Any:
    """Equal only for values to which Numba gives the same type."""
    kind: Any = type(value)
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.writeable, flags.c_contiguous, flags.fnc
    if isinstance(value, tuple):
        return kind, *map(type_of, value)
    if kind is int and value >= 1 << 63:
        return np.uint64
    if isinstance(value, _SCALARS):
        return kind
    raise TypeError(f"A kernel takes arrays, numbers, bytes and tuples, not a {kind.__name__}.")


def digest(*values: Any) -> str:
    """A hash of kernels, types and constants, and of the platform."""
    described = list(_describe(values, set()))
    return xxhash.xxh3_128_hexdigest(repr((platform(), described)).encode())


def _describe(value: Any, seen: set[int]) -> Iterator[Any]:
    """Everything about `value` that is frozen into the machine code of a kernel that uses it."""
    if hasattr(type(value), "ingredients"):
        yield from _describe(value.ingredients, seen)
    elif isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__, value.__defaults__
        if id(value) not in seen:
            seen.add(id(value))
            yield from _describe_code(value.__code__, value.__globals__, seen)
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            yield from _describe(cells, seen)
    elif isinstance(value, dict):
        yield from _describe(tuple(sorted(value.items())), seen)
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, set):
        yield sorted(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__module__, value.__name__, getattr(value, "_fields", None)
    elif isinstance(value, (*_SCALARS, np.dtype)):
        yield value


def _describe_code(code: CodeType, scope: dict[str, Any], seen: set[int]) -> Iterator[Any]:
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, scope, seen)
        else:
            yield constant
    for value in map(scope.get, code.co_names):
        if not isinstance(value, ModuleType):
            yield from _describe(value, seen)
        elif value.__name__.partition(".")[0] not in _COMPILER:
            yield from _describe(tuple(map(vars(value).get, code.co_names)), seen)

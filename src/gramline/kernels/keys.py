"""What tells one compiled kernel from another: its arguments' types, and all the code in it."""

from collections.abc import Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
import xxhash

from gramline.kernels.machine_code import platform

_PLAIN_TYPES = (int, float, bytes, str, NoneType)
_COMPILER_PACKAGES = ("numba", "numpy", "llvmlite")  # `platform` has their versions.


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
    if isinstance(value, (*_PLAIN_TYPES, np.number, np.bool_)):
        return kind
    raise TypeError(f"A kernel takes arrays, numbers, bytes and tuples, not a {kind.__name__}.")


def digest(*values: Any) -> str:
    """A hash of kernels, types and constants, and of the platform."""
    return xxhash.xxh3_128_hexdigest(repr((platform(), list(describe(values)))).encode())


def describe(value: Any) -> Iterator[Any]:
    """Everything about `value` that is frozen into the machine code of a kernel that uses it."""
    return _describe(value, (), set())


def _describe(value: Any, names: tuple[str, ...], visited: set[Any]) -> Iterator[Any]:
    """Yields what identifies `value` itself, and then describes the `parts` that it is made of.

    `names` are the globals and attributes in the code that uses `value`. Of a module, only the
    attributes among those count.
    """
    parts: Any = ()
    if hasattr(type(value), "ingredients"):
        parts = value.ingredients
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not _is_compiler(value.__name__) and (value, names) not in visited:
            visited.add((value, names))
            parts = map(vars(value).get, names)
    elif isinstance(value, type):
        yield value.__module__, value.__name__, getattr(value, "_fields", None)
        parts = value if issubclass(value, Enum) else [getattr(value, "_field_defaults", None)]
    elif hasattr(value, "py_func"):  # A function under one of Numba's decorators.
        parts = value.py_func, value.targetoptions
    elif callable(value) and _is_compiler(getattr(value, "__module__", None) or ""):
        yield value.__module__, getattr(value, "__name__", value)
    elif isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if value not in visited:
            visited.add(value)
            names = _names_in(value.__code__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            parts = value.__code__, defaults, cells, *map(value.__globals__.get, names)
    elif hasattr(value, "__wrapped__"):
        parts = [value.__wrapped__]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        parts = value.co_consts
    elif isinstance(value, Enum):
        yield value.name
        parts = [value.value]
    elif isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", None)
        parts = value
    elif isinstance(value, dict | set | frozenset):
        parts = [sorted(value.items() if isinstance(value, dict) else value, key=repr)]
    elif isinstance(value, np.ndarray | np.generic):
        yield value.dtype, value.shape, value.strides, value.tobytes()
    else:
        yield value  # Its repr goes into the key. One with an address in it never matches again.
    for part in parts:
        if type(part) in _PLAIN_TYPES:
            yield part
        else:
            yield from _describe(part, names, visited)


def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return sum(map(_names_in, inner), code.co_names)


def _is_compiler(module: str) -> bool:
    return module.partition(".")[0] in _COMPILER_PACKAGES

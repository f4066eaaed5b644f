"""Functions that Numba compiles on first use, and that later processes run without Numba.

Importing Numba is half of a short command's time, and its own cache misses changes to a kernel
called from another file. So Numba is imported only to compile, and each kernel's machine code is
kept under a key made of all that went into it.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, cached_property, update_wrapper
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from gramline.core.files import cache_folder
from gramline.core.progress import say
from gramline.kernels import machine_code
from gramline.kernels.keys import digest, type_of

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_lock = threading.RLock()


def kernel(function: F) -> F:
    """Compiles `function` on first use. It releases the GIL and follows IEEE arithmetic.

    Python passes it arrays, numbers, bytes and tuples of those, by position.
    """
    return cast(F, _Kernel(function))


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise. Infinities still work."""
    return cast(F, _Kernel(function, fastmath={"arcp", "contract", "nsz", "reassoc"}))


def inline(function: F) -> F:
    """A small helper that is compiled into each kernel that calls it."""
    return cast(F, _Kernel(function, inline="always"))


def by_class(forms: Mapping[type, F]) -> F:
    """A helper for kernels, with one form for each class of its first argument."""
    return cast(F, _ByClass(forms))


def deferred(module: str, name: str) -> Any:
    """An extension of Numba, whose module is imported only to compile a kernel that uses it."""
    return _Deferred(module, name)


def specialized(function: F, *example: Any) -> F:
    """A kernel without the check of its arguments' types, which must be those of `example`."""
    return cast(F, cast(_Kernel, function).entry(example))


class _Lazy(ABC):
    """Stands in for one of Numba's objects, which is made when a kernel is compiled against it."""

    @property
    @abstractmethod
    def ingredients(self) -> tuple[Any, ...]:
        """What decides its machine code."""

    @abstractmethod
    def make(self) -> Any: ...

    @cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        self._made = self.make()  # Numba's types refer to it only weakly.
        cpu_target.target_context.refresh()
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._made)

    def __deepcopy__(self, memo: Any) -> "_Lazy":
        return self  # Numba copies the code that it inlines, with the globals that it names.


class _Kernel(_Lazy):
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        # Numba looks for these two names when it inlines.
        self.py_func, self.targetoptions = function, _OPTIONS | options
        self._entries: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.entry(arguments)(*arguments)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def entry(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """The machine code for arguments of these types."""
        types = type_of(arguments)
        if entry := self._entries.get(types):
            return entry
        with _lock:
            if types not in self._entries:
                path = cache_folder("kernels") / f"{self.py_func.__name__}-{digest(self, types)}"
                self._entries[types] = machine_code.load(path) or self._compile(arguments, path)
        return self._entries[types]

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return self.py_func, self.targetoptions

    def make(self) -> Any:
        return self._jit(no_cpython_wrapper=True)

    def _jit(self, **options: Any) -> Any:
        import numba

        return numba.njit(self.py_func, **self.targetoptions, **options)

    def _compile(self, arguments: tuple[Any, ...], path: Path) -> Callable[..., Any]:
        _announce_compiling()
        dispatcher = self._jit()
        signature = tuple(map(dispatcher.typeof_pyval, arguments))
        dispatcher.compile(signature)
        machine_code.save(dispatcher.overloads[signature], path)
        return cast(Callable[..., Any], dispatcher.overloads[signature].entry_point)


@cache
def _announce_compiling() -> None:
    say("Compiling kernels for this machine. This happens once, or ahead with `gramline compile`.")


class _ByClass(_Lazy):
    def __init__(self, forms: Mapping[type, Callable[..., Any]]) -> None:
        self._forms = forms

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return tuple(self._forms.items())

    def make(self) -> Any:
        from numba.extending import overload

        def function() -> None: ...

        @overload(function, strict=False)  # type: ignore[untyped-decorator]
        def choose(first: Any, *others: Any) -> Any:
            return self._forms[getattr(first, "instance_class", None) or first.box_type]

        return function


class _Deferred(_Lazy):
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return self._name, _source_of(self._module)

    def make(self) -> Any:
        return resolve_name(f"{self._module}:{self._name}")


@cache
def _source_of(module: str) -> bytes:
    spec = find_spec(module)
    assert spec and spec.origin, module
    return Path(spec.origin).read_bytes()

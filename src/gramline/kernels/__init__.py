"""Functions that Numba compiles on first use, and that later processes run without Numba.

Importing Numba is half of a short command's time, and Numba's cache misses changes to a kernel
called from another file. So Numba is imported only to compile, and each kernel's machine code is
cached under a key made of all that went into it.

With GRAMLINE_KERNEL_CACHE=0, or wherever the cache fails, kernels run through plain Numba. With
NUMBA_DISABLE_JIT=1 they run as Python, for debugging.
"""

import gc
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property, update_wrapper
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from gramline.core.files import cache_folder, writable_cache_folder
from gramline.core.progress import say
from gramline.kernels import machine_code
from gramline.kernels.interpreter import interpreted
from gramline.kernels.keys import digest, type_of

F = TypeVar("F", bound=Callable[..., Any])

_INTERPRETING = os.environ.get("NUMBA_DISABLE_JIT", "") not in ("", "0")
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_lock = threading.RLock()
_say_once = cache(say)


def kernel(function: F, **options: Any) -> F:
    """Compiles `function` on first use. It releases the GIL and follows IEEE arithmetic.

    Python passes it arrays, numbers, bytes and tuples of those, by position.
    """
    return cast(F, interpreted(function) if _INTERPRETING else _Kernel(function, options))


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise. Infinities still work."""
    return kernel(function, fastmath={"arcp", "contract", "nsz", "reassoc"})


def inline(function: F) -> F:
    """A small helper that is compiled into each kernel that calls it."""
    return kernel(function, inline="always")


def by_class(forms: Mapping[type, F]) -> F:
    """A helper for kernels, with one form for each class of its first argument."""
    if not _INTERPRETING:
        return cast(F, _ByClass(forms))
    functions = {cls: interpreted(form) for cls, form in forms.items()}
    return cast(F, lambda first, *others: functions[type(first)](first, *others))


def compiled_from(module: str) -> Callable[[F], F]:
    """Declares a function for kernels that `module` defines, under the same name, in LLVM's terms.

    That module is imported only to compile. The decorated body is what runs as Python.
    """

    def declare(function: F) -> F:
        return function if _INTERPRETING else cast(F, _Intrinsic(function, module))

    return declare


def specialized(function: F, *example: Any) -> F:
    """A kernel without the check of its arguments' types, which must be those of `example`."""
    return function if _INTERPRETING else cast(F, cast(_Kernel, function).entry(example))


def uses_cache() -> bool:
    """Whether compiled kernels are to be kept for later processes."""
    return not _INTERPRETING and os.environ.get("GRAMLINE_KERNEL_CACHE") != "0"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that looking for garbage takes a seventh of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        # Numba looks for these two names when it inlines.
        self.py_func, self.targetoptions = function, _OPTIONS | options
        self._entries: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.entry(arguments)(*arguments)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return self.py_func, self.targetoptions

    def make(self) -> Any:
        import numba

        return numba.njit(self.py_func, **self.targetoptions, no_cpython_wrapper=True)

    def entry(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """The machine code for arguments of these types."""
        types = type_of(arguments)
        if entry := self._entries.get(types):
            return entry
        with _lock:
            if types not in self._entries:
                self._entries[types] = self._load(types) or self._compile(arguments)
        return self._entries[types]

    def _file_name(self, types: Any) -> str:
        return f"{self.py_func.__name__}-{digest(self, types)}"

    def _load(self, types: Any) -> Callable[..., Any] | None:
        """The cached machine code. If the cache is read-only, it may be in the stand-in."""
        if not uses_cache():
            return None
        for folder in (cache_folder, writable_cache_folder):
            # After any fault the kernel is compiled again, which reports a fault that lasts.
            with suppress(Exception):
                return machine_code.load(folder("kernels") / self._file_name(types))
        return None

    @_collector_paused()
    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        import numba

        advice = " Each is compiled once, on first use or by `gramline compile`."
        _say_once(f"Compiling the kernels that this work needs.{advice if uses_cache() else ''}")
        signature = tuple(map(numba.typeof, arguments))
        dispatcher: Callable[..., Any] = numba.njit(signature, **self.targetoptions)(self.py_func)
        if uses_cache():
            try:
                path = writable_cache_folder("kernels") / self._file_name(type_of(arguments))
                if machine_code.save(dispatcher, path):
                    return machine_code.load(path)
            except Exception as error:  # The cache uses private parts of Numba, which may change.
                reason = getattr(error, "strerror", None) or type(error).__name__
                _say_once(
                    f"Kernels cannot be cached in {cache_folder('kernels')} ({reason}), "
                    "so the next process will compile them again."
                )
        return dispatcher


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


class _Intrinsic(_Lazy):
    def __init__(self, declaration: Callable[..., Any], module: str) -> None:
        self._declaration, self._module = declaration, module

    @property
    def ingredients(self) -> tuple[Any, ...]:
        # The defining module may import constants, such as WIDTH, from the declaring one.
        scope = self._declaration.__globals__
        constants = {name: scope[name] for name in scope if name.isupper() and name[0] != "_"}
        return self._declaration.__name__, _source_of(self._module), constants

    def make(self) -> Any:
        return resolve_name(f"{self._module}:{self._declaration.__name__}")


@cache
def _source_of(module: str) -> bytes:
    spec = find_spec(module)
    assert spec and spec.origin, module
    return Path(spec.origin).read_bytes()

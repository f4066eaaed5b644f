"""Keeping to the memory limit: refusing work that cannot fit, and giving freed memory back."""

from gramline.core.errors import InputError
from gramline.core.limits import TIGHT_BYTES, limits
from gramline.core.resident import resident, trim_allocators

_RUNTIME_BYTES = 160 << 20  # Python, compiled kernels, and the batches that are being read.
_CODE_BYTES = 48 << 20  # The pages of libraries that stay in use.


class TooLarge(InputError):
    """The work does not fit in the memory limit. The data is not at fault."""


def spare_memory() -> int:
    """The part of the memory limit that large arrays may take."""
    return max(limits().memory - _RUNTIME_BYTES, limits().memory // 3)


def free_memory() -> int:
    """What can still be allocated now. It varies between runs, so no result may depend on it."""
    if (ceiling := limits().ceiling) is None:
        return spare_memory()
    return ceiling - _CODE_BYTES - resident().allocated


def usable_memory() -> int:
    """The spare memory, or what is free now if that is less."""
    return max(min(spare_memory(), free_memory()), 0)


def check_fits(size: int, what: str, remedy: str, available: int | None = None) -> None:
    """Refuses data of `size` bytes that must be held whole, if that is more than `available`.

    `what` names it in the plural, as in "80,000 distinct words", and `remedy` completes
    "Raise memory, or ...". `available` is the spare memory by default.
    """
    limit = limits().total_memory
    available = spare_memory() if available is None else available
    if size > available:
        needed = size + limit - available
        raise TooLarge(
            f"{what} do not fit in {limit >> 20:,}MB: they need about {(needed >> 20) + 1:,}MB. "
            f"Raise memory, or {remedy}."
        )


def check_free(size: int, what: str, remedy: str) -> None:
    """As `check_fits`, for `size` bytes on top of all that is held now."""
    if size > free_memory():
        trim_allocators()
        check_fits(size, what, remedy, free_memory())


def release_freed() -> None:
    """Gives back the memory that Arrow, NumPy and DuckDB have freed, if the limit is tight.

    Each keeps what it freed, where the others cannot use it. That is quick to use again, so it is
    left alone under a generous limit. This is called where one stage of work gives way to the
    next: around a pass over a dataset, around a DuckDB connection, and before an iterative fit.
    """
    if limits().memory < TIGHT_BYTES:
        trim_allocators()

"""Results kept from one call to the next, so that planning costs little more as a store grows.

Arguments are compared with `==`, which is quick where they hold the very same objects, as two
snapshots of a ledger do. So the functions must depend on their arguments alone, and nobody may
change an argument or a result in place.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

CALLS_KEPT = 12  # For each function.
LEAST_ROWS = 3  # A shorter pass is not kept, as it would only push out a longer one.
_FEW_ROWS = 256  # Working out so many again is cheaper than looking for a better match.


@dataclass
class _Call:
    arguments: tuple[Any, ...]
    result: Any


def remembered(function: Callable[P, R]) -> Callable[P, R]:
    """Like `lru_cache`, for arguments that cannot be hashed. Put the small ones first."""
    calls: deque[_Call] = deque(maxlen=CALLS_KEPT)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        given = (*arguments, keywords)
        for earlier in calls.copy():
            if earlier.arguments == given:
                earlier.arguments = given  # Next time, they may well be these very objects.
                return earlier.result  # type: ignore[no-any-return]
        result = function(*arguments, **keywords)
        calls.appendleft(_Call(given, result))
        return result

    return call


class _Pass(NamedTuple):
    """One call of `each` or `chained`."""

    columns: tuple[Sequence[Any], ...]
    shared: tuple[Any, ...]
    results: list[Any]


_passes: dict[Callable[..., Any], deque[_Pass]] = defaultdict(lambda: deque(maxlen=CALLS_KEPT))
_lock = threading.RLock()


def each(
    function: Callable[..., R], *columns: Sequence[Any], shared: tuple[Any, ...] = ()
) -> list[R]:
    """`function(*shared, *row)` for each row of the columns.

    Rows at the start that an earlier call also began with are not worked out again.
    """
    if len(columns[0]) < LEAST_ROWS:
        return [function(*shared, *row) for row in zip(*columns, strict=True)]
    with _lock:
        results = _known(function, columns, shared)
        rows = zip(*(column[len(results) :] for column in columns), strict=True)
        results += [function(*shared, *row) for row in rows]
        _passes[function].appendleft(_Pass(columns, shared, results))
        return results.copy()


def chained(function: Callable[..., R], first: R, *columns: Sequence[Any]) -> list[R]:
    """`function(previous, *row)` for each row, where `previous` is the last result, or `first`."""
    with _lock:
        results = _known(function, columns, (first,))
        for row in zip(*(column[len(results) :] for column in columns), strict=True):
            results.append(function(results[-1] if results else first, *row))
        _passes[function].appendleft(_Pass(columns, (first,), results))
        return results.copy()


def _known(
    function: Callable[..., Any], columns: tuple[Sequence[Any], ...], shared: tuple[Any, ...]
) -> list[Any]:
    """The results for the first rows, from the earlier pass that began with most of them."""
    best: list[Any] = []
    passes = _passes[function]
    for place, earlier in enumerate(passes):
        if earlier.shared == shared:
            same = min(map(_same_start, earlier.columns, columns))
            if same > len(best):
                best = earlier.results[:same]
            if same and len(columns[0]) - same <= _FEW_ROWS:
                if len(earlier.results) - same <= _FEW_ROWS:
                    del passes[place]  # The new pass will serve in its place.
                break
    return best


def _same_start(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How many items at the start are equal."""
    shorter = min(len(one), len(other))
    start = max(shorter - _FEW_ROWS, 0)
    if one[:start] != other[:start]:  # Comparing whole lists is far quicker than item by item.
        start = 0
    differing_places = compress(count(start), map(ne, one[start:], other[start:]))
    return next(differing_places, shorter)

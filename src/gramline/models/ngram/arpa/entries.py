"""The lines of a section: a log10 probability, n words, and perhaps a backoff."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import ByteArray, Float32Array, Int32Array, Int64Array, strings_from
from gramline.kernels import kernel
from gramline.models.common.language.trie import MINUS_INFINITY, MOST_BACKOFF, ZERO
from gramline.models.ngram.arpa.sections import Piece, quoted
from gramline.models.text.tokens import Tokens, split

_ROUNDING = 1e-3  # IRSTLM's probabilities can round to just above 1.
_MOST_EXPONENT = 64
_POWERS = 10.0 ** np.arange(-_MOST_EXPONENT, _MOST_EXPONENT + 1)
_INF = int.from_bytes(b"inf")
_LOWER_CASE = 32  # The bit that makes an ASCII letter small.


class Entries(NamedTuple):
    words: Tokens  # n for each entry.
    log_probs: Float32Array
    backoffs: Float32Array


def parse(piece: Piece) -> Entries:
    text = strings_from(np.frombuffer(piece.text, np.uint8), np.array([0, len(piece.text)]))
    fields = split(text, "whitespace")
    size = len(fields.lines) - 1
    # Only lines with all their fields write words, so there are never more words than fields.
    spans = np.empty((min(size * piece.n, len(fields.spans)), 2), np.int32)
    log_probs, backoffs = np.empty(size, np.float32), np.empty(size, np.float32)
    done = _parse(fields.data, fields.spans, fields.lines, piece.n, spans, log_probs, backoffs)
    if done < size:
        start = fields.spans[fields.lines[done], 0]
        line = piece.text[start : fields.spans[fields.lines[done + 1] - 1, 1]]
        raise piece.error(
            start,
            f"expected a log10 probability of at most 0, {piece.n} word{'s' * (piece.n > 1)} and "
            f"perhaps a backoff, but found {quoted(line)}.",
        )
    return Entries(fields._replace(spans=spans), log_probs, backoffs)


@kernel
def _parse(
    data: ByteArray,
    fields: Int32Array,
    lines: Int64Array,
    n: int,
    words: Int32Array,
    log_probs: Float32Array,
    backoffs: Float32Array,
) -> int:
    """Gives how many lines were read, which is fewer than all if one is wrong."""
    for line in range(log_probs.size):
        first, last = lines[line], lines[line + 1] - 1
        if not n <= last - first <= n + 1:
            return line
        log_prob, backoff = _number(data, fields[first, 0], fields[first, 1]), 0.0
        if last - first > n:
            backoff = _number(data, fields[last, 0], fields[last, 1])
        if not (log_prob <= _ROUNDING and backoff <= MOST_BACKOFF):
            return line
        log_probs[line] = min(log_prob, 0.0) if log_prob > MINUS_INFINITY else ZERO
        backoffs[line] = backoff if backoff > MINUS_INFINITY else ZERO
        for i in range(n):
            word, field = np.uint64(line * n + i), np.uint64(first + 1 + i)
            words[word, 0], words[word, 1] = fields[field, 0], fields[field, 1]
    return log_probs.size


@kernel
def _number(data: ByteArray, start: int, stop: int) -> float:
    """A decimal number with an optional exponent, or `-inf`. Anything else is NaN."""
    negative = data[start] == ord("-")
    at = start + (negative or data[start] == ord("+"))
    mantissa = digits = exponent = 0
    point = -1  # How many digits come before the decimal point, once it is met.
    while at < stop:
        digit = data[np.uint64(at)] - ord("0")
        if 0 <= digit <= 9:
            if mantissa < 10**17:
                mantissa = 10 * mantissa + digit
            else:
                exponent += 1
            digits += 1
        elif digit == ord(".") - ord("0") and point < 0:
            point = digits
        else:
            break
        at += 1
    if point >= 0:
        exponent -= digits - point
    if not digits:
        letters = 0
        if stop - at == 3 and point < 0:
            for i in range(at, stop):
                letters = letters << 8 | data[i] | _LOWER_CASE
        return -np.inf if negative and letters == _INF else np.nan
    if at < stop:
        if data[at] | _LOWER_CASE != ord("e") or at + 1 == stop:
            return np.nan
        sign = -1 if data[at + 1] == ord("-") else 1
        at += 1 + (sign < 0 or data[at + 1] == ord("+"))
        written = 0
        for i in range(at, stop):
            if not ord("0") <= data[i] <= ord("9"):
                return np.nan
            written = min(10 * written + data[i] - ord("0"), 10**8)
        if at == stop:
            return np.nan
        exponent += sign * written
    value = mantissa * _POWERS[min(max(exponent, -_MOST_EXPONENT), _MOST_EXPONENT) + _MOST_EXPONENT]
    return float(-value if negative else value)

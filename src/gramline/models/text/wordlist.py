"""Lists of words, one a line, as `word [count] [tag]`: the form of jieba's and SymSpell's files."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array
from gramline.core.errors import InputError
from gramline.core.memory import check_fits
from gramline.models.dataset import Dataset
from gramline.models.roles import Role

LONGEST_ENTRY = 100
_LEAST_COUNTED_SHARE = 0.8  # A file is a word list if this share of its lines has a count.

_COUNT = r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_TAG = r"[A-Za-z_]+"
_ENTRY = rf"^(?P<word>.+?)(?:[ \t]+(?P<count>{_COUNT})(?:[ \t]+{_TAG})?)?$"
# Without a count before it, only a word in another script shows that what follows is a tag.
_TAG_ALONE = r"^([^ \t]*\p{Han})[ \t]+[a-z]{1,4}$"
_COUNTED = rf"^[^ \t]+[ \t]+{_COUNT}([ \t]+{_TAG})?$"
_BYTES_PER_ENTRY = 200  # While a model is built on the list.


class WordList(NamedTuple):
    words: pa.Array  # They may hold spaces, and may repeat.
    counts: Float64Array  # NaN where a line gives none.

    def plus(self, other: "WordList") -> "WordList":
        words = pa.concat_arrays([self.words, other.words])
        return WordList(words, np.append(self.counts, other.counts))


NO_WORDS = WordList(pa.array([], pa.string()), np.zeros(0))


def is_word_list(data: Dataset) -> bool:
    """Whether nearly all of the first lines are one word and its count, as no prose is."""
    for texts in data.column("text"):
        lines = _lines(texts)
        if used := np.count_nonzero(pc.binary_length(lines)):
            counted = pc.match_substring_regex(lines, _COUNTED).true_count
            return bool(counted >= _LEAST_COUNTED_SHARE * used)
    return False


def read_word_list(data: Dataset, path: str | None) -> WordList:
    """The list in the file that a parameter names."""
    if not path:
        return NO_WORDS
    return parse_word_list(data.read_file(path, [Role("text")]), path)


def parse_word_list(data: Dataset, source: str) -> WordList:
    words, counts, lines_read = [NO_WORDS.words], [NO_WORDS.counts], 0
    for texts in data.column("text"):
        lines = _lines(texts)
        entries = pc.extract_regex(pc.replace_substring_regex(lines, _TAG_ALONE, r"\1"), _ENTRY)
        word, count = (pc.struct_field(entries, name).fill_null("") for name in ("word", "count"))
        numbers = pc.if_else(pc.equal(count, ""), "nan", count).cast(pa.float64()).to_numpy()
        lengths = pc.utf8_length(word).to_numpy()
        problems = {
            "a count must be from 0 to 1e18": (numbers < 0) | (numbers > 1e18),
            f"a word can have at most {LONGEST_ENTRY} characters": lengths > LONGEST_ENTRY,
            "a word cannot hold a tab or a control character": np.asarray(
                pc.match_substring_regex(word, r"\p{Cc}")
            ),
        }
        for problem, wrong in problems.items():
            if wrong.any():
                line = int(wrong.argmax())
                raise InputError(
                    f"{source}, line {lines_read + line + 1}: {lines[line].as_py()[:60]!r} is "
                    f"not an entry, since {problem}. Write each line as: word [count] [tag]."
                )
        words.append(word.filter(lengths > 0))
        counts.append(numbers[lengths > 0])
        lines_read += len(lines)
        size = sum(map(len, words))
        check_fits(size * _BYTES_PER_ENTRY, f"{source}: {size:,} entries", "shorten the list")
    return WordList(pa.concat_arrays(words), np.concatenate(counts))


def _lines(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.split_pattern(texts.fill_null(""), "\n").flatten())

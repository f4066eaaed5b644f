"""From an ARPA file to a trie."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.errors import InputError
from gramline.core.progress import quantity, track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.language.assembly import Block, Listed, assemble_listed, fill_prefixes
from gramline.models.common.language.trie import ZERO, Trie, chunks, ngrams_of
from gramline.models.counting.corpus import check_vocabulary
from gramline.models.ngram.arpa.entries import parse
from gramline.models.ngram.arpa.sections import Piece, open_sections, quoted
from gramline.models.text.sentences import BOS, EOS, MARKS, UNK, sorted_words
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

MISSING_UNK = -100.0  # The log10 probability of <unk> in a file that lacks it, as in KenLM.
_UNIGRAM_LINE_BYTES = 64  # A generous mean for the line of a unigram.


class _Parsed(NamedTuple):
    """The n-grams of one piece of the file."""

    piece: Piece  # With at most one byte of its text: an empty piece ends a section.
    listed: Listed


def read_trie(path: Path) -> tuple[Trie, pa.Array, list[str]]:
    """The file's trie, its words, and notes for the user."""
    sizes, pieces = open_sections(path)
    spill = Spill()
    unigram_pieces = _unigram_pieces(pieces, sizes[0])
    words, file_words = _vocabulary(unigram_pieces)
    read = partial(_read, Vocabulary.of(file_words), len(sizes), spill)
    parsed = list(parallel_map(read, unigram_pieces))
    if (unigrams := sum(map(_line_count, parsed))) != sizes[0]:
        last = unigram_pieces[-1] if unigram_pieces else Piece(path, n=1, line=1, text=b"")
        raise _miscounted(last, unigrams, sizes[0])
    longer = track(parallel_map(read, pieces), "Converting", _line_count, "line")
    parsed += _checked_against(sizes, longer)
    listed = [ngrams.listed for ngrams in parsed]
    trie = assemble_listed(len(words), len(sizes), listed, spill)
    _check_distinct(path, trie, listed, words)
    notes = []
    for word, log_prob in {UNK: MISSING_UNK, BOS: ZERO, EOS: ZERO}.items():
        if np.isnan(trie.log_probs[word]):
            trie.log_probs[word] = log_prob
            if word == UNK:
                notes.append(f"The file has no {MARKS[word]}, so it scores {log_prob:g}.")
    fill_prefixes(trie)
    if not ends_sentences(trie):
        notes.append("The file gives </s> no probability, so the ends of lines are not scored.")
    return trie, words, notes


def ends_sentences(trie: Trie) -> bool:
    return bool(trie.log_probs[EOS] > ZERO or EOS in trie.words[trie.levels[1] :])


def _line_count(ngrams: _Parsed) -> int:
    return len(ngrams.listed.log_probs)


def _unigram_pieces(pieces: Iterator[Piece], announced: int) -> list[Piece]:
    """They are all held as text, so a file must not bring far more than it announced."""
    check_vocabulary(announced)
    held, size = [], 0
    for piece in takewhile(lambda piece: piece.text, pieces):
        size += len(piece.text)
        check_vocabulary(size // _UNIGRAM_LINE_BYTES)
        held.append(piece)
    return held


def _vocabulary(unigrams: list[Piece]) -> tuple[pa.Array, pa.Array]:
    """The model's words, and the same as the file spells them."""
    for piece in unigrams:
        try:
            piece.text.decode()
        except UnicodeDecodeError as error:
            problem = "the text is not UTF-8. Convert it with iconv."
            raise piece.error(error.start, problem) from None
    listed = pa.chunked_array([parse(piece).words.strings() for piece in unigrams], pa.string())
    # Some toolkits write the unknown word in capitals.
    capitals = pc.index(listed, "<unk>").as_py() < 0
    reserved = pa.array(["<UNK>" if capitals else MARKS[UNK], *MARKS[1:]])
    distinct = pc.unique(pa.chunked_array([reserved, *listed.chunks]))
    file_words, _ = sorted_words(distinct, np.arange(len(distinct)))
    return pa.concat_arrays([pa.array(MARKS[:1]), file_words[1:]]), file_words


def _read(vocabulary: Vocabulary, order: int, spill: Spill, piece: Piece) -> _Parsed:
    words, log_probs, backoffs = parse(piece)
    ids = vocabulary.find(words)
    if ids.min(initial=0) == UNKNOWN:
        start, stop = words.spans[np.argmin(ids)]
        word = quoted(piece.text[start:stop])
        raise piece.error(start, f"the word {word} is not among the 1-grams.")
    block = Block.of(ids.reshape(-1, piece.n), spill)
    backoffs = spill.copy(backoffs if piece.n < order else backoffs[:0])
    listed = Listed(piece.n, block, spill.copy(log_probs), backoffs)
    return _Parsed(piece._replace(text=piece.text[:1]), listed)


def _checked_against(sizes: list[int], parsed: Iterable[_Parsed]) -> Iterator[_Parsed]:
    """Stops at a section that has more or fewer n-grams than the file announced."""
    count = 0
    for ngrams in parsed:
        count += _line_count(ngrams)
        announced, ends_section = sizes[ngrams.piece.n - 1], not ngrams.piece.text
        if count > announced or (ends_section and count < announced):
            raise _miscounted(ngrams.piece, count, announced)
        if ends_section:
            count = 0
        yield ngrams


def _check_distinct(path: Path, trie: Trie, listed: list[Listed], words: pa.Array) -> None:
    for n in range(1, trie.order + 1):
        nodes = [ngrams.block.nodes for ngrams in listed if ngrams.n == n]
        filled = sum(np.count_nonzero(trie.log_probs[span] <= 0) for span in chunks(trie.level(n)))
        if filled < sum(map(len, nodes)):
            node = trie.levels[n - 1] + np.bincount(np.concatenate(nodes)).argmax()
            ngram = words.take(ngrams_of(trie.frozen(), n, slice(node, node + 1))[0]).to_pylist()
            raise InputError(
                f"{path}: the section \\{n}-grams: lists "
                f"{quoted(' '.join(ngram).encode())} more than once. Remove the others."
            )


def _miscounted(piece: Piece, count: int, announced: int) -> InputError:
    amount = f"only {count:,}" if count < announced else "more"
    return piece.error(
        len(piece.text),
        f"\\data\\ announces {quantity(announced, 'n-gram')}, but there are {amount}.",
    )

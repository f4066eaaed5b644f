"""From an ARPA file to a model."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float32Array
from gramline.core.errors import InputError
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.contract import State
from gramline.models.counting.corpus import check_vocabulary
from gramline.models.ngram.arpa.entries import ZERO, parse
from gramline.models.ngram.arpa.sections import Piece, open_sections, quoted
from gramline.models.ngram.assembly import Block, assemble, score_last
from gramline.models.ngram.model import Ngram
from gramline.models.ngram.params import NgramParams
from gramline.models.ngram.scoring import score_ids
from gramline.models.ngram.trie import Trie, chunks, ngrams_of
from gramline.models.text.sentences import EOS, MARKS, UNK, sorted_words
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

MISSING_UNK = -100.0  # As in KenLM.


class _Listed(NamedTuple):
    piece: Piece  # Without its text.
    block: Block
    log_probs: Float32Array
    backoffs: Float32Array


def read_arpa(path: Path) -> Ngram:
    sizes, pieces = open_sections(path)
    space, state = Spill(), State()
    unigrams = list(takewhile(lambda piece: piece.text, _limited(pieces, sizes[0])))
    words, spelt = _vocabulary(unigrams)
    read = partial(_read, Vocabulary.of(spelt), len(sizes), space)
    listed = list(parallel_map(read, unigrams))
    if (found := sum(len(own.log_probs) for own in listed)) != sizes[0]:
        last = unigrams[-1] if unigrams else Piece(path, 1, 1, b"")
        raise _miscounted(last, found, sizes[0])
    later = track(parallel_map(read, pieces), "Converting", lambda own: len(own.log_probs), "lines")
    listed += _counted(later, sizes)
    trie = assemble(len(words), len(sizes), [own.block for own in listed], space)
    _fill(trie, listed, words)
    for mark, log_prob in enumerate((MISSING_UNK, ZERO, ZERO)):
        if np.isnan(trie.log_probs[mark]):
            trie.log_probs[mark] = log_prob
            if mark in (UNK, EOS):
                state.notes.append(f"The file has no {MARKS[mark]}, so it scores {log_prob:g}.")
    _fill_prefixes(trie.frozen(), trie.log_probs)
    params = NgramParams(order=len(sizes), tokenizer="whitespace")
    return Ngram.of(trie, words, params, state)


def _limited(pieces: Iterator[Piece], unigrams: int) -> Iterator[Piece]:
    """The unigrams are held as text, so a file must not bring far more than it announced."""
    check_vocabulary(unigrams)
    held = 0
    for piece in pieces:
        held += len(piece.text)
        check_vocabulary(held // 64)
        yield piece


def _vocabulary(unigrams: list[Piece]) -> tuple[pa.Array, pa.Array]:
    """The model's words, and the same as the file spells them."""
    for piece in unigrams:
        try:
            piece.text.decode()
        except UnicodeDecodeError as error:
            raise piece.error(
                error.start, "the text is not UTF-8. Convert it with iconv."
            ) from None
    own = pa.chunked_array([parse(piece).words.strings() for piece in unigrams], pa.string())
    # Some toolkits write the unknown word in capitals.
    capitals = pc.index(own, "<unk>").as_py() < 0
    marks = pa.array(["<UNK>" if capitals else MARKS[UNK], *MARKS[1:]])
    distinct = pc.unique(pa.chunked_array([marks, *own.chunks]))
    spelt, _ = sorted_words(distinct, np.arange(len(distinct)))
    return pa.concat_arrays([pa.array(MARKS[:1]), spelt[1:]]), spelt


def _read(vocabulary: Vocabulary, order: int, space: Spill, piece: Piece) -> _Listed:
    words, log_probs, backoffs = parse(piece)
    ids = vocabulary.find(words)
    if ids.min(initial=0) == UNKNOWN:
        raise _unlisted(piece, words, int(np.argmin(ids)))
    block = Block.of(ids.reshape(-1, piece.n), space)
    backoffs = space.copy(backoffs if piece.n < order else backoffs[:0])
    return _Listed(piece._replace(text=piece.text[:1]), block, space.copy(log_probs), backoffs)


def _counted(listed: Iterable[_Listed], sizes: list[int]) -> Iterator[_Listed]:
    found = 0
    for own in listed:
        found += len(own.log_probs)
        announced = sizes[own.piece.n - 1]
        if found > announced or (not own.piece.text and found < announced):
            raise _miscounted(own.piece, found, announced)
        if not own.piece.text:
            found = 0
        yield own


def _fill(trie: Trie, listed: list[_Listed], words: pa.Array) -> None:
    """Puts the values in their nodes. Those that the file does not list get NaN."""

    def put(own: _Listed) -> None:
        start = trie.levels[own.piece.n - 1]
        trie.log_probs[start:][own.block.nodes] = own.log_probs
        if len(own.backoffs):
            trie.backoffs[start:][own.block.nodes] = own.backoffs

    trie.log_probs.fill(np.nan)
    list(parallel_map(put, listed))
    for n in range(1, trie.order + 1):
        nodes = [own.block.nodes for own in listed if own.piece.n == n]
        filled = sum(np.count_nonzero(trie.log_probs[own] <= 0) for own in chunks(trie.level(n)))
        if filled < sum(map(len, nodes)):
            node = trie.levels[n - 1] + np.bincount(np.concatenate(nodes)).argmax()
            ngram = words.take(ngrams_of(trie.frozen(), n, slice(node, node + 1))[0]).to_pylist()
            raise InputError(
                f"{listed[0].piece.path}: the section \\{n}-grams: lists "
                f"{quoted(' '.join(ngram).encode())} more than once. Remove the others."
            )


def _fill_prefixes(trie: Trie, log_probs: Float32Array) -> None:
    """A prefix that the file leaves out gets the probability that backing off would give it."""
    for n in range(2, trie.order):
        for own in chunks(trie.level(n)):
            if len(blank := np.flatnonzero(np.isnan(log_probs[own]))):
                contexts = trie.first[trie.levels[n - 2] : trie.levels[n - 1]]
                parents = np.searchsorted(contexts, (own.start + blank).astype(np.uint32), "right")
                suffixes = ngrams_of(trie, n, own)[blank, 1:]
                shorter = score_last(partial(score_ids, trie), suffixes)
                log_probs[own][blank] = trie.backoffs[trie.levels[n - 2] + parents - 1] + shorter


def _unlisted(piece: Piece, words: Tokens, index: int) -> InputError:
    start, stop = words.spans[index]
    return piece.error(
        start, f"the word {quoted(piece.text[start:stop])} is not among the 1-grams."
    )


def _miscounted(piece: Piece, found: int, announced: int) -> InputError:
    amount = f"only {found:,}" if found < announced else "more"
    return piece.error(
        len(piece.text), f"\\data\\ announces {announced:,} n-grams, but there are {amount}."
    )

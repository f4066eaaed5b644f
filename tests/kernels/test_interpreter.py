"""With NUMBA_DISABLE_JIT=1, kernels run as Python and give what they give when compiled."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import gramline
from gramline.demo.samples import bitext, languages
from gramline.kernels import by_class, intrinsics, kernel, simd
from gramline.kernels.hashing import hash_pieces, hash_pieces_twice
from gramline.models.text.tokens import split


class Doubled(NamedTuple):
    values: np.ndarray


def plain_at(column, i):
    return column[i]


def doubled_at(column, i):
    return 2 * column.values[i]


at = by_class({np.ndarray: plain_at, Doubled: doubled_at})


@kernel
def arithmetic(data):
    byte, word = data[0], np.uint64(2**63 + 5)
    data[1] += byte
    data[2] = -3
    widened = byte + byte, byte << 8, byte - 255, at(data, 0), at(Doubled(data), 0)
    return widened, word + word, word >> 1, word + 1, np.float32(0.1) * 0.1, 1 / (byte - byte)


@kernel
def instructions(data):
    intrinsics.prefetch(data, 10**6)
    word = intrinsics.load_word(data, 3)
    intrinsics.store_word(data, 9, ~word)
    intrinsics.increment(data, 1)
    in_range = intrinsics.bytes_between(data, 2, 40, 130)
    return word, in_range, intrinsics.count_ones(word), intrinsics.fused(0.1, 10.0, -1.0)


@kernel
def vectors(floats, starts):
    lanes = simd.as_lanes(floats)
    first = total = lanes[0]
    total += lanes[1] * 2 - 1
    lanes[0] = simd.larger(first, 3) / simd.spread(4)
    lanes[1] = simd.shared_bits(first, total)
    lanes[2] = simd.gather(floats.ravel(), starts, 1)[5] + first
    bits = simd.exceeding(total, simd.spread(20))
    return bits, simd.lowest_lane(bits), lanes.size, lanes.shape


def exact_results():
    data = (np.arange(80) * 37 + 200).astype(np.uint8)
    floats = np.arange(24, dtype=np.float32).reshape(3, simd.WIDTH)
    returned = arithmetic(data), instructions(data), vectors(floats, np.arange(simd.WIDTH) * 2)
    hashes, offsets = np.arange(12, dtype=np.uint64).reshape(3, 4), np.array([0, 0, 7, 30, 80])
    hash_pieces(data, offsets, hashes[0])
    hash_pieces_twice(data, offsets, hashes[1], hashes[2])
    texts = pa.array(["l'été, 3.14 <s> 中文\n" * 4, None])
    tokens = [split(texts, rule).lists().to_pylist() for rule in ("word", "whitespace", "char")]
    return repr(returned), data.tolist(), floats.tolist(), hashes.tolist(), tokens


def model_results():
    sentences, pairs = languages.rows(12), bitext.rows(4)
    scores = gramline.train("ngram", sentences, order=3).apply(languages.rows(3, seed=1))
    links = gramline.train("aligner", pairs).apply(pairs.drop_columns("links"))
    return scores["log10_prob"].to_pylist(), links["links"].to_pylist()


def test_kernels_give_the_same_results_as_python():
    program = (
        "import pickle, sys; from test_interpreter import exact_results, model_results\n"
        "sys.stdout.buffer.write(pickle.dumps((exact_results(), model_results())))\n"
        "assert 'numba' not in sys.modules"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-B", "-c", program]
    output = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment)
    exact, (scores, links) = pickle.loads(output)
    assert exact == exact_results()
    compiled_scores, compiled_links = model_results()
    np.testing.assert_allclose(scores, compiled_scores, rtol=1e-6)
    assert links == compiled_links

"""CTC decoding under a 4-gram model, beside pyctcdecode and flashlight-text.

All three read the same ARPA model, and run on one thread. Gramline and pyctcdecode have their
default settings. flashlight-text has no defaults, so its weights are the best of a grid on the dev
set, and its beam is Gramline's.
"""

import json
import logging
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Row

import gramline
from gramline.models.decoding.error_rates import WER, error_statistics
from gramline.models.decoding.labels import Labels
from gramline.models.decoding.options import DecodeOptions

FLASHLIGHT_WEIGHTS = {"lm_weight": 2.5, "word_score": 3.0}


def pyctcdecode(labels, arpa, words):
    from pyctcdecode import build_ctcdecoder

    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
    return build_ctcdecoder(labels, str(arpa)).decode


def flashlight(labels, arpa, words, weights=FLASHLIGHT_WEIGHTS):
    from flashlight.lib.text import decoder as peer
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    dictionary, space = Dictionary([*words, "<unk>"]), labels.index("|")
    model, trie = KenLM(str(arpa), dictionary), peer.Trie(len(labels), space)
    for number, word in enumerate(words):
        if set(word) <= set(labels):
            score = model.score(model.start(False), number)[1]
            trie.insert([*map(labels.index, word), space], number, score)
    trie.smear(peer.SmearingMode.MAX)
    ours = DecodeOptions()
    options = peer.LexiconDecoderOptions(
        beam_size=ours.beam_size,
        beam_size_token=len(labels),
        beam_threshold=ours.beam_width,
        unk_score=-np.inf,
        sil_score=0,
        log_add=False,
        criterion_type=peer.CriterionType.CTC,
        **weights,
    )
    decoder = peer.LexiconDecoder(options, trie, model, space, 0, len(words), [], False)

    def decode(frames):
        best = decoder.decode(frames.ctypes.data, *frames.shape)[0]
        return " ".join(words[number] for number in best.words if number >= 0)

    return decode


def word_error_rate(rows, transcripts, labels):
    references = rows["text"].combine_chunks()
    counts = error_statistics(references, pa.array(transcripts), Labels.of(labels, None))
    return f"WER {WER.of({name: each.sum() for name, each in counts.items()}):.3f}"


def run(bench):
    if bench.size == "large":
        return
    name = "speech/dev" if bench.size == "tiny" else "speech/test"
    path, vocabulary = bench.data / f"{name}.parquet", bench.data / "speech/vocab.json"
    rows, numbers = pq.read_table(path), json.loads(vocabulary.read_text("utf-8"))
    labels, arpa = sorted(numbers, key=numbers.get), bench.work / "speech.arpa"
    gramline.train("ngram", bench.data / "speech/text.txt.zst", order=4).export("arpa", arpa)
    model, logits = gramline.load(arpa), rows.select(["logits"])
    matrices = [np.array(frames, np.float32) for frames in rows["logits"].to_pylist()]
    words = model.vocabulary.words.to_pylist()[3:]

    ours = bench.call(lambda: gramline.decode(model, logits, labels, threads=1))
    quality = word_error_rate(rows, ours.result["transcript"].to_pylist(), labels)
    peers = {"pyctcdecode": pyctcdecode, "flashlight": flashlight}
    for peer in filter(find_spec, peers):
        decode = peers[peer](labels, arpa, words)
        theirs = bench.call(lambda decode=decode: list(map(decode, matrices)))
        their_quality = word_error_rate(rows, theirs.result, labels)
        yield Row("decode", "python", name, ours, quality, peer, theirs, their_quality)
    ours = bench.gramline("decode", arpa, path, "--labels", vocabulary, "--threads", 1)
    yield Row("decode", "command", name, ours, quality)

"""CTC decoding under a 4-gram model, beside pyctcdecode and flashlight-text.

All three read the same ARPA model, and run on one thread. Gramline and pyctcdecode have their
default settings. flashlight-text has no defaults, so its weights are the best of a grid on the dev
set, and its beam is Gramline's. A project has no step that decodes, so there is no flow.
"""

import inspect
import json
import logging
import sys
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import ONE_THREAD, Row

import gramline
from gramline.models.decoding.error_rates import WER, error_statistics
from gramline.models.decoding.labels import Labels
from gramline.models.decoding.options import DecodeOptions

FLASHLIGHT_WEIGHTS = {"lm_weight": 2.5, "word_score": 3.0}
JOB = f"decode{ONE_THREAD}"
PYCTCDECODE = """
import json, logging, sys, numpy as np, pyarrow.parquet as pq
arpa, path, vocabulary = sys.argv[1:]
numbers = json.load(open(vocabulary))
decode = pyctcdecode(sorted(numbers, key=numbers.get), arpa, None)
for row in pq.ParquetFile(path).read()["logits"]:
    print(decode(row.values.flatten().to_numpy().astype(np.float32).reshape(len(row), -1)))
"""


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
    rows = pq.read_table(bench.data / "speech/test.parquet")
    rows = {"tiny": rows[:12], "usual": rows, "large": pa.concat_tables([rows] * 10)}[bench.size]
    name, vocabulary = f"speech/test, {len(rows):,} utterances", bench.data / "speech/vocab.json"
    pq.write_table(rows, path := bench.work / "speech.parquet")
    numbers = json.loads(vocabulary.read_text("utf-8"))
    labels, arpa = sorted(numbers, key=numbers.get), bench.work / "speech.arpa"
    gramline.train("ngram", bench.data / "speech/text.txt.zst", order=4).export("arpa", arpa)
    model, logits = gramline.load(arpa), rows.select(["logits"])
    matrices = [np.array(frames, np.float32) for frames in rows["logits"].to_pylist()]
    words = model.vocabulary.words.to_pylist()[3:]

    single = bench.one_thread()
    ours = single.call(lambda: gramline.decode(model, logits, labels))
    quality = word_error_rate(rows, ours.result["transcript"].to_pylist(), labels)
    peers = {"pyctcdecode": pyctcdecode, "flashlight": flashlight}
    for peer in filter(find_spec, peers):
        decode = peers[peer](labels, arpa, words)
        theirs = bench.call(lambda decode=decode: list(map(decode, matrices)))
        their_quality = word_error_rate(rows, theirs.result, labels)
        yield Row(JOB, "python", name, ours, quality, peer, theirs, their_quality)
    row = Row(JOB, "command", name, single.gramline("decode", arpa, path, "--labels", vocabulary))
    row.quality = quality
    if find_spec("pyctcdecode"):
        program = inspect.getsource(pyctcdecode) + PYCTCDECODE
        row.peer = "pyctcdecode"
        row.theirs = bench.process([sys.executable, "-c", program, arpa, path, vocabulary])
        row.peer_quality = word_error_rate(rows, row.theirs.result.split("\n")[:-1], labels)
    yield row

"""KenLM's binary files and its Python module, with KenLM itself as the oracle."""

import copy
import gzip
import pickle
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline import kenlm as stand_in
from gramline.models.ngram.model import Ngram

kenlm = pytest.importorskip("kenlm")
pytestmark = pytest.mark.skipif(not shutil.which("build_binary"), reason="needs build_binary")
FORMS = {
    "probing": [],
    "tight": ["-p", "1.1"],
    "wordless": ["-v"],
    "trie": ["trie"],
    "wordless-trie": ["-v", "trie"],
    "quantised": ["-q", "7", "-b", "5", "trie"],
    "array": ["-a", "3", "trie"],
    "smallest": ["-q", "8", "-a", "255", "trie"],
}


def build(arpa, path, *flags):
    subprocess.run(
        ["build_binary", "-S", "10M", *flags, arpa, path], check=True, capture_output=True
    )
    return path


def binary_of(lines, path, *flags, **settings):
    arpa = path.with_name("source.txt")
    gramline.train("ngram", lines, **{"tokenizer": "whitespace"} | settings).export("arpa", arpa)
    return build(arpa, path, *flags)


@pytest.fixture(scope="module")
def files(lines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kenlm")
    arpa = folder / "lm.arpa"
    text = [*lines[:300], "un café très long-à-écrire"]
    gramline.train("ngram", text, order=4, tokenizer="whitespace").export("arpa", arpa)
    return {"arpa": arpa} | {name: build(arpa, folder / name, *FORMS[name]) for name in FORMS}


@pytest.fixture(scope="module")
def texts(lines):
    return [*lines[280:330], "très long-à-écrire café"]


def assert_scores_as_in_kenlm(model, path, texts):
    theirs = kenlm.Model(str(path))
    expected = np.array([score for text in texts for score in theirs.full_scores(text)])
    explained = model.apply(texts, explain=True)["explanation"].combine_chunks().flatten()
    for column, name in enumerate(["log10_prob", "length", "oov"]):
        found = np.array(explained.field(name), np.float64)
        np.testing.assert_allclose(found, expected[:, column], atol=2e-5)


@pytest.mark.parametrize("form", FORMS)
def test_every_token_scores_as_in_kenlm(files, texts, form):
    assert_scores_as_in_kenlm(gramline.load(files[form]), files[form], texts)


@pytest.mark.parametrize("flags", [[], ["trie"], ["-q", "4", "-a", "9", "trie"]])
def test_files_without_unk_or_with_pruned_suffixes_score_as_in_kenlm(tmp_path, flags):
    unigrams = "".join(f"-0.7\t{word}\t-0.2\n" for word in ["<s>", "</s>", *"abc"])
    bigrams = "".join(f"-0.4\t{pair}\t-0.1\n" for pair in ["a b", "<s> a", "c a", "c c"])
    (tmp_path / "lm.arpa").write_text(
        f"\\data\\\nngram 1=5\nngram 2=4\nngram 3=1\n\n\\1-grams:\n{unigrams}\n"
        f"\\2-grams:\n{bigrams}\n\\3-grams:\n-0.1\ta b c\n\n\\end\\\n"
    )
    path, texts = build(tmp_path / "lm.arpa", tmp_path / "lm", *flags), ["a b c a", "b c z", "c b"]
    assert_scores_as_in_kenlm(gramline.load(path), path, texts)
    if flags:
        assert_scores_as_in_kenlm(gramline.train("ngram", uses={"source": path}), path, texts)


@pytest.mark.parametrize("form", ["trie", "smallest"])
def test_a_trie_converts_to_our_form_and_to_arpa(files, texts, tmp_path, form):
    converted = gramline.train("ngram", uses={"source": files[form]})
    assert converted.binary is None
    assert_scores_as_in_kenlm(converted, files[form], texts)
    gramline.load(files[form]).export("arpa", tmp_path / "back.arpa")
    assert_scores_as_in_kenlm(converted, tmp_path / "back.arpa", texts)


def test_a_trie_serves_a_corrector_and_a_translator(tmp_path):
    """Only the language model can tell "cat" from "hat", or "big" from "large"."""
    pairs = {"source": ["grand", "grand", "chat"] * 3, "target": ["big", "large", "cat"] * 3}
    for size, noun in (("big", "hat"), ("large", "cat")):
        lines = [f"the {noun} sat", f"{size} cat"] * 20 + ["hat cat", "big", "large"]
        uses = {"lm": binary_of(lines, tmp_path / f"{size}.trie", "trie", order=3)}
        corrector = gramline.train("corrector", lines, uses=uses)
        assert corrector.apply(["the zat sat"])["correction"].to_pylist() == [f"the {noun} sat"]
        translator = gramline.train("translator", pa.table(pairs), uses=uses)
        translated = translator.apply(pa.table({"source": ["grand chat"]}))
        assert translated["translation"].to_pylist() == [f"{size} cat"]


def test_what_a_file_cannot_do_is_refused_with_the_remedy(files, tmp_path):
    with pytest.raises(gramline.InputError, match=r"keep hashes.*build_binary trie"):
        gramline.load(files["probing"]).export("arpa", tmp_path / "back.arpa")
    with pytest.raises(gramline.InputError, match="without -v"):
        gramline.load(files["wordless"]).complete("the")
    (tmp_path / "lm.bin.gz").write_bytes(gzip.compress(files["probing"].read_bytes()))
    with pytest.raises(gramline.InputError, match="Unpack it"):
        gramline.load(tmp_path / "lm.bin.gz")


def test_a_probing_file_does_what_its_arpa_file_does_and_is_saved_inside_models(
    files, lines, texts, tmp_path
):
    other = gramline.train("ngram", lines[400:500], order=2, tokenizer="whitespace")
    results = []
    for path in (files["probing"], files["arpa"]):
        mixture = gramline.train("mixture", lines[500:550], uses={"a": path, "b": other})
        selector = gramline.train("selector", uses={"domain": other, "general": path})
        numbers = gramline.load(path).evaluate(texts)["value"].to_pylist()
        numbers += [choice.probability for choice in gramline.load(path).complete("of the ")]
        for model in (mixture, selector, gramline.train("ngram", uses={"source": path})):
            model.save(tmp_path / "saved")
            numbers += gramline.load(tmp_path / "saved").apply(texts)[model.main_output].to_pylist()
        results.append(numbers)
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-5)


def test_a_folder_scores_each_language_with_its_own_model_and_pieces(lines, tmp_path):
    import sentencepiece

    folder, expected = tmp_path / "lm_sp", []
    folder.mkdir()
    for language, text in {"en": lines[:150], "xx": [line[::-1] for line in lines[:150]]}.items():
        model = gramline.train("ngram", text, order=3, tokenizer="sentencepiece", pieces=400)
        pieces = model.state.arrays["sentencepiece"].tobytes()
        (folder / f"{language}.sp.model").write_bytes(pieces)
        model.export("arpa", tmp_path / "lm.arpa")
        theirs = kenlm.Model(str(build(tmp_path / "lm.arpa", folder / f"{language}.arpa.bin")))
        cutter = sentencepiece.SentencePieceProcessor(model_proto=pieces)
        normalised = 'the "cafe" - 00 files.next line'
        expected.append(theirs.perplexity(" ".join(cutter.encode(normalised, out_type=str))))
    rows = pa.table(
        {"text": ["The “Café”—42 files.\nNext line"] * 3, "language": ["en", "xx", "zz"]}
    )
    model = gramline.load(folder, normalizer="ccnet")
    model.save(tmp_path / "saved")
    for opened in (model, gramline.load(tmp_path / "saved")):
        assert opened.apply(rows)["perplexity"].to_pylist() == [
            *(pytest.approx(value, rel=1e-5) for value in expected),
            None,
        ]
    (folder / "xx.sp.model").unlink()
    with pytest.raises(gramline.InputError, match=r"no xx\.sp\.model"):
        gramline.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-3], "cut short"),
        (lambda data: data.replace(b"version 5", b"version 4"), "version 4"),
        (
            lambda data: data.replace(b"format version 5\n", b"incomplete\n\0\0\0\0\0\0"),
            "not finish",
        ),
        (lambda data: data.replace(b"\0the\0", b"\0thx\0"), "does not match its hash"),
        (lambda data: data[:-60000] + bytes(4096) + data[-60000 + 4096 :], "wrong key, pointer"),
    ],
)
@pytest.mark.parametrize("form", ["probing", "trie"])
def test_damage_is_named(files, tmp_path, form, change, message):
    (tmp_path / "lm.bin").write_bytes(change(files[form].read_bytes()))
    with pytest.raises(gramline.InputError, match=rf"lm\.bin .*{message}"):
        gramline.load(tmp_path / "lm.bin")


@pytest.mark.usefixtures("capped")
@pytest.mark.parametrize("form", ["probing", "trie", "smallest"])
def test_fuzzed_files_are_refused_or_score_finitely(tmp_path, form):
    texts = ["a b c a b d", "b c a a", "d c b a b c", "c"]
    whole = binary_of(texts, tmp_path / "lm", *[f.replace("8", "2") for f in FORMS[form]], order=4)
    content, random, loaded = whole.read_bytes(), np.random.default_rng(0), 0
    for trial in range(500):
        data = np.frombuffer(content, np.uint8).copy()
        places = random.integers(8, len(data), random.integers(1, 4))
        data[places] = random.choice([0, 1, 127, 128, 255, random.integers(256)], len(places))
        path = tmp_path / f"{trial}.bin"
        data[: len(data) if trial % 10 else places[0]].tofile(path)
        try:
            model = Ngram.from_binary(path)
            log_probs, _ = model.score_ids(*model.encode(pa.array([*texts, "z a"]))[:2])
        except gramline.InputError:
            continue
        loaded += 1
        assert np.isfinite(log_probs).all()
        if model.has_automaton:
            assert np.isfinite(model.plain_trie.log_probs).all()
    assert 20 < loaded < 400


@pytest.mark.parametrize("form", ["arpa", "probing", "smallest"])
def test_a_script_gives_the_same_with_either_module(files, texts, form):
    def script(module):
        config = module.Config()
        config.load_method = module.LoadMethod.LAZY
        model = module.Model(str(files[form]), config)
        model.score("the")
        model = pickle.loads(pickle.dumps(model))
        exact = [model.order, model.path, repr(model), "the" in model, b"<s>" in model]
        exact += ["<unk>" in model, "zebra" in model, module.State() == module.State()]
        numbers = []
        for text in [*texts[15:25], "", "of\nthe", "the </s> of <unk>", "café".encode()]:
            numbers.append(np.log10(model.perplexity(text)))
            for bos, eos in [(True, True), (True, False), (False, True), (False, False)]:
                numbers.append(model.score(text, bos=bos, eos=eos))
                numbers += [x for score in model.full_scores(text, bos, eos) for x in score]
        for begin in (model.BeginSentenceWrite, model.NullContextWrite):
            state, after = module.State(), module.State()
            begin(state)
            for word in [*" ".join(texts[15:25]).split(), "</s>"]:
                full = model.BaseFullScore(state, word, module.State())
                numbers += [full.log_prob, full.ngram_length, full.oov]
                numbers.append(model.BaseScore(state, word, after))
                state = copy.copy(after)
                exact.append(state == after and hash(state) == hash(after))
        with pytest.raises(OSError, match="Cannot read model"):
            module.Model("nowhere.bin")
        return exact, numbers

    (exact, numbers), (their_exact, their_numbers) = script(stand_in), script(kenlm)
    assert exact == their_exact
    assert numbers == pytest.approx(their_numbers, rel=1e-5, abs=1e-5)

"""The cleaners on real web text, against its gold labels."""

import json
import re
from collections import Counter

import numpy as np
import pyarrow as pa

import gramline
from gramline.models.common.languages import known_languages

WIDELY_USED = """ara_Arab ben_Beng deu_Latn fra_Latn hin_Deva ind_Latn ita_Latn jpn_Jpan kor_Hang
pes_Arab pol_Latn por_Latn rus_Cyrl spa_Latn tam_Taml tha_Thai tur_Latn urd_Arab vie_Latn
zho_Hans"""


def load(data, name, step=1):
    with pa.input_stream(data / f"web/{name}.jsonl.zst") as file:
        return list(map(json.loads, file.read().splitlines()[step - 1 :: step]))


def test_main_text_is_closer_to_the_gold_than_trafilatura_s(data):
    pages = load(data, "pages", step=10)  # None of those that the weights were fitted on.
    texts = {row["id"]: row["text"] for row in gramline.clean(pages, "html").to_pylist()}
    scores = []
    for page in pages:
        found, gold = (
            Counter(re.findall(r"\w+", text.lower()))
            for text in (texts.get(page["id"], ""), page["gold"])
        )
        size = found.total() + gold.total()
        scores.append(2 * (found & gold).total() / size if size else 1)
    assert np.mean(scores) > 0.82


def test_languages_are_named_rightly(data):
    alike = {"bs": "hr", "sr": "hr", "ms": "id"}
    rows = gramline.clean(load(data, "languages"), "language").to_pylist()
    claimed = set(known_languages())
    right = [
        alike.get(row["language"], row["language"]) == alike.get(row["lang"], row["lang"])
        for row in rows
        if row["lang"] in claimed
    ]
    assert np.mean(right) > 0.98


def test_the_rules_wipe_out_no_widely_used_language(data):
    rows = [row for row in load(data, "hplt") if row["lang"] in WIDELY_USED.split()]
    kept = Counter(gramline.clean(rows, "fineweb")["lang"].to_pylist())
    totals = Counter(row["lang"] for row in rows)
    assert len(totals) == 20
    assert min(kept[language] / total for language, total in totals.items()) > 0.6


def test_planted_questions_are_found_and_no_clean_page_goes(data):
    pages = [row["text"] for row in load(data, "documents")]
    planted = [re.sub(r"\W+", "\n", row["question"].upper()) for row in load(data, "gsm8k")]
    against = {"against": str(data / "web/gsm8k.jsonl.zst"), "column": "question"}
    kept = gramline.clean(pages + planted, {"kind": "decontaminate", **against})
    assert kept["text"].to_pylist() == pages

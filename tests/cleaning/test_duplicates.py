"""Near-duplicates, against Jaccard similarities that are worked out in full."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from gramline.cleaning.duplicates import Nearness, find_duplicates, find_originals
from gramline.storage.store.ledger import Batch, Keying
from gramline.storage.store.objects import FolderObjects
from gramline.storage.store.parts import write_part
from gramline.storage.store.views import View
from gramline.workspace.row_keys import content_of, texts_in


@pytest.fixture
def originals(tmp_path):
    """For each row, the number of the row that it repeats, or its own."""
    objects, keying = FolderObjects(str(tmp_path)), Keying({})

    def find(threshold=0.8, parts=1, **columns):
        table, views = pa.table(columns), []
        for number, rows in enumerate(table.to_batches(-(-len(table) // parts))):
            keys = content_of(rows, keying).key_columns(threshold)
            part = write_part(objects, pa.table(dict(zip(columns, rows, strict=True)) | keys))
            fields = dict.fromkeys(["corpus", "source", "name", "keyed"], "")
            times = dict.fromkeys(["modified", "ingested", "bytes"], 0)
            batch = Batch(number=number, columns=list(columns), parts=[part], **fields, **times)
            views.append(View(batch, part, chain=str(number)))
        near = Nearness(threshold, partial(texts_in, objects, keying))
        distances = find_originals(objects, views, near)[1]
        # One part at a time gives the same.
        for number in range(parts if parts > 1 else 0):
            (record,) = find_duplicates(objects, views[: number + 1], near).values()
            views[number] = views[number]._replace(duplicate_rows=record)
        assert parts == 1 or sum(view.duplicates for view in views) == np.count_nonzero(distances)
        return np.arange(len(table)) - distances

    return find


def words(random, count):
    return [f"w{n}" for n in random.integers(10**6, size=count)]


def jaccard(one, other):
    padded = ([None] * 4 + text + [None] * 4 for text in (one, other))
    first, second = (set(zip(*(text[i:] for i in range(5)), strict=False)) for text in padded)
    return len(first & second) / len(first | second)


@pytest.mark.parametrize(("threshold", "template"), [(0.8, 0), (0.8, 120), (0.5, 0), (0.9, 120)])
def test_pairs_over_the_threshold_are_found_and_none_under_it(originals, threshold, template):
    random = np.random.default_rng(0)
    shared = words(random, template)
    firsts = [shared + words(random, 200 - template) for _ in range(1500)]
    seconds = []
    for text in firsts:  # Around the threshold, where finding a pair is hardest.
        changed = round(204 * (1 - threshold) / (1 + threshold) * random.uniform(0.7, 1.3)) - 4
        seconds.append(text[: -changed - 10] + words(random, changed) + text[-10:])
    alike = np.array([jaccard(*pair) >= threshold for pair in zip(firsts, seconds, strict=True)])
    repeated = originals(threshold, 3, text=[" ".join(text) for text in firsts + seconds])
    is_duplicate = repeated != np.arange(3000)
    assert 500 < alike.sum() < 1000
    assert (repeated[1500:] == np.arange(1500))[alike].mean() >= 0.98
    assert not is_duplicate[:1500].any() and not is_duplicate[1500:][~alike].any()


def test_pages_that_share_a_template_all_stay(originals):
    random = np.random.default_rng(0)
    top, bottom = words(random, 150), words(random, 150)
    pages = [" ".join(top + words(random, 100) + bottom) for _ in range(5000)]
    assert (originals(text=pages) == np.arange(5000)).all()


def test_a_chain_of_small_changes_removes_no_distant_row(originals):
    text = words(np.random.default_rng(0), 400)
    drifting = [text[start : start + 200] for start in range(0, 200, 5)] * 2
    for row, original in enumerate(originals(parts=4, text=[" ".join(t) for t in drifting])):
        assert jaccard(drifting[row], drifting[original]) >= 0.8


def test_both_sides_of_a_pair_and_a_label_must_agree(originals):
    source = " ".join(words(np.random.default_rng(0), 200))
    targets = ["la voiture rouge", "un autre texte", "La voiture rouge !"]
    assert originals(source=[source] * 3, target=targets).tolist() == [0, 1, 0]
    assert originals(text=[source] * 3, label=list("aba")).tolist() == [0, 1, 0]
    assert originals(text=["5 degrees", "-5 degrees", None, None]).tolist() == [0, 1, 2, 3]

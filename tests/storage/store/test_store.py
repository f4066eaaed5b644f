"""Commits are atomic under races, and a damaged manifest never gives a wrong ledger."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from gramline import GramlineError
from gramline.models.common.row_hashes import row_hashes
from gramline.storage.store import store as stores
from gramline.storage.store.ledger import Change, Keying, Ledger, PromotionState, ranges_of
from gramline.storage.store.manifests import combined
from gramline.storage.store.store import Conflict, Store
from gramline.workspace.row_keys import content_of

WRITER = """
import sys
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.manifests import combined
from gramline.storage.store.store import Conflict, Store
from gramline.storage.store import store as stores
store = Store(sys.argv[1])
for _ in range(40):
    store.commit(lambda now: Change(Ledger(counters={"n": now.counters.get("n", 0) + 1})))
    store.checkpoint()
"""


def test_racing_processes_lose_no_commit(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-P", "-c", WRITER, tmp_path]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert Store(str(tmp_path)).read().counters == {"n": 160}


def test_reading_writes_nothing(tmp_path):
    assert Store(str(tmp_path / "store")).read() == Ledger()
    assert not (tmp_path / "store").exists()


@pytest.fixture
def folder(tmp_path):
    store = Store(str(tmp_path))
    for number in range(4):
        change = Change(Ledger(done={f"key {number}": "value"}), {"done": [f"key {number - 2}"]})
        store.commit(lambda now, change=change: change)
        if number == 1:
            store.checkpoint()
    return tmp_path


@pytest.mark.parametrize("name", ["checkpoint.json", "manifests/0000000003.json"])
@pytest.mark.usefixtures("capped")
def test_damage_is_reported_or_harmless(folder, name, damaged):
    whole, path = Store(str(folder)).read(), folder / name
    refused = 0
    for content in damaged(path.read_bytes(), 300):
        path.write_bytes(content)
        try:
            assert Store(str(folder)).read() == whole
        except GramlineError as error:
            assert "damaged" in str(error) or "Upgrade" in str(error)
            refused += 1
    assert refused < 10 if name == "checkpoint.json" else refused > 200


def test_a_lost_manifest_is_noticed(folder):
    (folder / "manifests/0000000003.json").unlink()
    with pytest.raises(GramlineError, match=r"0000000003\.json is damaged: it is missing"):
        Store(str(folder)).read()


def test_ranges_hold_exactly_their_numbers():
    numbers = np.random.default_rng(0).integers(60, size=50).tolist()
    spelt_out = [n for first, last in ranges_of(numbers) for n in range(first, last + 1)]
    assert spelt_out == sorted(set(numbers))
    assert ranges_of([3, 1, 2, 7]) == [(1, 3), (7, 7)]


def test_stored_hashes_are_those_that_forgetting_looks_for():
    texts = pa.array(["x" * n + "é" * (n % 3) for n in range(40)])
    batch, keying = pa.record_batch({"text": texts, "label": texts[::-1]}), Keying({})
    stored = content_of(batch, keying).key_columns(None)
    assert stored["_key"].tolist() == row_hashes([texts], 40).tolist()
    assert stored["_content"].tolist() == content_of(batch, keying).hashes().tolist()


def count_one(ledger):
    return Change(Ledger(counters={"n": ledger.counters.get("n", 0) + 1}))


@pytest.fixture
def compacting(tmp_path, monkeypatch):
    """Commits so many times, with a compaction after each."""
    monkeypatch.setattr(stores, "MANIFESTS_KEPT", 3)
    store = Store(str(tmp_path))

    def commit(times):
        for _ in range(times):
            store.commit(count_one)
            store.compact()

    return commit


def test_manifests_stay_few_and_a_reader_that_fell_behind_catches_up(tmp_path, compacting):
    idle = Store(str(tmp_path))
    idle.commit(count_one)
    compacting(40)
    assert len(list(tmp_path.glob("manifests/*"))) < 6
    assert idle.commit(count_one).counters == {"n": 42}

    (base,) = tmp_path.glob("bases/*")
    for lost in (base, tmp_path / "checkpoint.json"):
        whole = lost.read_bytes()
        lost.write_bytes(whole[:-9])
        assert Store(str(tmp_path)).read().counters == {"n": 42}
        lost.write_bytes(whole)
    base.unlink()
    (tmp_path / "checkpoint.json").unlink()
    with pytest.raises(GramlineError, match="missing"):
        Store(str(tmp_path)).read()


def test_a_slow_writer_does_not_take_a_freed_number(tmp_path, compacting):
    compacting(1)
    slow, idle = Store(str(tmp_path)), Store(str(tmp_path))
    idle.read()

    def decide(ledger):
        compacting(20)
        return Change(Ledger(done={"slow": ""}))

    with pytest.raises(Conflict):
        slow.commit(decide)
    for store in (slow, idle, Store(str(tmp_path))):
        assert store.read() == Ledger(counters={"n": 21})


def test_checkpoints_cost_each_commit_the_same_in_a_large_ledger(tmp_path, monkeypatch):
    store, written = Store(str(tmp_path)), []
    store.commit(lambda now: Change(Ledger(done={str(n): "x" * 100 for n in range(5000)})))
    store.checkpoint()
    monkeypatch.setattr(store.objects, "put", lambda key, content: written.append(len(content)))
    for _ in range(100):
        store.commit(count_one)
        store.checkpoint()
    assert 0 < sum(written) < 100 * 10_000


def test_combined_changes_do_what_they_do_in_turn():
    random, ledger = np.random.default_rng(0), Ledger(done=dict.fromkeys("abcd", ""))
    changes = [
        Change(Ledger(done={put: str(n)}), {"done": [dropped]})
        for n, (put, dropped) in enumerate(random.choice(list("abcdefg"), (60, 2)).tolist())
    ]
    for start in range(0, 60, 6):
        whole = combined(changes[start : start + 6]).applied_to(ledger)
        for change in changes[start : start + 6]:
            ledger = change.applied_to(ledger)
        assert list(whole.done.items()) == list(ledger.done.items())


def test_a_renamed_table_is_put_and_dropped_under_its_name_of_format_1(tmp_path):
    store, states = Store(str(tmp_path)), dict.fromkeys("ab", PromotionState(rolled_back=[2]))
    store.commit(lambda ledger: Change(Ledger(promotion_states=states)))
    store.commit(lambda ledger: Change(drop={"promotion_states": ["a"]}))
    put, drop = (json.loads(p.read_text())["body"] for p in sorted(tmp_path.glob("manifests/0*")))
    assert put["put"] == {"standings": {"a": {"withdrawn": [2]}, "b": {"withdrawn": [2]}}}
    assert drop["drop"] == {"standings": ["a"]}
    assert list(Store(str(tmp_path)).read().promotion_states) == ["b"]

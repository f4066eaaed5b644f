"""The same project on S3 and Dask, with real servers and two workers that share no folder."""

import os
import subprocess
import sys
import threading
import time
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from projects import Folder, untracked, wait_until

import gramline
from gramline.demo.samples import bitext, points
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.store import Store
from gramline.storage.writers import write_rows

pytestmark = pytest.mark.tracked
SETTINGS = """
[corpora.main]
paths = "{root}landing/text"
dedup = "exact"
entropy = false
[corpora.pairs]
paths = "{root}landing/pairs"
[corpora.points]
paths = "{root}landing/points"
[models.lm]
kind = "ngram"
corpus = "main"
order = 3
buckets = {{}}
[models.links]
kind = "aligner"
corpus = "pairs"
[models.clusters]
kind = "gaussian-mixture"
corpus = "points"
clusters = 3
restarts = 1
[exports.clean]
corpus = "main"
where = "lm.bucket = 'head'"
to = "{root}out"
"""


@pytest.fixture(autouse=True)
def own_store_cache(tmp_path, monkeypatch):
    """Remote stores are cached apart from the developer's own. Kernels stay where they are."""
    monkeypatch.setenv("GRAMLINE_CACHE", str(cache_in(tmp_path / "cache")))


def cache_in(folder):
    from gramline.core.files import cache_folder

    kernels = cache_folder("kernels").resolve()
    kernels.mkdir(parents=True, exist_ok=True)
    folder.mkdir(parents=True)
    (folder / "kernels").symlink_to(kernels)
    return folder


@cache
def pairs_and_points():
    """Enough of each for several shards."""
    return bitext.rows(60_000, 0), points.rows(40_000, 0)


def land(root, lines):
    texts = [f"{line} {copy}" for copy in range(3) for line in lines]
    write_rows([pa.record_batch({"text": texts})], f"{root}landing/text/big.txt")
    write_rows([pa.record_batch({"text": texts[::9]})], f"{root}landing/text/again.txt.zst")
    for name, rows in zip(("pairs", "points"), pairs_and_points(), strict=True):
        write_rows(rows.to_batches(), f"{root}landing/{name}/a.parquet")


def results(project):
    metrics = project.sql(
        "SELECT model, metric, value FROM metrics WHERE slice = 'all' ORDER BY ALL"
    )
    counts = "SELECT count(*), sum(count), bit_xor(hash(n, ngram, count)) FROM counts"
    return metrics, project.sql(counts), project.status()["corpora"]


@pytest.fixture(scope="module")
def local(tmp_path_factory, prefect, lines):
    project = Folder(tmp_path_factory.mktemp("local")).configure(SETTINGS.format(root=""))
    land(f"{project.folder}/", lines)
    with untracked():
        project.run()
    return results(project)


def assert_same(found, expected):
    assert found[0].drop_columns("value") == expected[0].drop_columns("value")
    np.testing.assert_allclose(found[0]["value"], expected[0]["value"], rtol=1e-6)
    assert found[1:] == expected[1:]


class Dask:
    def __init__(self, folder):
        distributed = pytest.importorskip("distributed")
        self._folder, self.workers = folder, []
        self._cluster = distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp"
        )
        self.address = self._cluster.scheduler_address
        self.scheduler = self._cluster.scheduler

    def add_worker(self):
        home = self._folder / f"worker-{len(self.workers)}"
        own = {"GRAMLINE_CACHE": str(cache_in(home / "cache")), "TMPDIR": str(home)}
        options = "--nthreads 1 --no-nanny --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
        command = [
            sys.executable,
            "-P",
            "-m",
            "distributed.cli.dask_worker",
            self.address,
            *options.split(),
        ]
        self.workers.append(subprocess.Popen(command, cwd=home, env=os.environ | own))

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self._cluster.close()


@pytest.fixture
def dask(tmp_path, s3):
    cluster = Dask(tmp_path)
    try:
        cluster.add_worker()
        cluster.add_worker()
        wait_until(lambda: len(cluster.scheduler.workers) == 2)
        yield cluster
    finally:
        cluster.close()


def test_a_cluster_gives_the_local_results_though_a_worker_dies_and_s3_restarts(
    project, s3, dask, local, lines, tmp_path
):
    root = s3.url("cluster/")
    land(root, lines)
    project.configure(
        f'store = "{root}store"\ncluster = "{dask.address}"' + SETTINGS.format(root=root)
    )
    cached = [tmp_path / f"worker-{number}/cache/stores" for number in range(2)]
    seen = set()

    def disturb():
        wait_until(lambda: any(cached[0].glob("*/data/rows/*")))
        s3.crash(seconds=1.5)
        wait_until(lambda: all(any(own.glob("*/data/shards/*")) for own in cached), 300)
        seen.update(path.name for own in cached for path in own.glob("*/data/*"))
        dask.workers[0].kill()

    disturber = threading.Thread(target=disturb)
    disturber.start()
    try:
        project.run()
    except gramline.GramlineError as error:
        print(error)
        disturber.join()
        project.run()
    disturber.join()
    assert {"rows", "counts", "shards"} <= seen
    assert dask.workers[0].poll() is not None
    assert_same(results(project), local)
    assert project.plan() == []
    exported = project.load("lm").apply(f"{root}out").num_rows
    assert (
        exported == project.values("SELECT count(*) FROM corpora.main WHERE lm.bucket = 'head'")[0]
    )

    assert project.gc().files > 0
    objects = Store(f"{root}store").objects
    assert not objects.list("data/shards")
    assert not any(b"dummy-" in objects.get(key) for key in objects.list(""))
    for path in objects.home.glob("data/models/*/*.npy"):
        path.write_bytes(b"a damaged copy")
    assert project.load("lm").apply(["the"])["oov"].to_pylist() == [0]


def test_workers_can_be_started_on_this_machine(project, lines):
    pytest.importorskip("distributed")
    settings = 'threads = 2\ncluster = "local"\n[corpora.main]\npaths = "landing"\nentropy = false'
    texts = [f"{line} {copy}" for copy in range(3) for line in lines]
    project.configure(settings).write("landing/big.txt", texts)
    project.run()
    (batch,) = Store(str(project.store)).read().batches.values()
    assert len(batch.parts) == 2
    assert project.texts() == sorted(texts)


def test_racing_writers_on_s3_lose_no_commit(s3):
    def add_ones():
        store = Store(s3.url("racing"))
        for _ in range(8):
            store.commit(lambda now: Change(Ledger(counters={"n": now.counters.get("n", 0) + 1})))

    threads = [threading.Thread(target=add_ones) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Store(s3.url("racing")).read().counters == {"n": 24}


def test_gc_waits_for_a_run_on_another_machine(project, s3, capsys):
    project.configure(
        f'store = "{s3.url("leases")}"\n[corpora.main]\npaths = "landing"\nentropy = false'
    )
    project.write("landing/a.txt", ["a"])
    project.run()
    store = Store(s3.url("leases"))
    store.objects.put("leases/another", str(time.time()).encode())
    with store.objects.adding("blocks", ".parquet") as new:
        new.path.write_bytes(b"written, and not yet committed")
    key = new.key
    collector = threading.Thread(target=project.gc)
    collector.start()
    wait_until(lambda: "another machine" in capsys.readouterr().err)
    from gramline.storage.store.ledger import ForgottenRows, Keying

    store.commit(
        lambda now: Change(Ledger(blocks={"b": ForgottenRows("other", Keying({}), False, key)}))
    )
    store.objects.delete(["leases/another"])
    collector.join()
    assert store.objects.get(key) is not None


def test_wrong_credentials_and_a_missing_bucket_are_named(project, s3, monkeypatch):
    corpus = '\n[corpora.main]\npaths = "landing"'
    project.write("landing/a.txt", ["a"])
    with pytest.raises(gramline.InputError, match="bucket does not exist"):
        project.configure('store = "s3://no-such-bucket/store"' + corpus).run()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(gramline.InputError, match="access was refused") as caught:
        project.configure(f'store = "{s3.url("any")}"' + corpus).run()
    assert "wrong-secret" not in str(caught.value)

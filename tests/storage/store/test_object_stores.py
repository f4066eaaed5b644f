"""A store in a bucket: real servers where they can show a thing, and a faulty one where not."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from projects import CORPUS, MODEL, Folder

import gramline
from gramline.storage.locations import open_object
from gramline.storage.store import leases
from gramline.storage.store import store as stores
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.packs import file_of
from gramline.storage.store.store import Conflict, Store
from gramline.storage.writers.destinations import write_bytes
from gramline.tasks.ingest import Ingest


def count_one(ledger):
    return Change(Ledger(counters={"n": ledger.counters.get("n", 0) + 1}))


@pytest.fixture(params=["s3", "azure"])
def bucket(request):
    server = request.getfixturevalue(request.param)
    return server.url().rstrip("/") if request.param == "s3" else server


def test_a_project_lives_in_a_bucket(bucket, project, lines, tmp_path):
    root = f"{bucket}/project"
    corpus = CORPUS.replace("landing", f"{root}/landing")
    project.configure(
        f'store = "{root}/store"{corpus}{MODEL}[exports.all]\ncorpus = "main"\nto = "{root}/out"'
    )
    write_bytes(["\n".join([*lines[:200], ""]).encode()], f"{root}/landing/part[3].txt")
    project.run()
    assert project.load("lm").apply(f"{root}/out").num_rows == 200
    container, page = open_object(f"{root}/store/reports/report.html")
    assert container.get(page).attributes["Content-Type"].startswith("text/html")
    assert project.gc().files > 0
    assert project.plan() == []

    store = Store(f"{root}/store")
    objects, key = store.objects, file_of(store.read().batches["1"].parts[0].file)
    whole = objects.get(key)
    (objects.home / key).write_bytes(whole[:-100])  # Only this machine's copy.
    assert project.texts() == sorted(lines[:200])

    objects.put(key, whole[:-1] + b"?")
    assert [damage.file for damage in project.verify(repair=True).damaged] == [key]
    assert objects.get(key) == whole  # From the cache.

    assert project.backup(f"{root}/copy").files == project.backup(tmp_path / "copy").copied
    assert project.backup(f"{root}/copy").copied == 0
    for copy in (f"{root}/copy", tmp_path / "copy"):
        restored = Folder(tmp_path / "restored").configure(f'store = "{copy}"{corpus}{MODEL}')
        assert restored.verify().damaged == []
        assert restored.texts() == sorted(lines[:200])

    objects.delete([key])
    with pytest.raises(gramline.GramlineError, match=r"it is missing.*verify --repair"):
        project.texts()


def test_racing_writers_and_compaction_lose_no_commit(bucket, monkeypatch):
    monkeypatch.setattr(stores, "MANIFESTS_KEPT", 6)

    def write():
        store = Store(f"{bucket}/compacting")
        for _ in range(8):
            store.commit(count_one)
        store.compact()

    threads = [threading.Thread(target=write) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    store = Store(f"{bucket}/compacting")
    assert store.read().counters == {"n": 16}
    assert len(store.objects.names("manifests")) < 12


def test_an_ingest_that_gc_has_overtaken_is_refused_and_redone(s3, project, lines, monkeypatch):
    project.configure(f'store = "{s3.url("paused")}"{CORPUS}').write("landing/a.txt", lines[:50])
    project.run()
    commit = Ingest._commit

    def pause_and_commit(*arguments):
        with monkeypatch.context() as other_machine:
            other_machine.setenv("GRAMLINE_CACHE", str(project.folder / "other cache"))
            other_machine.setattr(leases, "LEASE_SECONDS", 0)
            assert project.gc().files > 0
        return commit(*arguments)

    project.write("landing/b.txt", lines[50:100])
    with monkeypatch.context() as patch:
        patch.setattr(Ingest, "_commit", pause_and_commit)
        with pytest.raises(gramline.GramlineError, match=r"ingest main: .* lost its lease"):
            project.run()
    assert project.texts() == sorted(lines[:50])
    project.run()
    assert project.texts() == sorted(lines[:100])
    assert project.verify().damaged == []


def test_a_clock_that_is_a_day_fast_does_not_end_a_lease(s3, monkeypatch, tmp_path):
    writer = Store(s3.url("clocks"))
    monkeypatch.setenv("GRAMLINE_CACHE", str(tmp_path))
    collector, now = Store(s3.url("clocks")), time.time
    with writer.exclusively():
        with writer.objects.adding("tables", ".json") as new:
            new.path.write_text("{}")
        monkeypatch.setattr(time, "time", lambda: now() + 86400)
        assert collector.sweep(wait=False) is None
        writer.commit(lambda ledger: Change(Ledger(tables={"table": new.key})))
    collector.check_listing()


def test_work_from_before_a_collection_is_refused_even_without_a_lease(tmp_path):
    writer = Store(str(tmp_path))
    writer.commit(count_one)
    with writer.objects.adding("tables", ".json") as new:
        new.path.write_text("{}")
    assert Store(str(tmp_path)).sweep() == {new.key: 2}
    with pytest.raises(Conflict):
        writer.commit(lambda ledger: Change(Ledger(tables={"table": new.key})))
    assert writer.commit(count_one).counters["n"] == 2


@pytest.fixture
def faulty(monkeypatch):
    """An empty bucket on the loopback address, which answers every write with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body=""):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.answer(200, "<ListBucketResult/>") if "?" in self.path else self.answer(404)

        def do_PUT(self):
            server.written.append(self.path.rpartition("/")[2])
            self.answer(server.status)

        def do_POST(self):
            self.answer(200, "<DeleteResult><Deleted><Key>x</Key></Deleted></DeleteResult>")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.written = []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            monkeypatch.setenv(f"AWS_{name}", "dummy")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_server_that_ignores_put_if_absent_is_refused_before_any_write(faulty, project):
    faulty.status = 200
    project.configure(f'store = "s3://bucket/store"{CORPUS}').write("landing/a.txt", ["a"])
    with pytest.raises(gramline.InputError, match="cannot hold a store"):
        project.run()
    assert set(faulty.written) == {"put-if-absent.txt"}


def test_a_lasting_conflict_is_retried_with_pauses_and_then_named(faulty, monkeypatch):
    faulty.status, pauses = 409, []
    monkeypatch.setattr(stores, "sleep", pauses.append)
    with pytest.raises(gramline.GramlineError, match="409 Conflict"):
        Store("s3://bucket/store").commit(count_one)
    assert faulty.written.count("0000000001.json") == len(pauses) < 10 < sum(pauses)

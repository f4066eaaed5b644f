"""The report, the feeds and `compare`, on projects that really run."""

import html
import json
import re
import shlex
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import CORPUS, MODEL, MONITOR

from gramline import GramlineError
from gramline.reports.tables.schemas import TABLES

SPAM = [f"Buy cheap pills now, offer {n}!" for n in range(300)]


def overview_of(project):
    """The report's headline, and the commands on its first page."""
    (path,) = project.store.glob("reports/*.html")
    page = path.read_text("utf-8").partition('id="corpora"')[0]
    page = re.sub("<template.*?</template>", "", page, flags=re.DOTALL)
    commands = "\n".join(re.findall('<pre class="command">(.*?)</pre>', page, re.DOTALL))
    return re.search("<h1>(.*?)</h1>", page)[1], html.unescape(commands).splitlines()


def test_the_commands_that_the_report_gives_put_things_right(project, lines, cli):
    project.configure(CORPUS + MODEL + MONITOR).write("landing/first.txt", lines[:2000])
    project.run()
    assert overview_of(project) == ("All is well", [])
    project.write("landing/it's $spam [1].txt", SPAM)
    project.run()
    headline, commands = overview_of(project)
    assert headline == "1 alert is open and 1 model is held"

    compared = json.loads(cli("compare", "lm", "lm@2", "--json", cwd=project.folder).stdout)
    assert "cheap pills" in compared["moved"][0]["input"]
    assert compared["metrics"][0]["n"] in project.values(
        "SELECT n FROM metrics WHERE version = 2 AND slice = 'all'"
    )

    (discard,) = [command for command in commands if " discard " in command]
    cli(*shlex.split(discard)[1:], cwd=project.folder)
    project.run()
    assert overview_of(project) == ("All is well", [])


def test_a_reader_polling_the_feed_never_sees_a_broken_file(project, lines):
    project.configure(CORPUS + MODEL).write("landing/0.txt", lines[:200])
    project.run()
    done, faults, row_counts = threading.Event(), [], set()

    def poll():
        while not done.wait(0.002):
            for name in TABLES:
                try:
                    content = (project.store / "reports" / f"{name}.parquet").read_bytes()
                    row_counts.add(
                        (name, pq.ParquetFile(pa.BufferReader(content)).metadata.num_rows)
                    )
                except (OSError, pa.ArrowInvalid) as error:
                    faults.append(error)

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        for day in range(1, 4):
            project.write(f"landing/{day}.txt", lines[200 * day : 200 * day + 200])
            project.run()
    finally:
        done.set()
        reader.join()
    assert faults == []
    assert {("batches", 1), ("batches", 2), ("batches", 3)} <= row_counts


def test_a_database_that_is_down_catches_up_on_the_next_run(project, lines, postgres, monkeypatch):
    import psycopg

    def published():
        with psycopg.connect(postgres.url) as connection:
            return connection.execute("SELECT count(*) FROM gramline.batches").fetchone()[0]

    monkeypatch.setenv("DATABASE", postgres.url)
    project.configure(CORPUS + '[report]\npostgres = "$DATABASE"').write("landing/1.txt", lines[:9])
    project.run()
    assert published() == 1
    postgres.stop()
    try:
        project.write("landing/2.txt", lines[9:20])
        with pytest.raises(GramlineError, match="Could not publish"):
            project.run()
    finally:
        postgres.start()
    assert project.values("SELECT count(*) FROM batches") == [2]
    run = shlex.join(["gramline", "run", "--project", str(project.folder)])
    assert overview_of(project) == ("1 feed is behind", [run])
    assert project.did() == ["plan the database is behind", "publish postgres"]
    assert overview_of(project) == ("All is well", [])
    assert published() == 2
    assert project.did() == []
    assert not any(postgres.password.encode() in content for content in project.files().values())

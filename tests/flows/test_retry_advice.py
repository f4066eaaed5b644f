import sqlite3
from contextlib import closing

import httpx

from gramline.flows.server_process import private_home


def test_a_busy_database_is_tried_again_soon_and_then_ever_later(prefect):
    run = {"flow_id": prefect.ask("/flows/", name="busy")["id"]}
    with closing(sqlite3.connect(private_home() / "prefect.db", timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        url = f"{prefect.url}/flow_runs/"
        answers = [httpx.post(url, json=run, trust_env=False) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [503, 503]
    first, second = (float(answer.headers["retry-after"]) for answer in answers)
    assert first < second < 2  # Without advice, the client's first wait is two seconds.

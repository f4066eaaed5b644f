import asyncio
import sqlite3
from contextlib import closing

import httpx
import pytest

from gramline.flows.retry_advice import WAITS, RetryAdvice
from gramline.flows.server_process import private_home

BUSY, DONE = 503, 200


def test_a_busy_database_is_tried_again_soon_and_then_ever_later(prefect):
    run = {"flow_id": prefect.ask("/flows/", name="busy")["id"]}
    with closing(sqlite3.connect(private_home() / "prefect.db", timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        url = f"{prefect.url}/flow_runs/"
        answers = [httpx.post(url, json=run, trust_env=False) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [503, 503]
    first, second = (float(answer.headers["retry-after"]) for answer in answers)
    assert first < second < 2  # Without advice, the client's first wait is two seconds.


@pytest.mark.parametrize(
    ("answers", "waits"),
    [
        ([("/a", BUSY), ("/b", DONE)] * 6, [*WAITS, WAITS[-1]]),
        ([("/a", BUSY), ("/a", DONE)] * 6, [WAITS[0]] * 6),
        ([(f"/{number}", BUSY) for number in range(6)], [WAITS[0]] * 6),
    ],
    ids=["refused again", "each retry succeeds", "several at once"],
)
def test_the_wait_grows_only_while_the_same_request_is_refused(answers, waits):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": int(scope["query_string"])})
        await send({"type": "http.response.body"})

    async def responses():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(RetryAdvice(app))) as client:
            return [await client.post(f"http://localhost{path}?{code}") for path, code in answers]

    advice = [response.headers.get("retry-after") for response in asyncio.run(responses())]
    assert [float(wait) for wait in advice if wait] == waits

"""Has Prefect's client try again soon when the private server's database is busy.

SQLite refuses a transaction that has read and then wants to write while another writes. The server
answers 503, and the client would wait two seconds for a write that is over in milliseconds.
"""

import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

# The client tries five more times, so these waits outlast half a minute of a busy database.
WAITS = (0.05, 0.25, 1.25, 6.25, 31.25)  # Seconds.
_SLACK_SECONDS = 1


class RetryAdvice:
    """Wraps an ASGI app, and adds a `Retry-After` that grows while the refusals go on."""

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app
        self._refusals = 0  # In a row.
        self._retry_due = 0.0  # A refusal before this time counts as a retry that failed again.

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_with_advice(message: dict[str, Any]) -> None:
            if message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
                advice = b"retry-after", str(self._next_wait()).encode()
                message = message | {"headers": [*message.get("headers", []), advice]}
            await send(message)

        await self._app(scope, receive, send_with_advice)

    def _next_wait(self) -> float:
        now = time.monotonic()
        self._refusals = self._refusals + 1 if now < self._retry_due else 1
        wait = WAITS[min(self._refusals, len(WAITS)) - 1]
        self._retry_due = now + 2 * wait + _SLACK_SECONDS
        return wait

"""Has Prefect's client try again soon when the private server's database is busy.

SQLite refuses a transaction that has read and then wants to write while another writes. The server
answers 503, and the client would wait two seconds for a write that is over in milliseconds.
"""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

# The client tries five more times, so these waits outlast half a minute of a busy database.
WAITS = (0.05, 0.25, 1.25, 6.25, 31.25)  # Seconds.


class RetryAdvice:
    """Wraps an ASGI app, and adds a `Retry-After` that grows while a request is refused."""

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app
        self._refusals: dict[tuple[str, str], int] = {}  # In a row, by method and path.

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_with_advice(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                request = scope["method"], scope["path"]
                earlier = self._refusals.pop(request, 0)
                if message["status"] == HTTPStatus.SERVICE_UNAVAILABLE:
                    self._refusals[request] = earlier + 1
                    advice = b"retry-after", str(WAITS[min(earlier, len(WAITS) - 1)]).encode()
                    message = message | {"headers": [*message.get("headers", []), advice]}
            await send(message)

        await self._app(scope, receive, send_with_advice)

"""Tells the world of an alert: a Prefect event, and the monitor's webhook."""

import urllib.error
import urllib.request
from typing import Any

import msgspec

from gramline.core.errors import GramlineError, InputError
from gramline.storage.store.ledger import Change, Ledger
from gramline.tasks.step import step
from gramline.workspace.config import from_environment
from gramline.workspace.workspace import Workspace

EVENT = "gramline.monitor.alert"


@step
def announce(workspace: Workspace, key: str) -> None:
    """An alert that could not be sent is sent by the next run, for as long as it is open."""
    from prefect.events import emit_event

    ledger = workspace.store.read()
    watch = ledger.watches[key]
    batch, monitor = ledger.batches[str(watch.batch)], workspace.config.monitors[watch.monitor]
    alert = {
        "monitor": watch.monitor,
        "corpus": batch.corpus,
        "batch": batch.number,
        "source": batch.name,
        "model": monitor.model,
        "summary": watch.summary,
    }
    emit_event(EVENT, {"prefect.resource.id": f"gramline.monitor.{watch.monitor}"}, payload=alert)
    if monitor.webhook:
        # Chat services show `text`, and would take a file's name for markup.
        name = batch.name.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        text = f"Gramline alert in {batch.corpus}, {name}: {watch.summary}."
        _post(from_environment(monitor.webhook), alert | {"text": text})

    def decide(ledger: Ledger) -> Change:
        sent = msgspec.structs.replace(ledger.watches[key], notified=True)
        return Change(Ledger(watches={key: sent}))

    workspace.store.commit(decide)


def _post(url: str, body: dict[str, Any]) -> None:
    """A webhook's URL is often its secret, so no message quotes it."""
    if not url.startswith(("http://", "https://")):
        raise InputError("webhook must start with http:// or https://.")
    try:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(url, msgspec.json.encode(body), headers)
        urllib.request.urlopen(request, timeout=10).close()
    except urllib.error.HTTPError as error:
        raise GramlineError(f"The webhook answered with status {error.code}.") from None
    except Exception as error:
        cause = getattr(getattr(error, "reason", error), "strerror", None) or type(error).__name__
        raise GramlineError(f"The webhook could not be reached: {cause}.") from None

"""Prefect reports usage unless told not to before it is imported."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


@contextmanager
def without_telemetry() -> Iterator[None]:
    """Goes around an import of Prefect. The variables stay set, for the processes it starts."""
    os.environ.update(NO_TELEMETRY)
    yield

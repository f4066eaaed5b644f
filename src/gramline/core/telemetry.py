"""Prefect reports usage unless told not to, while it is imported and while a flow runs."""

from contextlib import AbstractContextManager

from gramline.core.environment import with_variables

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def without_telemetry() -> AbstractContextManager[None]:
    """Goes around an import or a use of Prefect. Processes that start inside inherit it."""
    return with_variables(NO_TELEMETRY)

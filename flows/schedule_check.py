"""Refuses a `[schedule]` that Prefect could not keep, before `serve` starts anything."""

from datetime import UTC, datetime

from gramline.core.errors import InputError, unknown
from gramline.workspace.config_file import in_section
from gramline.workspace.workspace import Workspace

_CRON_FIELDS = 5


def check_schedule(workspace: Workspace) -> None:
    from zoneinfo import available_timezones

    schedule = workspace.config.top.schedule
    with in_section(workspace.config.path, "schedule"):
        if schedule.timezone not in available_timezones():
            raise unknown("time zone", schedule.timezone, ["UTC", *sorted(available_timezones())])
        if schedule.cron and (fault := _fault_in_cron(schedule.cron)):
            raise InputError(f'cron is "{schedule.cron}": {fault}. Write it like "0 2 * * *".')


def _fault_in_cron(cron: str) -> str | None:
    """Both libraries check it: Prefect runs it, but only cronsim refuses February 30."""
    from cronsim import CronSim, CronSimError
    from prefect.schedules import Cron

    if not cron.startswith("@"):
        # A sixth field is the seconds: the first to some programs, and the last to Prefect.
        if (fields := len(cron.split())) != _CRON_FIELDS:
            return f"it has {fields} fields, not {_CRON_FIELDS}"
        try:
            CronSim(cron, datetime.now(UTC))
        except CronSimError as error:
            return str(error)
    try:
        Cron(cron)
    except ValueError:
        return "Prefect cannot run that"
    return None

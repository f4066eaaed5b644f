"""Errors that users see: the place, the value and the remedy, with no traceback."""

import difflib
from collections.abc import Iterable
from typing import Any


class GramlineError(Exception):
    """Work failed for a reason that the message explains."""

    exit_status = 1
    outcome: Any = None  # What the run had done, if this error ended a run.


class InputError(GramlineError, ValueError):
    """The usage, configuration or input is wrong, so trying again cannot help."""

    exit_status = 2


def unknown(what: str, name: str, valid: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest one that does."""
    choices = list(valid)
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return InputError(f'Unknown {what} "{name}". Did you mean "{nearest[0]}"?')
    remedy = f"Choose from: {', '.join(choices)}." if choices else "There are none."
    return InputError(f'Unknown {what} "{name}". {remedy}')


def check_known(what: str, names: Iterable[str], valid: Iterable[str]) -> None:
    choices = list(valid)
    for name in names:
        if name not in choices:
            raise unknown(what, name, choices)

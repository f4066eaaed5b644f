"""Messages for places that `forget` cannot reach: Prefect's database, and the store's manifests."""

import re

_NAME = r'(?:column|Did you mean|=) "[\w. ,-]*"'  # These quotes hold a name, and no row's text.
_QUOTE = r"""(?<!\w)b?['"“]"""
# DuckDB may show a value without quotes, except in errors that it finds before it reads any row.
_DUCKDB_DETAIL = r"(?<=\w Error):(?<!Binder Error:)(?<!Parser Error:)(?<!Catalog Error:)"
_FIRST_RISK = re.compile(rf"{_NAME}|(?P<risk>{_QUOTE}|{_DUCKDB_DETAIL})")


def without_row_text(message: str) -> str:
    """The message up to where it may start to quote a row."""
    for match in _FIRST_RISK.finditer(message):
        if match["risk"]:
            return message[: match.start()].rstrip() + " …"
    return message

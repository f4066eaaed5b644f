"""Posts a message to a webhook, in the form that its service takes.

A webhook's URL is often its secret, so no error and no log line quotes it.
"""

import logging
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import quantity
from gramline.reports.health.findings import Finding, Health
from gramline.workspace.redaction import without_row_text

Body = dict[str, Any]

# In UTF-16 units. Discord takes 2,000 characters, and the other services more.
MOST_CHARACTERS = 1900
MOST_MESSAGE_CHARACTERS = 300
TIMEOUT_SECONDS = 10
_HOSTS = {
    "slack": r"hooks\.slack(-gov)?\.com",
    "discord": r"(\w+\.)?discord(app)?\.com",
    "google-chat": r"chat\.googleapis\.com",
    "teams": r".+\.(logic\.azure\.\w+|powerplatform\.(com|microsoft\.us)|webhook\.office\.com)",
}
_NO_LINK_PREVIEWS = 1 << 2  # One of Discord's message flags.
# A URL's user and password, or else its address and the query after that.
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?P<address>://[^\s?]*)\?\S*")
_MENTION = re.compile(r"@(?=[^\W\d])|<(?=\S)")  # Not `lm@2`, which stands in commands.


def service_of(url: str) -> str:
    parts = urlsplit(url)
    if parts.path.endswith("/slack"):  # Other services' imitations of Slack.
        return "json"
    hosts = (name for name, host in _HOSTS.items() if re.fullmatch(host, parts.hostname or ""))
    return next(hosts, "json")


def shareable(finding: Finding, with_message: bool) -> Finding:
    """The finding without rows or secrets, since `forget` cannot erase a chat message."""
    message = None
    if with_message and finding.message:
        # An error's later lines show rows. So does its list of columns, if a file has no header.
        start = finding.message.splitlines()[0].partition(" It has: ")[0]
        message = _without_secrets(without_row_text(start))[:MOST_MESSAGE_CHARACTERS]
    return msgspec.structs.replace(finding, message=message)


def _without_secrets(text: str) -> str:
    return _URL_SECRETS.sub(r"\g<address>", text)


def text_of(health: Health, findings: list[Finding]) -> str:
    """One message for all that is new. Those that do not fit are counted."""
    text = f"Gramline, {health.project}: {health.headline}."
    for shown, finding in enumerate(findings):
        longer = "\n".join([text, "", *finding.lines()])
        rest = f"\n\nFor {quantity(len(findings) - shown, 'more finding')}: "
        rest += health.command("status")
        if shown and _length(longer + rest) > MOST_CHARACTERS:
            return text + rest
        text = longer
    return text


def _length(text: str) -> int:
    return len(_inert(text).encode("utf-16-le")) // 2


def _inert(text: str) -> str:
    """Text that can mention nobody, and cannot end the code block that it is put in."""
    text = _without_secrets(text).replace("`", "'")
    return _MENTION.sub("\\g<0>\u200b", text)


def body_for(service: str, text: str, fields: Body) -> Body:
    """`fields` are for programs. Chat services refuse or ignore them."""
    text = _inert(text).encode("utf-16-le")[: 2 * MOST_CHARACTERS].decode("utf-16-le", "ignore")
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if service == "slack":
        return {"text": escaped, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    if service == "discord":
        silent = {"allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
        return {"content": f"```\n{text}\n```"} | silent
    if service == "google-chat":
        return {"text": f"```\n{text}\n```"}
    if service == "teams":
        # Unlike a TextBlock, a TextRun takes no Markdown.
        lines = [
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line.strip()}]}
            | {"spacing": "None" if line.startswith(" ") else "Medium"}
            for line in text.splitlines()
            if line.strip()
        ]
        card = {"type": "AdaptiveCard", "version": "1.2", "body": lines}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [attachment]}
    return fields | {"text": f"```\n{escaped}\n```"}


def post(url: str, text: str, fields: Body, service: str = "auto") -> None:
    """It raises unless the answer is a success. Following a redirect would drop the message."""
    import httpx

    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InputError("webhook must be a URL that starts with http:// or https://.")
    service = service_of(url) if service == "auto" else service
    if service == "discord":  # Or it answers before it knows whether the message was saved.
        address = address.copy_set_param("wait", "true")

    def omits_the_url(record: logging.LogRecord) -> bool:
        return address.host not in record.getMessage()

    logging.getLogger("httpx").addFilter(omits_the_url)
    try:
        answer = httpx.post(address, json=body_for(service, text, fields), timeout=TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
        raise GramlineError(f"The webhook could not be reached: {cause}.") from None
    finally:
        logging.getLogger("httpx").removeFilter(omits_the_url)
    if not answer.is_success:
        advice = " Set the address that it redirects to." if answer.is_redirect else ""
        raise GramlineError(f"The webhook answered with status {answer.status_code}.{advice}")

"""The object stores that Gramline knows: how each signs in, and what its errors mean."""

import os
import re
from typing import NamedTuple

from gramline.core.errors import GramlineError, InputError


class Service(NamedTuple):
    prefix: str  # The start of the names of its environment variables.
    credentials: tuple[str, ...]  # Each names variables that are together enough to sign in.
    anonymous: str  # The variable that turns signing off.
    remedy: str  # The variables that messages tell the user to set.


_S3 = Service(
    "AWS_",
    (
        "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY",
        "AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ),
    "AWS_SKIP_SIGNATURE",
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
)
_GOOGLE = Service(
    "GOOGLE_",
    ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_KEY"),
    "GOOGLE_SKIP_SIGNATURE",
    "GOOGLE_APPLICATION_CREDENTIALS",
)
_AZURE = Service(
    "AZURE_",
    (
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_TOKEN",
        "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_CLIENT_SECRET",
        "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_FEDERATED_TOKEN_FILE",
    ),
    "AZURE_SKIP_SIGNATURE",
    "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
)
SERVICES = {"s3": _S3, "gs": _GOOGLE, "az": _AZURE}


def check_credentials(url: str, service: Service) -> None:
    """A client without credentials asks the cloud's metadata address, which hangs off the cloud."""
    opt_outs = (service.anonymous, "GRAMLINE_INSTANCE_CREDENTIALS")
    if any(os.environ.get(name, "").lower() in ("1", "true") for name in opt_outs):
        return
    if not any(all(map(os.environ.get, names.split())) for names in service.credentials):
        raise InputError(
            f"{url}: no credentials. Set {service.remedy}; or {service.anonymous}=true for public "
            "data; or GRAMLINE_INSTANCE_CREDENTIALS=1 to use this cloud machine's own role."
        )


def plain_error(place: str, error: Exception) -> GramlineError:
    """An error of obstore's as a message with a remedy, and with no secret."""
    service, text = SERVICES.get(place.partition("://")[0]), str(error)
    summary = text.partition("\n")[0]
    if service is None:
        return GramlineError(f"{place}: {summary}")
    text = f"{type(error).__name__} {text}"
    if re.search("NoSuchBucket|ContainerNotFound|bucket does not exist", text):
        return InputError(f"{place}: the bucket does not exist. Create it, or correct the URL.")
    # The server's name for the fault, such as SlowDown, is the only safe part of its reply.
    code = re.search(r'(?:<Code>|"reason": ?")(\w+)', text)
    cause = f" ({code[1]})" if code else ""
    if re.search("Expired|InvalidToken|TokenRefreshRequired", cause):
        return InputError(
            f"{place}: the credentials have expired or are not valid{cause}. Renew them."
        )
    if re.search("PermissionDenied|Unauthenticated|403 Forbidden|401 Unauthorized", text):
        return InputError(
            f"{place}: access was refused{cause}. Check {service.remedy}, and their rights."
        )
    if re.search("NotFoundError|404 Not Found", text):
        return InputError(f"{place} does not exist.")
    if re.search("redirect|AuthorizationHeaderMalformed", text):
        return InputError(f"{place}: the bucket is in another region. Set AWS_REGION.")
    if "error sending request" in text:
        endpoint = "AWS_ENDPOINT_URL" if service is _S3 else f"{service.prefix}ENDPOINT"
        return GramlineError(
            f"{place}: the server did not answer, even after retries. "
            f"Check the network and {endpoint}."
        )
    # Remove secrets: a URL's query holds the signature, and a reply's body can echo the key.
    summary = re.sub(r"\?\S+|<.*|(?<=://)[^/\s]+@", "", summary)
    for name, value in os.environ.items():
        if len(value) > 3 and re.match(service.prefix + ".*(KEY|SECRET|TOKEN)", name):
            summary = summary.replace(value, "***")
    return GramlineError(f"{place}: {summary.rstrip(': ')}{cause}")

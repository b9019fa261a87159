"""Lines of CloudFront's standard access log."""

from typing import Any
from urllib.parse import unquote

import msgspec

from snowbridge_py.snowplow.payload import Payload

from .. import conversions as to
from ..tracker_json import InputError
from .base import BadItem, Events, Parameters, body_of, self_describing_event, webhook_columns

_SCHEMA = "iglu:com.amazon.aws.cloudfront/wd_access_log/jsonschema/1-0-"
# After the date and the time.
_FIELDS = """
    xEdgeLocation scBytes cIp csMethod csHost csUriStem scStatus csReferer csUserAgent csUriQuery csCookie
    xEdgeResultType xEdgeRequestId xHostHeader csProtocol csBytes timeTaken xForwardedFor sslProtocol sslCipher
    xEdgeResponseResultType csProtocolVersion fleStatus fleEncryptedFields
""".split()  # noqa: SIM905
# Each version of the schema has more of them.
_COUNTS = (12, 15, 18, 19, 23, 24, 26)
_NUMBERS = ("scBytes", "csBytes", "timeTaken")
_PARAMETERS = {"cIp": "ip", "csUserAgent": "ua"}


def read_access_log(payload: Payload) -> Events:
    lines = [line.rstrip("\r") for line in body_of(payload).split("\n") if line.strip() and not line.startswith("#")]
    if not lines:
        raise InputError.of("body", payload.body, "it has no line of a log")
    return list(map(_event, lines)), webhook_columns(payload, "com.amazon.aws.cloudfront-wd_access_log")


def _event(line: str) -> Parameters | BadItem:
    texts = line.split("\t")[: _COUNTS[-1]]  # no schema has the fields that were added since
    try:
        if len(texts) not in _COUNTS:
            raise ValueError(f"has {len(texts)} fields, and not one of {_COUNTS}")
        data = {name: _value(name, text) for name, text in zip(_FIELDS, texts[2:], strict=False)}
    except ValueError as error:
        return BadItem(InputError.of("body", line, f"a line of the log {error}").args[0], line)
    event = self_describing_event(
        f"{_SCHEMA}{_COUNTS.index(len(texts))}", {"dateTime": f"{texts[0]}T{texts[1]}Z"} | data
    )
    return event | {parameter: data[name] for name, parameter in _PARAMETERS.items() if data[name]}


def _value(name: str, text: str) -> Any:
    if text in ("", "-"):
        return None
    if name in _NUMBERS:
        return msgspec.Raw(to.decimal(text) or "null")
    return unquote(unquote(text)) if name == "csUserAgent" else text  # its spaces were once encoded twice

"""The answer without which Amazon Data Firehose sends a batch again."""

import contextlib
import time

import msgspec

from snowbridge_py.connectors.http.plain_requests import PlainRequest

FIREHOSE_PATHS = ("/com.amazon.aws.cloudfront/firehose", "/com.amazon.aws.cloudfront/firehose/")


class _Identified(msgspec.Struct, rename="camel"):
    request_id: str


_decode_id = msgspec.json.Decoder(_Identified).decode


def request_id(request: PlainRequest) -> str:
    """Firehose gives the id in a header too, which serves when the body cannot be read."""
    with contextlib.suppress(ValueError, RecursionError):
        return _decode_id(request.body).request_id
    return request.values.get(b"x-amz-firehose-request-id", b"").decode(errors="replace")


def confirmation(identifier: str) -> bytes:
    return msgspec.json.encode({"requestId": identifier, "timestamp": time.time_ns() // 10**6})

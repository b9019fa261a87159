"""Bento's outputs, as targets."""

import math
import re
from collections.abc import Callable
from functools import partial

from snowbridge_py.support.settings import Duration
from snowbridge_py.workbench.convert import services
from snowbridge_py.workbench.convert.bento_fields import BentoFields
from snowbridge_py.workbench.convert.hcl_writing import HclBlock, HclText, either

_RANDOM_KEY = re.compile(r"\$\{!\s*uuid_v4\(\)\s*\}")
_CODECS = {"none": ""} | {name: name for name in ("gzip", "snappy", "lz4", "zstd")}


def convert_output(bento_name: str, fields: BentoFields, target: HclBlock) -> str:
    """Returns the name of the target."""
    name, convert = OUTPUTS[bento_name]
    use = target.add(f'use "{name}"', fields.line)
    convert(fields, use)
    if fields.text("max_in_flight").literal == "1":  # This is how a config of Bento asks for order.
        use.add("batching").set("max_concurrent_batches", 1)
    else:
        fields.as_comment(use, "max_in_flight")
    services.batching_as_comment(fields, use)
    fields.as_comment(use, "max_retries backoff")
    return name


def _stdout(fields: BentoFields, use: HclBlock) -> None:
    use.set("data_only_output", True)
    _require(fields, "codec", "lines")


def _file(fields: BentoFields, use: HclBlock) -> None:
    fields.copy("path", use, required=True)
    _require(fields, "codec", "lines")
    if fields.text("path").around_last("/")[0].literal not in ("", "."):
        fields.warn("path", "Bento makes the folder of this file. Here it must exist before the daemon starts.")


def _require(fields: BentoFields, name: str, default: str) -> None:
    if fields.literal(name, default) != default:
        fields.refuse(name, f"has an equal here only as {default}")


def _require_random_key(fields: BentoFields, name: str) -> None:
    key = fields.text(name, may_vary=True)
    if key and not _RANDOM_KEY.fullmatch(key.literal or ""):
        fields.refuse(name, "has an equal here only as ${! uuid_v4() }; to key by a column, add spEnrichedSetPk")


def _kafka(fields: BentoFields, use: HclBlock, *, is_franz: bool) -> None:
    services.convert_kafka_connection(fields, use, is_franz=is_franz)
    fields.copy("topic", use, "topic_name", required=True)
    use.set("compression_type", fields.choice("compression", _CODECS, "none") or None, fields.line_of("compression"))
    use.set("idempotent", fields.flag("idempotent_write", default=is_franz), fields.line_of("idempotent_write"))
    _require_random_key(fields, "key")
    key = "a random key, where Bento writes none, and " if not fields.has("key") else ""
    fields.warn("", f"A record has {key}a header for each name in set_metadata, but no others. No option changes that.")
    # Where keys are random, the partitioner only spreads the load.
    fields.as_comment(
        use,
        "client_id rack_id target_version partitioner ack_replicas max_msg_bytes max_message_bytes timeout "
        "retry_as_batch max_buffered_records metadata_max_age",
    )


def _kinesis(fields: BentoFields, use: HclBlock) -> None:
    fields.copy("stream", use, "stream_name", required=True)
    services.convert_aws(fields, use)
    _require_random_key(fields, "partition_key")


def s3_folder(fields: BentoFields) -> HclText:
    return services.s3_url(fields, fields.text("path", may_vary=True).before_first("${!").around_last("/")[0])


def _s3(fields: BentoFields, use: HclBlock) -> None:
    path = fields.text("path", may_vary=True)
    _, start = path.before_first("${!").around_last("/")
    if start.literal is None:
        fields.refuse("path", "has a variable that may hold folders; write a / after it, or write its value")
    use.set("url", s3_folder(fields), fields.line_of("path"))
    services.convert_aws(fields, use)
    fields.warn(
        "path",
        "Bento writes an object for each message. Here an object has many lines and a name of its own, and only the "
        "fixed folders of path are kept. For folders by time or column, set partition. It is in gzip, unless you set "
        'compression = "none".',
    )
    fields.skip_defaults(content_type="application/octet-stream", storage_class="STANDARD")
    fields.as_comment(use, "force_path_style_urls timeout")


def _pubsub(fields: BentoFields, use: HclBlock) -> None:
    fields.copy("project", use, "project_id", required=True)
    fields.copy("topic", use, "topic_name", required=True)
    fields.as_comment(use, "count_threshold delay_threshold byte_threshold publish_timeout flow_control")


def _http_client(fields: BentoFields, use: HclBlock) -> None:
    fields.copy("url", use, required=True)
    _require(fields, "verb", "POST")
    use.set("raw_body", True)
    headers = fields.group("headers")
    type_name = next((name for name in headers.names() if name.lower() == "content-type"), "Content-Type")
    use.set("content_type", headers.text(type_name) or "application/octet-stream", headers.line_of(type_name))
    try:
        seconds = Duration.from_text(fields.literal("timeout", "5s")).seconds
        use.set("request_timeout_in_millis", math.ceil(round(seconds * 1000, 6)), fields.line_of("timeout"))
    except ValueError:
        fields.refuse("timeout", "must be a duration above zero, such as 5s")
    sign_in = fields.group("basic_auth")
    enabled = sign_in.flag("enabled")
    for name in ("username", "password"):
        if (text := sign_in.text(name)) and enabled:
            use.set(f"basic_auth_{name}", either(enabled, text, ""), sign_in.line_of(name))
    services.convert_tls(fields, use)
    others = use.add_object("headers", headers.line)
    for name in headers.names():
        if name != type_name:
            others.set(name, headers.text(name), headers.line_of(name))
    fields.skip_defaults(batch_as_multipart="false", propagate_response="false")
    fields.as_comment(use, "retries retry_period max_retry_backoff backoff_on")


# By Bento's name, ours and the function that writes its options.
OUTPUTS: dict[str, tuple[str, Callable[[BentoFields, HclBlock], None]]] = {
    "stdout": ("stdout", _stdout),
    "file": ("file", _file),
    "kafka": ("kafka", partial(_kafka, is_franz=False)),
    "kafka_franz": ("kafka", partial(_kafka, is_franz=True)),
    "aws_kinesis": ("kinesis", _kinesis),
    "aws_sqs": ("sqs", services.convert_sqs_queue),
    "aws_s3": ("archive", _s3),
    "gcp_pubsub": ("pubsub", _pubsub),
    "http_client": ("http", _http_client),
}

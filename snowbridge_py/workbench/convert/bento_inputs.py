"""Bento's inputs, as sources."""

import re
from collections.abc import Callable
from functools import partial

from snowbridge_py.workbench.convert import services
from snowbridge_py.workbench.convert.bento_fields import BentoFields
from snowbridge_py.workbench.convert.hcl_writing import HclBlock, HclText, either


def convert_input(fields: BentoFields, source: HclBlock, shared_server: BentoFields) -> str:
    """Returns the name of the source. `shared_server` is Bento's top-level `http`."""
    # By Bento's name, ours and the function that writes its options.
    inputs: dict[str, tuple[str, Callable[[BentoFields, HclBlock], None]]] = {
        "stdin": ("stdin", _stdin),
        "file": ("file", _file),
        "kafka": ("kafka", partial(_kafka, is_franz=False)),
        "kafka_franz": ("kafka", partial(_kafka, is_franz=True)),
        "aws_kinesis": ("kinesis", _kinesis),
        "aws_sqs": ("sqs", _sqs),
        "aws_s3": ("archive", _s3),
        "gcp_pubsub": ("pubsub", _pubsub),
        "http_server": ("http", partial(_http_server, shared_server=shared_server)),
    }
    fields.as_comment(source, "label")
    if not (found := fields.component(list(inputs), default="stdin")):
        return ""
    bento_name, component = found
    name, convert = inputs[bento_name]
    convert(component, source.add(f'use "{name}"', component.line))
    component.skip_defaults(auto_replay_nacks="true")
    return name


def _stdin(fields: BentoFields, use: HclBlock) -> None:
    _require_lines(fields, use)


def _file(fields: BentoFields, use: HclBlock) -> None:
    use.set("path", fields.only_text("paths"), fields.line_of("paths"))
    fields.skip_defaults(delete_on_finish="false")
    _require_lines(fields, use)


def _require_lines(fields: BentoFields, use: HclBlock, *, is_default: bool = True) -> None:
    """`codec` is the older form of `scanner`. Our sources unpack a compressed file by themselves."""
    fields.as_comment(use, "max_buffer")
    if fields.has("codec") and not re.fullmatch("(gzip/)?lines", fields.literal("codec", "lines")):
        fields.refuse("codec", "has an equal here only as lines or gzip/lines")
    scanner = fields.group("scanner")
    if not (is_default or scanner.names() or fields.has("codec")):
        fields.refuse("scanner", "must be lines, since Bento's default reads a whole object as one message")
    found = scanner.component(["lines", "decompress"], default="lines")
    if found and found[0] == "decompress":
        found[1].choice("algorithm", dict.fromkeys(["gzip", "pgzip", "zstd", "bzip2"], True), "gzip")
        found = found[1].group("into").component(["lines"])
    if found:
        found[1].as_comment(use, "max_buffer_size omit_empty")


def _kafka(fields: BentoFields, use: HclBlock, *, is_franz: bool) -> None:
    services.convert_kafka_connection(fields, use, is_franz=is_franz)
    topics = HclText.joined(",", fields.texts("topics", splits_at_commas=True))
    if ":" in topics.with_defaults:
        fields.refuse("topics", "names partitions, which has no equal here; the consumer group shares them out")
    group = fields.text("consumer_group", required=True)
    use.set("topic_name", topics, fields.line_of("topics"))
    use.set("consumer_name", group, fields.line_of("consumer_group"))
    from_oldest = fields.flag("start_from_oldest", default=True)
    use.set("offsets_initial", either(from_oldest, -2, -1), fields.line_of("start_from_oldest"))
    use.set("extra_config", {"group.id": group}, fields.line_of("consumer_group"))
    fields.warn(
        "consumer_group",
        "The daemon joins Bento's consumer group, and goes on from its offsets. To run beside Bento, remove group.id "
        "from extra_config, and replace the targets.",
    )
    fields.warn(
        "topics",
        'The records of aborted transactions are skipped. For Bento\'s result, add "isolation.level" = '
        '"read_uncommitted" to extra_config.',
    )
    fields.skip_defaults(regexp_topics="false", multi_header="false")
    services.batching_as_comment(fields, use)
    fields.as_comment(
        use,
        "client_id rack_id target_version checkpoint_limit commit_period max_processing_period group fetch_buffer_cap "
        "fetch_max_bytes fetch_max_partition_bytes fetch_max_wait fetch_min_bytes metadata_max_age group_balancers",
    )


def _kinesis(fields: BentoFields, use: HclBlock) -> None:
    use.set("stream_name", fields.only_text("streams"), fields.line_of("streams"))
    table = fields.group("dynamodb")
    table.copy("table", use, "app_name", required=True)
    use.set("create_tables", table.flag("create"), table.line_of("create"))
    services.convert_aws(fields, use)
    table.warn(
        "table",
        "Bento's checkpoints do not carry over, so the daemon starts at the oldest record. To go on where Bento "
        "stopped, set start_timestamp. The daemon needs three tables of its own, which create_tables = true makes.",
    )
    fields.skip_defaults(start_from_oldest="true")
    table.as_comment(use, "billing_mode read_capacity_units write_capacity_units")
    services.batching_as_comment(fields, use)
    fields.as_comment(use, "checkpoint_limit commit_period rebalance_period lease_period")


def _sqs(fields: BentoFields, use: HclBlock) -> None:
    services.convert_sqs_queue(fields, use)
    fields.skip_defaults(delete_message="true")
    fields.as_comment(use, "reset_visibility update_visibility max_number_of_messages wait_time_seconds")


def _s3(fields: BentoFields, use: HclBlock) -> None:
    # Bento's prefix is the start of a key, and our `url` is a whole folder.
    folder, start = fields.text("prefix").around_last("/")
    use.set("url", services.s3_url(fields, folder), fields.line_of("bucket"))
    if re.search(r"[*?]", start.with_defaults):
        fields.refuse("prefix", "has * or ? after its last /, which would be a wildcard here")
    use.set("glob", HclText.of(start, "**") if start else None, fields.line_of("prefix"))
    services.convert_aws(fields, use)
    _require_lines(fields, use, is_default=False)
    fields.skip_defaults(delete_objects="false")
    if not (notifications := fields.group("sqs")).has("url"):
        notifications.skip(*notifications.names())
    fields.as_comment(use, "force_path_style_urls")


def _pubsub(fields: BentoFields, use: HclBlock) -> None:
    fields.copy("project", use, "project_id", required=True)
    fields.copy("subscription", use, "subscription_id", required=True)
    fields.as_comment(use, "sync max_outstanding_messages max_outstanding_bytes")


def _http_server(fields: BentoFields, use: HclBlock, shared_server: BentoFields) -> None:
    server = fields if fields.has("address") else shared_server
    use.set("url", server.text("address") or "0.0.0.0:4195", server.line_of("address"))
    path = fields.text("path") or HclText.of("/post")
    if "{" in path.with_defaults:
        fields.refuse("path", "has a parameter, which has no equal here")
    use.set("path", path, fields.line_of("path"))
    tls = use.add("tls", server.line_of("cert_file"))
    for name in ("cert_file", "key_file"):
        server.copy(name, tls, required=server.has("cert_file") or server.has("key_file"))
    for name in ("basic_auth", "cors"):
        if server.has(name):
            server.refuse(name, "has no equal here; put a proxy before the daemon")
    fields.warn(
        "",
        "Bento takes a whole body as one message, and answers 200. Here each line of a body is a message, and the "
        "answer is 202. No option changes that, so senders must post one line for each message, and accept 202.",
    )
    fields.skip_defaults(allowed_verbs=["POST"], ws_path="/post/ws")
    fields.as_comment(use, "timeout")

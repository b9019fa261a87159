"""The fields that several of Bento's inputs and outputs share: batching, TLS, Kafka's connection and AWS."""

from snowbridge_py.workbench.convert.bento_fields import BentoFields
from snowbridge_py.workbench.convert.hcl_writing import HclBlock, HclExpression, HclText, either

_SASL_ALGORITHMS = {"PLAIN": "plaintext", "SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}


def batching_as_comment(fields: BentoFields, block: HclBlock) -> None:
    batching = fields.group("batching")
    # Processors such as `archive` change what is sent, so they are no tuning.
    batching.skip(*(name for name in batching.names() if name != "processors"))
    fields.as_comment(block, "batching")


def convert_tls(fields: BentoFields, use: HclBlock) -> bool:
    """Returns whether TLS may be on. While it is off Bento ignores the other fields, so they are left out."""
    tls = fields.group("tls")
    if (enabled := tls.flag("enabled")) is False:
        tls.skip(*tls.names())
        return False
    use.set("enable_tls", enabled, tls.line_of("enabled"))
    if skips := tls.flag("skip_cert_verify"):
        use.set("skip_verify_tls", either(enabled, skips, False), tls.line_of("skip_cert_verify"))
    if roots := tls.text("root_cas_file"):
        use.set("ca_file", either(enabled, roots, ""), tls.line_of("root_cas_file"))
    tls.skip_defaults(enable_renegotiation="false")
    if pairs := tls.groups("client_certs"):
        for name in ("cert_file", "key_file"):
            use.set(name, either(enabled, pairs[0].text(name, required=True), ""), pairs[0].line_of(name))
    for pair in pairs[1:]:
        pair.skip(*pair.names())
        pair.warn(
            "", "Only the first of client_certs is used. If the server needs this one, put it in the HCL instead."
        )
    return True


def convert_kafka_connection(fields: BentoFields, use: HclBlock, *, is_franz: bool) -> None:
    name = "seed_brokers" if is_franz else "addresses"
    use.set("brokers", HclText.joined(",", fields.texts(name, splits_at_commas=True)), fields.line_of(name))
    has_tls = convert_tls(fields, use)
    mechanisms = fields.groups("sasl") if is_franz else [fields.group("sasl")]
    if len(mechanisms) > 1:
        fields.refuse("sasl", "can have only one item here")
    for sasl in mechanisms:
        enabled = sasl.choice("mechanism", dict.fromkeys(_SASL_ALGORITHMS, True) | {"none": False}, "none")
        if enabled is False:
            sasl.skip(*sasl.names())
            continue
        algorithm = sasl.choice("mechanism", _SASL_ALGORITHMS | {"none": "sha512"}, "none")
        if not has_tls:
            use.set("enable_tls", False)
        use.set("enable_sasl", enabled, sasl.line_of("mechanism"))
        use.set("sasl_algorithm", algorithm, sasl.line_of("mechanism"))
        sasl.copy("username" if is_franz else "user", use, "sasl_username", required=enabled is True)
        sasl.copy("password", use, "sasl_password", required=enabled is True)
        if algorithm == "plaintext" and not has_tls:
            sasl.warn("mechanism", "As in Bento, PLAIN without TLS sends the password in the clear.")


def convert_aws(fields: BentoFields, use: HclBlock) -> None:
    if not (region := fields.text("region")):
        fields.warn("", "No region is named, so the HCL takes it from the variable AWS_REGION.")
    use.set("region", region or HclExpression.of_variable("AWS_REGION", None), fields.line_of("region"))
    fields.copy("endpoint", use, "custom_aws_endpoint")
    credentials = fields.group("credentials")
    credentials.copy("role", use, "role_arn")
    credentials.skip_defaults(from_ec2_role="false")


def convert_sqs_queue(fields: BentoFields, use: HclBlock) -> None:
    url = fields.text("url", required=True)
    account, name = url.around_last("/")
    if url and not (account and name):
        fields.refuse("url", "must show where the queue's name starts, as in https://host/account/${QUEUE}")
    use.set("queue_name", name, fields.line_of("url"))
    convert_aws(fields, use)
    fields.warn(
        "url",
        "The queue is found by its name, in the account of the daemon's credentials. If the URL is in another "
        "account, set role_arn to a role there.",
    )


def s3_url(fields: BentoFields, folder: HclText) -> HclText:
    return HclText.of("s3://", fields.text("bucket", required=True), "/" if folder else "", folder)

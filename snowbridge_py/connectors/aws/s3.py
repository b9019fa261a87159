"""Where S3 is and how to write to it, by botocore's rules. No function here makes a request; all raise ServiceError."""

import os

from botocore import UNSIGNED
from botocore.config import Config
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.session import Session

from snowbridge_py.connectors.aws.services import explained
from snowbridge_py.connectors.aws.settings import AwsSettings

# Without these options, botocore makes a link with S3's global host.
_REGIONAL = Config(
    signature_version=UNSIGNED, s3={"addressing_style": "virtual", "us_east_1_regional_endpoint": "regional"}
)


def chosen_endpoint(settings: AwsSettings) -> str | None:
    """The one that the config names, or else the environment, or else the profile."""
    if settings.custom_aws_endpoint:
        return settings.custom_aws_endpoint
    with explained("S3"):
        if (session := Session()).get_config_variable("ignore_configured_endpoint_urls"):
            return None
        return ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide() or None


def obstore_config(settings: AwsSettings, bucket: str) -> dict[str, str]:
    config = {"region": settings.chosen_region}
    with explained(f"s3://{bucket}"):
        session = Session()
        if not (endpoint := chosen_endpoint(settings)):
            # obstore would put every region below amazonaws.com. With this style, it takes the bucket's URL as it is.
            client = session.create_client("s3", settings.chosen_region, config=_REGIONAL)
            endpoint = client.generate_presigned_url("head_bucket", {"Bucket": bucket})
            config["virtual_hosted_style_request"] = "true"
        # A bucket with Object Lock refuses a file without a checksum.
        if session.get_config_variable("request_checksum_calculation").lower() != "when_required":
            config["checksum_algorithm"] = os.environ.get("AWS_CHECKSUM_ALGORITHM") or "SHA256"
    # obstore's option `endpoint` would lose to the variable AWS_ENDPOINT_URL_S3.
    return config | {"aws_endpoint_url_s3": endpoint.rstrip("/")}

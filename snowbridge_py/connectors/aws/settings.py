"""The options that every AWS block has."""

import os
import re
from collections.abc import Iterable

from snowbridge_py.plugin import ConfigError, HttpUrl, Settings, option


class AwsSettings(Settings):
    region: str = option("The AWS region. Default: `AWS_REGION`, or else `AWS_DEFAULT_REGION`.", default="")
    role_arn: str = option("A role to assume through STS; its credentials are renewed.", default="")
    custom_aws_endpoint: str = option("One URL for every AWS service that this block uses.", default="")

    @property
    def chosen_region(self) -> str:
        # botocore reads only AWS_DEFAULT_REGION, but ECS and AWS's other SDKs use AWS_REGION.
        return self.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "")

    @property
    def uses_aws(self) -> bool:
        return True

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not self.uses_aws:
            return
        if not self.chosen_region:
            yield ConfigError('set the option "region", or the environment variable AWS_REGION', "region")
        elif not re.fullmatch("[A-Za-z0-9]+(-[A-Za-z0-9]+)*", self.chosen_region):
            where = "" if self.region else " in AWS_REGION or AWS_DEFAULT_REGION"
            yield ConfigError(f'expected a region such as "eu-west-1"{where}', "region")
        try:
            if self.custom_aws_endpoint:
                HttpUrl.from_text(self.custom_aws_endpoint)
        except ValueError as error:
            yield ConfigError(f"custom_aws_endpoint: {error}", "custom_aws_endpoint")


def check_name(settings: Settings, name: str, longest: int) -> Iterable[ConfigError]:
    if not re.fullmatch(rf"[A-Za-z0-9_.-]{{1,{longest}}}", getattr(settings, name)):
        yield ConfigError(f"{name} is a name of at most {longest} letters, digits and _.-, not a URL or an ARN", name)

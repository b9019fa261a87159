"""The baseline: stdin to JSON on stdout, with Snowplow's Python analytics SDK and nothing else."""

import json
import sys

from snowplow_analytics_sdk.event_transformer import transform

for line in sys.stdin:
    sys.stdout.write(json.dumps(transform(line.rstrip("\n"))) + "\n")

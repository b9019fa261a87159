"""The schemas of two entities that `enrich` makes. They serve if no repository has them."""

from typing import Any

_VENDOR = "com.snowplowanalytics.snowplow"


def _closed(name: str, required: list[str], **properties: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    schema = {
        "self": {"vendor": _VENDOR, "name": name, "format": "jsonschema", "version": "1-0-0"},
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
    return f"{_VENDOR}/{name}/jsonschema/1-0-0", schema


# Each key is a URI without `iglu:`.
OWN_SCHEMAS = dict(
    [
        _closed(
            "agent_classification", ["operator"], operator={"type": "string"}, purpose={"type": ["string", "null"]}
        ),
        _closed(
            "utm_referrer",
            ["source", "medium"],
            source={"type": "string", "maxLength": 128},
            medium={"type": "string", "maxLength": 64},
            term={"type": ["string", "null"], "maxLength": 512},
        ),
    ]
)

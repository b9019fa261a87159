"""Rewrites the tables of default fields in docs/destinations.md from the vendors' mappings. Run it with `make docs`."""

import re
from pathlib import Path

from snowbridge_py.config.registry import load_plugin

PAGE = Path(__file__).with_name("destinations.md")


def table(target: str) -> str:
    rows = ["| field | default | required | personal |", "| --- | --- | --- | --- |"]
    for field in load_plugin("target", target).vendor_class.event_fields:
        if field.default:
            rows.append(f"| `{field.path}` | {field.doc} | {'yes' if field.is_required else ''} | {field.personal} |")
    return "".join(f"{row}\n" for row in rows)


def with_tables(page: str) -> str:
    marked = r"(<!-- `make docs` writes the fields of (\w+) here\. -->\n\n)(?:\|.*\n)*"
    return re.sub(marked, lambda match: match[1] + table(match[2]), page)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))

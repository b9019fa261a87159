"""The rows of a few events, as `try` and `dev` show them."""

from collections.abc import Iterator

from .copy_text import CHILD_NULL
from .layout import EVENTS, TableLayout
from .rows import CopyBatch


def shown_rows(schema: str, batch: CopyBatch) -> str:
    lines = [line for event in batch.events for line in _shown(schema, EVENTS, event.text, "")]
    lines += [line for child in batch.children for line in _shown(schema, child.layout, child.text, CHILD_NULL)]
    return "\n".join(lines)


def _shown(schema: str, layout: TableLayout, text: bytes, null: str) -> Iterator[str]:
    for row in text.decode().split("\n")[:-1]:
        yield f"A row of {schema}.{layout.name}, without its nulls:"
        for (name, kind), value in zip(layout.columns.items(), row.split("\t"), strict=True):
            if value != null:
                yield f"  {name} ({kind}): {value}"

"""Checks on what a program hands over to Python."""

from typing import Any


def need_strings(*values: Any) -> None:
    if not all(isinstance(value, str) for value in values):
        raise ValueError("its input and arguments must be strings")

"""The IAB's three lists. Each reader raises ValueError for a bad line."""

import codecs
import csv
import ipaddress
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from socket import AF_INET, AF_INET6, inet_pton
from typing import NamedTuple

from snowbridge_py.support.memo import memoized

_IMPACTS = {"0": "PAGE_IMPRESSIONS", "1": "AD_IMPRESSIONS", "2": "PAGE_AND_AD_IMPRESSIONS"}
_MAPPED = 0xFFFF << 32  # where IPv4 lies in IPv6


class Addresses:
    def __init__(self, path: Path) -> None:
        # By the number of host bits.
        self._blocks: dict[int, set[int]] = {}
        for number, line in _lines(path):
            try:
                block = ipaddress.ip_network(line, strict=False)
            except ValueError:
                raise ValueError(f"line {number} is neither an address nor a CIDR block") from None
            bits, first = block.max_prefixlen - block.prefixlen, int(block.network_address)
            self._blocks.setdefault(bits, set()).add((first | _MAPPED if block.version == 4 else first) >> bits)

    def __contains__(self, address: str) -> bool:
        is_v6 = ":" in address
        number = int.from_bytes(inet_pton(AF_INET6 if is_v6 else AF_INET, address)) | (0 if is_v6 else _MAPPED)
        return any(number >> bits in blocks for bits, blocks in self._blocks.items())


class Line(NamedTuple):
    pattern: str
    is_active: bool
    at_start: bool
    inactive_from: str  # as a column has it; empty for never
    exceptions: tuple[str, ...] = ()
    impact: str = ""


class Agents:
    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self.matching = memoized(10_000)(self._matching)

    def _matching(self, agent: str) -> list[Line]:
        return [
            line
            for line in self._lines
            if (agent.startswith(line.pattern) if line.at_start else line.pattern in agent)
            and not any(exception in agent for exception in line.exceptions)
        ]


def read_browsers(path: Path) -> Agents:
    lines = [Line(name, active == "1", start == "1", _time(date)) for _, (name, active, start, date) in _rows(path, 4)]
    if not lines:
        raise ValueError("it names no browser, so every visitor would count as a robot")
    return Agents(lines)


def read_robots(path: Path) -> Agents:
    lines = []
    for number, (pattern, active, exceptions, _, impact, start, date) in _rows(path, 7):
        if active == "1" or _time(date):
            if impact not in _IMPACTS:
                raise ValueError(f"the fifth field of line {number}, its impact, is not 0, 1 or 2")
            texts = tuple(filter(None, map(str.strip, exceptions.split(","))))
            lines.append(Line(pattern, active == "1", start == "1", _time(date), texts, _IMPACTS[impact]))
    return Agents(lines)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, data in enumerate(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if (line := data.decode("latin-1").strip()) and not line.startswith("#"):
            yield number, line


def _rows(path: Path, width: int) -> Iterator[tuple[int, list[str]]]:
    for number, line in _lines(path):
        fields = [field.strip().lower() for field in next(csv.reader([line], delimiter="|", skipinitialspace=True))]
        if len(fields) < 2 or not fields[0] or "\0" in line:
            raise ValueError(f"line {number} does not start with a pattern and a |, in ISO-8859-1")
        yield number, (fields + [""] * width)[:width]


def _time(date: str) -> str:
    try:
        return datetime.strptime(date, "%m/%d/%Y").isoformat(" ", "milliseconds")
    except ValueError:
        return ""

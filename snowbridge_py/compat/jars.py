"""The Java libraries behind two of Enrich's enrichments, at the versions that it uses."""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

from snowbridge_py import PRODUCT

# Beside the installed package, so that an image or a virtual environment carries them along.
DEFAULT_FOLDER = Path(sys.prefix, "share", PRODUCT, "jars")


class Jar(NamedTuple):
    group: str
    artifact: str
    version: str
    sha256: str

    @property
    def name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"

    def is_in(self, folder: Path) -> bool:
        path = folder / self.name
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


JARS = [Jar(*row.split()) for row in Path(__file__).with_name("jars.tsv").read_text(encoding="utf-8").splitlines()[1:]]

"""`fetch-jars`: gets the pinned jars through Maven, or from a repository."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from snowbridge_py.compat.jars import JARS, Jar
from snowbridge_py.support.blocking_http import Session, explain
from snowbridge_py.support.errors import FatalError
from snowbridge_py.support.settings import HttpUrl

_TIMEOUT_SECONDS = 60
_PROJECT = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>jars</artifactId>"
    "<version>1</version><dependencies>{}</dependencies></project>"
)
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def fetch_jars(folder: Path, repository: HttpUrl | None) -> int:
    """Returns how many were missing. None is put in place unless all have their checksums. Raises FatalError."""
    if not (missing := [jar for jar in JARS if not jar.is_in(folder)]):
        return 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as name:
            scratch = Path(name).absolute()
            if repository:
                _download(missing, scratch, repository)
            else:
                _ask_maven(missing, scratch)
            if wrong := [jar.name for jar in missing if not jar.is_in(scratch)]:
                raise FatalError(f"{wrong[0]} does not have the checksum that is pinned for it, so nothing was kept")
            for jar in missing:
                (scratch / jar.name).replace(folder / jar.name)
    except OSError as error:
        raise FatalError(f"cannot write to {folder}: {error.strerror}; name another folder with --into") from None
    return len(missing)


def _download(jars: list[Jar], folder: Path, repository: HttpUrl) -> None:
    with Session() as session:
        for jar in jars:
            url = "/".join([repository.full.rstrip("/"), *jar.group.split("."), jar.artifact, jar.version, jar.name])
            try:
                response = session.get(url, timeout=_TIMEOUT_SECONDS)
            except OSError as error:
                raise FatalError(f"cannot reach {repository}: {explain(error)}") from None
            if not response.ok:
                raise FatalError(f"{repository} answered {response.status_code} for {jar.name}")
            (folder / jar.name).write_bytes(response.content)


def _ask_maven(jars: list[Jar], folder: Path) -> None:
    if not (maven := shutil.which("mvn")):
        raise FatalError("Maven is not installed; install it, or name a Maven repository with --repository URL")
    (folder / "pom.xml").write_text(_PROJECT.format("".join(_DEPENDENCY.format(*jar) for jar in jars)))
    goal = ["dependency:copy-dependencies", "-DexcludeTransitive=true", f"-DoutputDirectory={folder}"]
    if subprocess.run([maven, "--quiet", "--batch-mode", *goal], cwd=folder, stdout=2, check=False).returncode:
        raise FatalError("Maven could not fetch the jars")

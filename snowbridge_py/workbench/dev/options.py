"""Makes a config with one `enrich` step of the command's options and Micro's variables."""

import base64
import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from snowbridge_py.snowplow.iglu.settings import HttpConnection, RepositoryConfig, RepositoryConnection, ResolverFile
from snowbridge_py.support.inputs import depends_on
from snowbridge_py.support.settings import read_text_file

_CENTRAL = RepositoryConfig(
    "Iglu Central", 10, ["com.snowplowanalytics"], RepositoryConnection(HttpConnection("https://iglucentral.com"))
)
_SCRIPT_SECONDS = 3  # An endless loop must show as a failed event before its request times out.
_RESOLVER = "iglu:com.snowplowanalytics.iglu/resolver-config/jsonschema/1-0-3"
_SCRIPT = "iglu:com.snowplowanalytics.snowplow/javascript_script_config/jsonschema/1-0-0"
_YAUAA = "iglu:com.snowplowanalytics.snowplow.enrichments/yauaa_enrichment_config/jsonschema/1-0-0"


@dataclass(frozen=True)
class EnrichOptions:
    schemas: Path | None = None
    enrichments: Path | None = None
    iglu: Path | None = None
    offline: bool = False
    yauaa: bool = False

    def write_config(self, scratch: Path) -> str:
        """Returns the config's path. Raises ValueError."""
        options: dict[str, str | int] = {
            "script_timeout_sec": _SCRIPT_SECONDS,
            "schemas_path": self._schemas(scratch / "iglu"),
            "resolver_path": self._resolver(scratch / "resolver"),
            "enrichments_path": self._enrichments(scratch / "enrichments"),
        }
        written = "\n".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in options.items())
        text = 'transform {\nuse "enrich" {\n' + written.replace("${", "$${").replace("%{", "%%{") + "\n}\n}\n"
        (scratch / "enrich.hcl").write_text(text, encoding="utf-8")
        return str(scratch / "enrich.hcl")

    def as_the_user_knows_it(self, text: str, scratch: Path) -> str:
        """Takes the names of the files that we wrote out of an error's text, since the user has never seen them."""
        text = re.sub(rf"(?m)^{re.escape(str(scratch))}/enrich\.hcl(:.*?)?: ", "", text)
        return self.with_own_files(text, scratch)

    def with_own_files(self, text: str, scratch: Path, spelt: Callable[[str], str] = str) -> str:
        """Puts the user's files in place of our copies. `spelt` gives a path as it stands in the text."""
        copies = spelt(str(scratch / "enrichments"))
        text = re.sub(rf"({re.escape(copies)}/[^/]*?\.(?:js|hocon))\.json\b", r"\1", text)
        text = text.replace(copies, spelt(str(self.enrichments or "--yauaa")))
        return text.replace(spelt(str(scratch / "iglu" / "schemas")), spelt(str(self.schemas or "--schemas")))

    def _schemas(self, parent: Path) -> str:
        if self.schemas and (self.schemas / "schemas").is_dir():
            return str(self.schemas)
        parent.mkdir(exist_ok=True)
        link = parent / "schemas"
        if not self.schemas:
            link.mkdir(exist_ok=True)
        elif not link.is_symlink():
            link.symlink_to(self.schemas.absolute(), target_is_directory=True)
        return str(parent)

    def _resolver(self, path: Path) -> str:
        given = ResolverFile.from_text(str(self.iglu or ""))
        repositories = list(given.config.repositories) if given else [_CENTRAL]
        if url := os.environ.get("MICRO_IGLU_REGISTRY_URL"):
            connection = RepositoryConnection(HttpConnection(url, os.environ.get("MICRO_IGLU_API_KEY")))
            repositories.append(RepositoryConfig("MICRO_IGLU_REGISTRY_URL", 0, [""], connection))
        usable = [one for one in repositories if not (self.offline and one.connection.http)]
        size, seconds = (given.config.cache_size, given.config.cache_ttl) if given else (500, 60)
        data = {"cacheSize": size, "cacheTtl": seconds, "repositories": usable}
        path.write_bytes(msgspec.json.encode({"schema": _RESOLVER, "data": data}))
        return str(path)

    def _enrichments(self, folder: Path) -> str:
        """Micro also takes `*.hocon` files and bare scripts."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if self.enrichments:
            depends_on(self.enrichments, "[!.]*")
            for path in self.enrichments.glob("[!.]*"):
                name = f"{path.name}.json" if path.suffix in (".js", ".hocon") else path.name
                if path.suffix == ".js":
                    script = base64.b64encode(read_text_file(str(path)).encode()).decode()
                    _put(folder / name, _SCRIPT, {"script": script})
                else:
                    (folder / name).symlink_to(path.absolute())
        files = [path for path in folder.iterdir() if path.name.lower().endswith((".json", ".json.txt", ".conf"))]
        if self.yauaa and not any("yauaa_enrichment_config" in read_text_file(str(path)) for path in files):
            _put(folder / "yauaa-by-option.json", _YAUAA, {})
        return str(folder) if files or self.yauaa else ""


def _put(path: Path, schema: str, parameters: dict[str, Any]) -> None:
    path.write_text(json.dumps({"schema": schema, "data": {"enabled": True, "parameters": parameters}}))

"""The steps of the jobs that need a folder of enrichments, and the API behind one of them."""

import asyncio
import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.support.command import free_port, step
from tests.support.enrichments import NO_CACHE, put_all_but_lookups, put_api
from tests.support.payloads import EXAMPLE_SCHEMAS, put_schema
from tests.support.tools import listening, yauaa_jars

_ANSWER = b'HTTP/1.1 200 OK\r\nContent-Length: 22\r\n\r\n{"profile":{"tier":2}}'
_DELAY_SECONDS = 0.02


@contextlib.contextmanager
def enrich_steps(kind: str) -> Iterator[str]:
    if not kind:
        yield ""
        return
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        folder, iglu = Path(name, "enrichments"), Path(shutil.copytree(EXAMPLE_SCHEMAS, Path(name, "iglu")))
        options = {"jars_path": str(yauaa_jars())} if kind == "all" else {}
        if kind == "api":
            running.enter_context(listening([sys.executable, "-m", __name__, str(port := free_port())], port))
            by_event = [{"key": "id", "pojo": {"field": "event_id"}}]
            put_api(folder, f"http://127.0.0.1:{port}/{{{{id}}}}", inputs=by_event, cache=NO_CACHE)
            put_schema(iglu, "com.shop/profile", {"required": ["tier"]})
        else:
            put_all_but_lookups(folder, with_jvm=kind == "all")
        yield step("base64Decode") + step("enrich", schemas_path=str(iglu), enrichments_path=str(folder), **options)


async def _answer_slowly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while await reader.readuntil(b"\r\n\r\n"):
            await asyncio.sleep(_DELAY_SECONDS)
            writer.write(_ANSWER)


async def _serve(port: int) -> None:
    await (await asyncio.start_server(_answer_slowly, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))

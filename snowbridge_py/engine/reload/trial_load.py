"""Reads a config again in a process that must survive it, and notices when its files change.

Building a plugin runs somebody's code, which may hang or crash. So this module first tries in its own process.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Mapping
from typing import Any

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import Purpose, load_config
from snowbridge_py.plan.model import Built, Planned
from snowbridge_py.support.core_files import forbid_core_files
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.inputs import Stamps, recording_inputs, stamps_now

_LOOK_SECONDS = 0.25
_STILL_SECONDS = 1


async def reread(path: str, files: Stamps, purpose: Purpose, running: Mapping[Planned[Any], Any]) -> Built:
    """Load the config, or raise InvalidConfigError. Either way, `files` gains the files that were read."""
    files |= await asyncio.to_thread(stamps_now, [*files, (path, "")])
    if not await asyncio.to_thread(os.path.isfile, path):
        raise InvalidConfigError(f"{path} is not a file that can be read again")
    command = [sys.executable, "-P", "-m", __name__, json.dumps([path, purpose])]
    trial = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, process_group=0, limit=2**26
    )
    try:
        assert trial.stdout
        report = await trial.stdout.readline()
    finally:
        with contextlib.suppress(ProcessLookupError):  # The trial's group includes whatever a script has started.
            os.killpg(trial.pid, signal.SIGKILL)
    if (status := await trial.wait()) and not report:
        raise InvalidConfigError(f"building its plugins ended the process that tried it, with status {status}")
    problem, stamps = json.loads(report or b'["a script ended the process that tried it", []]')
    files |= {(name, pattern): stamp for name, pattern, stamp in stamps}
    if problem:
        raise InvalidConfigError(problem)
    return await asyncio.to_thread(load_config, path, os.environ, purpose, running)


async def until_changed(files: Stamps) -> None:
    """Return when the files differ from their stamps, and have been still for a second."""
    last, changed_at = files, 0.0
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if (now := await asyncio.to_thread(stamps_now, list(files))) != last:
            last, changed_at = now, time.monotonic()
        elif now != files and time.monotonic() - changed_at >= _STILL_SECONDS:
            return


def _try(path: str, purpose: Purpose) -> None:
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a script prints must not end up in the report.
    problem = ""
    with recording_inputs() as inputs:
        try:
            load_config(path, os.environ, purpose)
        except Exception as error:
            problem = str(error) if isinstance(error, InvalidConfigError) else describe_safely(error)
    stamps = [(*watched, stamp) for watched, stamp in inputs.stamps.items()]
    print(json.dumps([problem, stamps]), file=report, flush=True)
    os._exit(0)


if __name__ == "__main__":
    forbid_core_files()
    _try(*json.loads(sys.argv[1]))

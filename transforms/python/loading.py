"""Imports a user's function, and keeps the modules that it came from as they were."""

import contextlib
import importlib
import inspect
import os
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from snowbridge_py.plugin import ConfigError, TextFile
from snowbridge_py.support.inputs import depends_on

from .script_message import ScriptMessage

# The names of the user's own modules that this process has imported for a config.
_imported: set[str] = set()

# By a module's name: its file, and what that held when the config was read.
Modules = dict[str, tuple[str, bytes]]


@dataclass(frozen=True)
class KeptCode:
    """The user's modules as they were when the config was read."""

    modules: Modules
    # A script gets a module name of its own each time, so that two steps never share its globals.
    name: str = field(compare=False)


class _KeptModules:
    """A worker may start at any time, and must not run a file that is half saved, or that a reload has refused."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file, source = self._modules[name]
        loader = SourceFileLoader(name, file)
        loader.get_code = lambda _: loader.source_to_code(source, file)  # type: ignore[method-assign,assignment]
        return spec_from_file_location(name, file, loader=loader)


def place_of(error: BaseException, file: str) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{file}:{lines[-1]}" if lines else file


def import_afresh(script: TextFile | None, module_name: str) -> KeptCode:
    """While a config is read. Raises ConfigError."""
    if bool(script) == bool(module_name):
        raise ConfigError('set exactly one of "script_path" and "module"')
    code = KeptCode({}, module_name or f"snowbridge_script_{uuid.uuid4().hex}")
    with _noting(code.modules):
        _import(script, code.name)
    return code


def load_function(script: TextFile | None, name: str, code: KeptCode) -> tuple[Callable[[ScriptMessage], Any], str]:
    """The function, and the file to look for in tracebacks. Raises ConfigError."""
    with _serving(code.modules):
        module = sys.modules.get(code.name) or _import(script, code.name)
    file, function = getattr(module, "__file__", None) or code.name, getattr(module, name, None)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f'{file} defines no plain function "{name}"', "script_path" if script else "module")
    return function, file


def _import(script: TextFile | None, name: str) -> ModuleType:
    option_name, file = ("script_path", script.path) if script else ("module", name)
    if (folder := os.path.dirname(os.path.abspath(script.path)) if script else os.getcwd()) not in sys.path:
        sys.path.append(folder)  # The folder comes last, so that a stray file cannot replace a library.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return _run_script(script, name) if script else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        for broken in [*(frame.filename for frame in frames), *filter(None, [getattr(error, "filename", None)])]:
            depends_on(broken)
        place = place_of(error, frames[0].filename if frames else file)
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ConfigError(f"{place}: {type(error).__name__}: {reason}", option_name) from None


@contextlib.contextmanager
def _serving(modules: Modules) -> Iterator[None]:
    sys.meta_path.insert(0, finder := _KeptModules(modules))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextlib.contextmanager
def _noting(modules: Modules) -> Iterator[None]:
    """The user's modules are imported afresh, since a reload must see their changes."""
    while _imported:
        sys.modules.pop(_imported.pop(), None)
    importlib.invalidate_caches()
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in sorted(sys.modules.keys() - before):
            if _is_the_users(name, file := str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))):
                _imported.add(name)
                depends_on(file)
                with contextlib.suppress(OSError):  # inside a zip file
                    modules[name] = file, Path(file).read_bytes()


def _is_the_users(name: str, file: str) -> bool:
    is_known = name.partition(".")[0] in (*sys.stdlib_module_names, "snowbridge_py")
    return file.endswith(".py") and not is_known and "-packages" not in file


def _run_script(script: TextFile, name: str) -> ModuleType:
    module = ModuleType(name)
    module.__file__ = script.path
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up there
    exec(compile(script.text, script.path, "exec"), module.__dict__)
    return module

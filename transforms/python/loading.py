"""Imports a user's function, and keeps the modules that it came from as they were."""

import contextlib
import importlib
import inspect
import os
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from snowbridge_py.plugin import ConfigError, TextFile
from snowbridge_py.support.inputs import depends_on

from .script_message import ScriptMessage

_SCRIPT_PREFIX = "snowbridge_script_"
# The names of the user's own modules that this process has imported for a config.
_imported: set[str] = set()

# By a module's name: its file, and what that held when the config was read.
Modules = dict[str, tuple[str, bytes]]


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


def modules_of(script: TextFile | None, module_name: str, name: str) -> Modules:
    """Imports the function afresh, and returns the user's modules that it needs. Raises ConfigError."""
    if bool(script) == bool(module_name):
        raise ConfigError('set exactly one of "script_path" and "module"')
    with _noting(modules := Modules()):
        _import_function(script, module_name, name)
    return modules


def load_function(
    script: TextFile | None, module_name: str, name: str, modules: Modules
) -> tuple[Callable[[ScriptMessage], Any], str]:
    """The function, and the file to look for in tracebacks. Raises ConfigError."""
    sys.meta_path.insert(0, finder := _KeptModules(modules))
    try:
        return _import_function(script, module_name, name)
    finally:
        sys.meta_path.remove(finder)


def _import_function(script: TextFile | None, module_name: str, name: str) -> tuple[Any, str]:
    option_name, file = ("script_path", script.path) if script else ("module", module_name)
    if (folder := os.path.dirname(os.path.abspath(script.path)) if script else os.getcwd()) not in sys.path:
        sys.path.append(folder)  # The folder comes last, so that a stray file cannot replace a library.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            module = _run_script(script) if script else importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        for broken in [*(frame.filename for frame in frames), *filter(None, [getattr(error, "filename", None)])]:
            depends_on(broken)
        place = place_of(error, frames[0].filename if frames else file)
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ConfigError(f"{place}: {type(error).__name__}: {reason}", option_name) from None
    file = getattr(module, "__file__", None) or file
    function = getattr(module, name, None)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f'{file} defines no plain function "{name}"', option_name)
    return function, file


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
                if not name.startswith(_SCRIPT_PREFIX):  # The settings hold a script's own text.
                    with contextlib.suppress(OSError):  # A module may lie inside a zip file.
                        modules[name] = file, Path(file).read_bytes()


def _is_the_users(name: str, file: str) -> bool:
    is_known = name.partition(".")[0] in (*sys.stdlib_module_names, "snowbridge_py")
    return file.endswith(".py") and not is_known and "-packages" not in file


def _run_script(script: TextFile) -> ModuleType:
    module = ModuleType(f"{_SCRIPT_PREFIX}{uuid.uuid4().hex}")
    module.__file__ = script.path
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up there
    exec(compile(script.text, script.path, "exec"), module.__dict__)
    return module

"""A package that arrives only as another's dependency can vanish, or change, in that one's next release."""

import ast
import sys
import tomllib
from importlib.metadata import files

from packaging.requirements import Requirement

from tests.support.command import ROOT

# `compression` is in the standard library from Python 3.14 on, and `backports.zstd` stands in for it before that.
NOT_THIRD_PARTY = {
    *sys.stdlib_module_names,
    "snowbridge_py",
    "compression" if sys.version_info < (3, 14) else "backports",
}


def declared_modules():
    """Several distributions share `google` and `azure`, so whole module names are compared."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    for requirement in map(Requirement, project["dependencies"] + extras):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        for file in files(requirement.name):
            if file.suffix in (".py", ".so"):
                yield ".".join([*file.parts[:-1], file.name.partition(".")[0]]).removesuffix(".__init__")


def imports_in(path):
    """Gives the modules that each imported name may come from, since `from a import b` may name the module `a.b`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ([alias.name] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([node.module, f"{node.module}.{alias.name}"] for alias in node.names)


def test_each_third_party_import_of_the_source_is_declared():
    declared = set(declared_modules())
    undeclared = {
        f"{path.relative_to(ROOT)}: {modules[0]}"
        for folder in ("snowbridge_py", "sources", "targets", "transforms")
        for path in (ROOT / folder).rglob("*.py")
        for modules in imports_in(path)
        if modules[0].partition(".")[0] not in NOT_THIRD_PARTY and declared.isdisjoint(modules)
    }
    assert not undeclared

"""The shape of the source, beyond the layers that import-linter checks."""

import ast
import graphlib
import re
from collections import Counter

import snowbridge_py.plugin
from snowbridge_py.config.registry import plugin_names
from tests.support.command import ROOT

PLUGIN_FOLDERS = ("sources", "targets", "transforms")
PATHS = [path for top in ("snowbridge_py", *PLUGIN_FOLDERS) for path in (ROOT / top).rglob("*.py")]
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in PATHS}


def module_of(path):
    parts = path.with_suffix("").parts
    return ".".join(parts if parts[0] == "snowbridge_py" else ("snowbridge_py", *parts))


def imports_of(path):
    """Those inside functions and for type checking count too."""
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.ImportFrom):
            package = module_of(path).split(".")[: -node.level] if node.level else []
            module = ".".join([*package, *filter(None, [node.module])])
            yield from (module, f"{module}.__init__", *(f"{module}.{alias.name}" for alias in node.names))


def test_no_files_import_each_other_in_a_circle():
    assert len(
        list(graphlib.TopologicalSorter({module_of(path): set(imports_of(path)) for path in TREES}).static_order())
    )


def test_no_two_classes_share_a_name_and_no_two_files_differ_by_a_plural():
    classes = [
        node.name.lstrip("_") for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    ]
    assert [name for name, count in Counter(classes).items() if count > 1] == []
    assert [path for path in TREES if path.with_stem(f"{path.stem}s") in TREES] == []


def test_a_step_has_a_small_contract_and_plugins_need_no_part_of_it_that_is_not_exported():
    assert len([name for name in dir(snowbridge_py.plugin.Transform) if not name.startswith("_")]) <= 12
    used = {name for path in TREES if path.parts[0] in PLUGIN_FOLDERS for name in imports_of(path)}
    inside = {name.removeprefix("snowbridge_py.plugin.") for name in used if name.startswith("snowbridge_py.plugin.")}
    assert inside - {"__init__"} <= set(snowbridge_py.plugin.__all__)


def test_the_engine_and_the_plan_test_for_no_plugins_name():
    names = {name for kind in ("source", "transform", "target") for name in plugin_names(kind)}
    compared = {
        leaf.value
        for path, tree in TREES.items()
        if path.parts[:2] in [("snowbridge_py", folder) for folder in ("engine", "plan", "monitoring", "plugin")]
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue)
        for leaf in ast.walk(node)
        if isinstance(leaf, ast.Constant)
    }
    assert compared & names == set()


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text())
    known = [f"/{path}" for path in [*TREES, *(ROOT / "tests").rglob("*.py")]]
    assert len(named) > 12
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in known)] == []

"""Imports run one way, and the commands use nothing that a Python user cannot."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import sedge

ROOT = Path(sedge.__file__).parent

# Each part may import only from the rows below it.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"plot", "datasets"},
    {"io"},
    {"segmentation"},
    {"_pixel_classifier", "proposals"},
    {"detectors"},
    {"_sketches"},
    {"curves", "metrics", "features"},
    {"_merging", "_forest", "_annotations"},
    {"_imaging"},
    {"_storage"},
    {"_runtime"},
    {"_checks"},
]
ROWS = {part: row for row, parts in enumerate(LAYERS) for part in parts}
# A model file names its estimators by their public names.
MAY_IMPORT_SEDGE = ("sedge.cli", "sedge._storage._model_file")


def imported_names(node):
    """Yield the dotted names that code imports when it runs."""
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported_names(child)


@pytest.fixture(scope="module")
def modules():
    """Map each module to its syntax tree."""
    trees = {}
    for path in ROOT.rglob("*.py"):
        name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        trees[name.removesuffix(".__init__")] = ast.parse(path.read_bytes())
    del trees["sedge"]
    return trees


@pytest.fixture(scope="module")
def imports(modules):
    """List (module, name) for each import from sedge."""
    return [
        (module, name)
        for module, tree in modules.items()
        for name in imported_names(tree)
        if name.split(".")[0] == "sedge"
    ]


def test_imports_run_downwards(imports):
    upwards = []
    for module, name in imports:
        own, other = module.split(".")[1], [*name.split("."), None][1]
        if other in ROWS:
            is_allowed = own == other or ROWS[own] < ROWS[other]
        else:
            is_allowed = module.startswith(MAY_IMPORT_SEDGE)
        if not is_allowed:
            upwards.append((module, name))
    assert not upwards


def test_no_modules_import_each_other(modules, imports):
    order = TopologicalSorter()
    for module, name in imports:
        imported = name if name in modules else name.rpartition(".")[0]
        order.add(module, imported)
        # Entering a package from outside runs its __init__.py first.
        package = imported.rpartition(".")[0]
        while package and not f"{module}.".startswith(f"{package}."):
            order.add(module, package)
            package = package.rpartition(".")[0]
    assert len(list(order.static_order())) > 100


def test_commands_use_public_names_only(modules, imports):
    private = [
        (module, name)
        for module, name in imports
        if module.startswith("sedge.cli")
        and not name.startswith("sedge.cli")
        and "._" in name.removesuffix(".__version__")
    ]
    private += [
        (module, ast.unparse(node))
        for module, tree in modules.items()
        if module.startswith("sedge.cli")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_replace", "_asdict", "_fields")
        and ast.unparse(node.value) not in ("self", "cls")
    ]
    assert not private

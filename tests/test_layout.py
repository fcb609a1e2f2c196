"""Data goes one way, and imports follow it."""

import ast
import sys

import pytest

from support.outside import ROOT

# A part may import those on earlier lines only.
LAYERS = [
    {"errors"},
    {"machine", "languages", "kernels"},
    {"options", "files"},
    {"audio", "graphs", "text"},
    {"speech"},
    {"families", "voices"},  # a family's voice files make voices, which a family then prepares
    {"engine", "catalogue", "books"},
    {"advice"},
    {"model"},
    {"__init__"},
    {"server"},
    {"cli", "tools"},  # the benchmarks are commands too
    {"__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
# Inside a function: installing a model converts it and warms it up.
LATE = {("catalogue", "tools"), ("catalogue", "__init__")}
FAMILIES = {path.parent.name for path in ROOT.glob("qtts/families/*/__init__.py")}


def imports(node):
    """Dotted names, apart from those that only annotations use."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


@pytest.fixture(scope="module")
def edges():
    """Each module's parts below `qtts`, with those of a name that it imports."""
    paths = [path for folder in ("qtts", "kernels", "tools") for path in (ROOT / folder).rglob("*.py")]
    return [
        (tuple(part for part in path.relative_to(ROOT).with_suffix("").parts if part != "qtts"), name.split("."))
        for path in paths
        for name in imports(ast.parse(path.read_bytes()))
    ]


def test_imports_go_one_way(edges):
    pairs = {(module[0], [*name, "__init__"][1]) for module, name in edges if name[0] == "qtts"}
    mutual = [{"families", "voices"}, {"cli", "tools"}]
    backwards = {
        (part, used)
        for part, used in pairs
        if part != used and LEVELS[used] >= LEVELS[part] and {part, used} not in mutual
    }
    assert backwards == LATE


def test_nothing_outside_a_family_asks_which_it_has(edges):
    for module, name in edges:
        is_exempt = module[0] == "tools" or module == ("families", "strangers")  # which names what it refuses
        if name[:2] == ["qtts", "families"] and name[2] in FAMILIES and not is_exempt:
            assert module[:2] == ("families", name[2]), (module, name)


def test_kernels_know_only_numbers(edges):
    used = {name[0] for module, name in edges if module[0] == "kernels"}
    assert used - sys.stdlib_module_names == {"qtts", "numpy", "numba", "llvmlite"}


def test_only_the_kernels_compile(edges):
    assert {module[0] for module, name in edges if name[0] in ("numba", "llvmlite")} == {"kernels"}

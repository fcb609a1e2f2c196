"""Data goes one way, and imports follow it. Those in functions and under TYPE_CHECKING count too."""

import ast
import graphlib
import sys
from dataclasses import dataclass

import pytest

from qtts.families import families
from qtts.models import catalogue
from support.outside import ROOT

# The packages and modules of qtts. Each may import only those before it. "qtts" is the public interface.
ORDER = """
    errors machine languages kernels options files weights audio speech graphs text families calibration voices engine
    models
    runtime model books qtts terminal server speechd tools cli __main__
""".split()  # noqa: SIM905
LIGHT = sys.stdlib_module_names - {"asyncio"} | {"qtts"}
# These write each family's checkpoints, and run each family's other engine.
ABOUT_FAMILIES = ("qtts.tools.generated", "qtts.tools.bench.peers", "qtts.tools.bench.worker")
DELETING = {"unlink", "rmtree", "rmdir", "removedirs"}
MAY_DELETE = ("qtts.files.ownership", "qtts.kernels.team")  # the kernels keep their own cache


@dataclass(frozen=True)
class Import:
    module: str
    name: str | None  # as in `from module import name`
    place: str  # "top", "function" or "annotations"


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def part_of(module):
    return module.split(".")[1] if "." in module else module


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


class Project:
    """Each of its checks gives the faults that it finds, as lines of text."""

    def __init__(self, sources):
        self.trees = {module: ast.parse(source) for module, source in sources.items()}
        self.imports = {module: list(self._imports(tree, "top")) for module, tree in self.trees.items()}

    def _imports(self, node, place):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name, None, place) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield Import(whole, None, place) if whole in self.trees else Import(node.module, alias.name, place)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            place = "function"
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
            place = "annotations"
        for child in ast.iter_child_nodes(node):
            yield from self._imports(child, place)

    def ours(self, module):
        return [each for each in self.imports[module] if each.module in self.trees]

    def libraries(self, module):
        """Those that importing this module loads, apart from the light ones."""
        seen, waiting = set(), [module, "qtts"] if is_within(module, "qtts") else [module]
        while waiting:
            name = waiting.pop()
            if name not in seen:
                seen.add(name)
                waiting += [each.module for each in self.imports.get(name, ()) if each.place == "top"]
        return {name.split(".")[0] for name in seen} - LIGHT

    def backward_imports(self):
        for module in self.trees:
            for each in self.ours(module):
                if ORDER.index(part_of(each.module)) > ORDER.index(part_of(module)):
                    yield f"{module} imports {each.module}"

    def cycles(self):
        graph = {module: {each.module for each in self.ours(module)} for module in self.trees}
        while True:
            try:
                return graphlib.TopologicalSorter(graph).prepare()
            except graphlib.CycleError as error:
                cycle = error.args[1][::-1]
                yield " imports ".join(cycle)
                graph[cycle[0]].remove(cycle[1])  # to find the next

    def private_uses(self):
        """An attribute belongs to the packages that define one of its name."""
        owners = {}
        for module, tree in self.trees.items():
            for name in defined_names(tree):
                owners.setdefault(name, set()).add(part_of(module))
        for module, tree in self.trees.items():
            for each in self.ours(module):
                if each.name and is_private(each.name) and part_of(each.module) != part_of(module):
                    yield f"{module} imports {each.module}.{each.name}"
            for node in ast.walk(tree):
                is_ours = isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr in owners
                if is_ours and part_of(module) not in owners[node.attr]:
                    yield f"{module} uses {ast.unparse(node)}"

    def needless_late_imports(self):
        """An import is heavy if it loads a library that `import qtts` does not."""
        for module, imports in self.imports.items():
            # A script that runs under another engine's Python has not loaded qtts.
            has_qtts = part_of(module) != "tools" or any(each.place == "top" for each in self.ours(module))
            loaded = self.libraries("qtts") if has_qtts else set()
            for each in imports:
                if each.place == "function" and self.libraries(each.module) <= loaded:
                    yield f"{module} imports {each.module} in a function"

    def knowledge_of_families(self):
        """Importing a family, or holding its name or a model's as a value. A message may mention either."""
        for module, tree in self.trees.items():
            if any(is_within(module, package) for package in ABOUT_FAMILIES):
                continue
            others = {name for name in families() if not is_within(module, f"qtts.families.{name}")}
            for each in self.ours(module):
                if any(is_within(each.module, f"qtts.families.{name}") for name in others):
                    yield f"{module} imports {each.module}"
            models = {name for name, entry in catalogue.entries().items() if entry.family in others}
            # A benchmark picks its model by name, as any user does.
            names = others - models if part_of(module) == "tools" else others | models
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and node.value in names:
                    yield f"{module} names {node.value}"

    def deletions_of_its_own(self):
        """What may be deleted is decided in one module."""
        for module in self.trees.keys() - MAY_DELETE:
            for each in self.imports[module]:
                if each.name in DELETING or (each.module, each.name) == ("os", "remove"):
                    yield f"{module} imports {each.name}"
            for node in ast.walk(self.trees[module]):
                name = node.attr if isinstance(node, ast.Attribute) else None
                if name in DELETING or (name == "remove" and ast.unparse(node) == "os.remove"):
                    yield f"{module} uses {ast.unparse(node)}"


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


@pytest.fixture(scope="module")
def project():
    sources = {}
    for folder, package in {"qtts": "qtts", "kernels": "qtts.kernels", "tools": "qtts.tools"}.items():
        for path in (ROOT / folder).rglob("*.py"):
            module = ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])
            sources[module.removesuffix(".__init__")] = path.read_bytes()
    return Project(sources)


CHECKS = [
    "backward_imports",
    "cycles",
    "private_uses",
    "needless_late_imports",
    "knowledge_of_families",
    "deletions_of_its_own",
]


@pytest.mark.parametrize("check", CHECKS)
def test_the_project_has_no(check, project):
    faults = sorted(set(getattr(project, check)()))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("check", "source"),
    [
        ("backward_imports", "if TYPE_CHECKING:\n    from qtts import model"),
        ("cycles", "def f():\n    from qtts.engine.b import B"),
        ("private_uses", "from qtts.errors import _hidden"),
        ("private_uses", "error._cause"),
        ("needless_late_imports", "def f():\n    import json"),
        ("needless_late_imports", "def f():\n    from qtts.errors import Error"),
        ("knowledge_of_families", "from qtts.families import pocket"),
        ("knowledge_of_families", "family == 'kyutai'"),
        ("knowledge_of_families", "load('qwen3-0.6b')"),
        ("deletions_of_its_own", "path.unlink()"),
        ("deletions_of_its_own", "stack.callback(os.remove, path)"),
        ("deletions_of_its_own", "from shutil import rmtree"),
    ],
)
def test_each_check_can_fail(check, source):
    sources = dict.fromkeys(["qtts", "qtts.model", "qtts.families.pocket"], "")
    sources["qtts.errors"] = "class Error:\n    _cause = None"
    sources["qtts.engine.b"] = "import qtts.engine.a\ndef f():\n    import onnx"
    assert not list(getattr(Project(sources | {"qtts.engine.a": ""}), check)())
    assert list(getattr(Project(sources | {"qtts.engine.a": source}), check)())


def test_the_order_lists_every_part(project):
    assert sorted(ORDER) == sorted({part_of(module) for module in project.trees})


def test_kernels_know_only_numbers(project):
    kernels = [module for module in project.trees if part_of(module) == "kernels"]
    used = {each.module.split(".")[0] for module in kernels for each in project.imports[module]}
    assert used - sys.stdlib_module_names == {"qtts", "numpy", "numba", "llvmlite"}


def test_only_the_kernels_compile(project):
    compilers = ("numba", "llvmlite")
    users = [
        module for module, imports in project.imports.items() for each in imports if each.module.startswith(compilers)
    ]
    assert {part_of(module) for module in users} == {"kernels"}

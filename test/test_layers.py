"""The tree is the architecture: docs/architecture.md describes what these tests hold."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import occ_perception

ROOT = Path(occ_perception.__file__).parent
MOST_FILES = 14
MOST_PARAMETERS = 6
LAYERS = [
    "support fitted",
    "config geometry",
    "profiles data",
    "scene models drawing",
    "amodal",
    "tracking occlusion",
    "result warm_up",
    "pipeline",
    "messages",
    "checks",
    "inputs",
    "datasets",
    "results",
    "evaluation simulation",
    "annotation",
    "training",
    "ros",
    "experiments installation",
    "cli",
    "__init__ __main__",
]
"""From the bottom. A part may import only those on earlier lines."""
HEIGHT = {part: height for height, line in enumerate(LAYERS) for part in line.split()}

TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in ROOT.rglob("*.py")
}


def imports_of(tree):
    """Those inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("occ_perception."):
            module = node.module.removeprefix("occ_perception.")
            for alias in node.names:
                candidates = f"{module}.{alias.name}", module, f"{module}.__init__"
                yield next(name for name in candidates if name in TREES)


IMPORTS = {module: set(imports_of(tree)) for module, tree in TREES.items()}


def part_of(module):
    return module.partition(".")[0]


def nodes_of(kind):
    for module, tree in TREES.items():
        yield from ((module, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_each_part_imports_only_those_below_it():
    upward = [
        f"{module} imports {other}"
        for module, imported in IMPORTS.items()
        for other in imported
        if part_of(other) != part_of(module) and HEIGHT[part_of(other)] >= HEIGHT[part_of(module)]
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(TREES)


def test_only_the_ros_folder_needs_ros():
    users = {module for module, node in nodes_of(ast.ImportFrom) if "rclpy" in node.module}
    users |= {module for module, node in nodes_of(ast.Import) if node.names[0].name == "rclpy"}
    assert set(map(part_of, users)) == {"ros"}


def test_a_folder_can_be_taken_in_at_a_glance():
    sizes = Counter(module.rpartition(".")[0] for module in TREES)
    assert [folder for folder, size in sizes.items() if size > MOST_FILES] == ["cli"]


def test_no_two_classes_share_a_name():
    names = Counter(node.name.lstrip("_") for _, node in nodes_of(ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]


def test_only_kernels_take_many_loose_parameters():
    crowded = [
        f"{module}.{node.name}"
        for module, node in nodes_of(ast.FunctionDef)
        if len([arg for arg in node.args.args if arg.arg not in ("self", "cls")]) > MOST_PARAMETERS
        and not {"kernel", "compiled"} & set(map(ast.unparse, node.decorator_list))
    ]
    assert not crowded

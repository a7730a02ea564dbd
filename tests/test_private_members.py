"""What a library does not promise is used only where a test notices that it has changed."""

import ast
import re
import subprocess
from collections import defaultdict

import pytest

from tests.building import ROOT, command
from tests.test_layout import MODULES

KERNEL_CACHE = "corpusmill.tokenizers.fast.kernel_cache"
COMPILING = "corpusmill.tokenizers.fast.compiling"
# Each private name, and the one place that uses it.
ALLOWED = {
    # tests/loaders/test_feed.py fails when PyTorch changes this.
    ("loaders.runtime.feed", "_from_workers", "_shutdown_workers"),
    # tests/tokenizers/test_kernel_cache.py fails when numba changes these.
    (KERNEL_CACHE, "", "numba.core.caching"),
    (KERNEL_CACHE, "", "numba.core.compiler"),
    (KERNEL_CACHE, "", "numba.core.serialize"),
    (KERNEL_CACHE, "use_kernel_cache", "_cache"),
    (KERNEL_CACHE, "load_overload", "_rebuild"),
    (KERNEL_CACHE, "save_overload", "_reduce"),
    (COMPILING, "", "numba.core"),
    (COMPILING, "", "_nrt"),
    (COMPILING, "_skip_extensions", "_already_initialized"),
}
# Python documents these in spite of their underscores.
DOCUMENTED = {"_asdict", "_exit", "_fields", "_getframe", "_make", "_replace"}
# Snakemake gives every Snakefile its `workflow`, but its manual describes few of the members.
WORKFLOW_MEMBERS = {
    "config_settings.config.keys",
    "config_settings.configfiles",
    "configfiles",
    "dag",
    "dag_settings",
    "deployment_settings.deployment_method",
    "dryrun",
    "executor_plugin",
    "executor_settings",
    "is_main_process",
    "local_exec",
    "modifier.is_main_snakefile",
    "modifier.namespace",
    "modifier.parent_modifier.globals",
    "overwrite_configfiles",
    "resource_settings",
    "rules",
}


def is_private(name):
    return re.fullmatch(r"_[A-Za-z]\w*", name) is not None and name not in DOCUMENTED


def defined_members(tree):
    """Return the names that a module's classes give to their members."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls"), ctx=ast.Store()):
                names.add(node.attr)
            case ast.ClassDef():
                for statement in node.body:
                    match statement:
                        case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                            names.add(name)
                        case ast.Assign(targets=[ast.Name(id=name)]):
                            names.add(name)
    return names


def private_uses(node, ours, function=""):
    """Yield the function and the name of each use. `ours` are the members that we define."""
    names = []
    match node:
        case ast.FunctionDef():
            function = node.name
        case ast.Attribute(attr=name):
            names = [name]
        case ast.Call(
            func=ast.Name(id="getattr" | "setattr"), args=[_, ast.Constant(value=name), *_]
        ):
            names = [name]
        case ast.Dict():  # of options
            names = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        case ast.keyword(arg=name):
            names = [name]
        case ast.Import():
            names = [alias.name for alias in node.names]
        case ast.ImportFrom(module=module) if module not in MODULES:
            names = [module, *(alias.name for alias in node.names)]
    for name in set(map(str, names)) - ours:
        if name.startswith("numba.core") or any(map(is_private, name.split("."))):
            yield function, name
    for child in ast.iter_child_nodes(node):
        yield from private_uses(child, ours, function)


def family(module):
    """Classes share private members across all of `loaders`, and within a folder of the build."""
    return "loaders" if module.startswith("loaders") else MODULES[module].parent


@pytest.mark.slow
def test_only_the_listed_functions_use_a_private_member_of_a_library():
    trees = {name: ast.parse(path.read_text()) for name, path in MODULES.items()}
    members = defaultdict(set)
    for name, tree in trees.items():
        members[family(name)] |= defined_members(tree)
    found = {
        (name, *use)
        for name, tree in trees.items()
        for use in private_uses(tree, members[family(name)])
    }
    assert found == ALLOWED


@pytest.mark.parametrize(
    "source",
    [
        "atexit._run_exitfuncs()",
        "self._workflow._rules = {}",
        "getattr(workflow, '_rules')",
        "from snakemake.io import _IOFile",
        "import pyarrow._fs",
        "from numba.core import types",
        "numba.njit(_nrt=False)",
    ],
)
def test_each_way_to_reach_a_private_member_is_found(source):
    assert len(list(private_uses(ast.parse(source), {"_workflow"}))) == 1


def test_only_the_listed_members_of_snakemakes_workflow_are_used():
    used = {
        member
        for path in (ROOT / "scripts/corpusmill/execution").glob("*.py")
        for member in re.findall(r"workflow\.([a-z_][\w.]*)", path.read_text())
    }
    assert used == WORKFLOW_MEMBERS


@pytest.mark.slow
def test_snakemake_has_each_of_those_members(tmp_path):
    """tests/workflow/test_module.py tests what they do. This names the one that has gone."""
    in_a_module = {name for name in WORKFLOW_MEMBERS if name.startswith("modifier")}
    (tmp_path / "inner.smk").write_text("".join(f"workflow.{name}\n" for name in in_a_module))
    later = ", ".join(f"workflow.{name}" for name in WORKFLOW_MEMBERS - in_a_module)
    (tmp_path / "Snakefile").write_text(
        'module inner:\n    snakefile: "inner.smk"\n\nuse rule * from inner\n\n'
        f"def inputs(wildcards):\n    print('found', len([{later}]))\n    return []\n\n"
        "rule all:\n    input: inputs\n"
    )
    words = command("snakemake", "--cores", 1)
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert f"found {len(WORKFLOW_MEMBERS - in_a_module)}" in run.stdout

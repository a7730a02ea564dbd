"""The folders show the architecture, and these keep it so."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from typing import get_args

import loaders
from corpusmill.shards.task import SnakemakeRule
from tests.building import ROOT

MODULES = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): path
    for base, package in ((ROOT / "scripts", "corpusmill"), (ROOT, "loaders"))
    for path in (base / package).rglob("*.py")
}


def imports(node):
    """Ours, also those within functions and those that only a type checker makes."""
    match node:
        case ast.Import(names=names):
            return {alias.name for alias in names} & MODULES.keys()
        case ast.ImportFrom(module=module, names=names):
            named = (f"{module}.{alias.name}" for alias in names)
            return {name if name in MODULES else module for name in named} & MODULES.keys()
    return set().union(*map(imports, ast.iter_child_nodes(node)))


IMPORTS = {name: imports(ast.parse(path.read_text())) for name, path in MODULES.items()}


def test_no_module_imports_itself_by_way_of_others():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_no_folder_of_the_build_imports_itself_by_way_of_others():
    def folder(module):
        return ".".join(module.split(".")[:2]) if module.startswith("corpusmill") else "loaders"

    folders = {folder(name): set() for name in MODULES}
    for name, imported in IMPORTS.items():
        folders[folder(name)] |= set(map(folder, imported)) - {folder(name)}
    assert not folders["loaders"]
    assert list(TopologicalSorter(folders).static_order())[-1] == "corpusmill.__main__"


def test_the_top_of_loaders_has_only_the_modules_of_public_names():
    public = {getattr(loaders, name).__module__ for name in loaders.__all__}
    public.add("loaders.trainer")  # imported by its own name, as it needs transformers
    assert {f"loaders.{path.stem}" for path in (ROOT / "loaders").glob("[a-z]*.py")} == public
    assert len(public) == 14


def test_every_stage_runs_under_a_snakemake_rule_and_every_such_rule_has_one():
    rules = "".join(path.read_text() for path in (ROOT / "workflow/rules").iterdir())
    names = re.findall(r"^(?:rule|use rule \w+ as) (\w+)", rules, re.MULTILINE)
    code = "".join(path.read_text() for path in MODULES.values())
    assert sorted(names) == sorted(get_args(SnakemakeRule))
    assert set(names) == set(re.findall(r'^    rule = "(\w+)"', code, re.MULTILINE))


def test_planning_the_config_and_the_stages_take_rules_and_edits_from_their_registries():
    general = {"base", "examples", "reasons", "registry", "section", "sections"}
    naming = {
        name.removeprefix("corpusmill.")
        for name, imported in IMPORTS.items()
        for other in imported
        if re.match(r"corpusmill\.(rules|edits)\.", other) and other.split(".")[2] not in general
        if not re.match(r"corpusmill\.(rules|edits)\.", name)
    }
    # `keep` is checked against the fields, `holdout` makes splits, and warnings speak of rules.
    assert naming <= {"config.datasets", "config.recipe", "inspection.counts", "stages.inspect"}


def test_a_class_name_has_one_meaning_across_both_packages():
    texts = (path.read_text() for path in MODULES.values())
    names = Counter(x for text in texts for x in re.findall(r"^class ([A-Z]\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []

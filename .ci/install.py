"""Check the ranges in pyproject.toml: install the wheel in a clean venv, and use it.

    python .ci/install.py newest|lowest

The venv has the Python that runs this. torch stays at its version in constraints.txt, because
each other one is a download of several GB.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
FIRST_BATCH = """
import loaders
train = loaders.load("store/mt")["train"]
assert next(iter(loaders.PairLoader(train, batch_size=8)))["source"].shape[0] == 8
assert len(train.to_pandas()) == len(train)
"""
# The demo uses few of the formats and tokenizers, and these tests use most.
TESTS = ["tests/golden", "tests/stored/test_artifacts.py", "tests/planning/test_shard_sizes.py"]


def lowest_versions() -> list[str]:
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = [text.replace(">=", "==", 1) for text in declared if not text.startswith("torch>")]
    if unbounded := [pin for pin in pins if "==" not in pin]:
        raise SystemExit(f"Give these a lower bound in pyproject.toml: {', '.join(unbounded)}")
    return pins


def tested_version(name: str) -> str:
    (pin,) = re.findall(rf"^{name}==.*", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    return str(pin)


def check(pins: list[str], folder: Path) -> None:
    # Nothing may be imported from the checkout, and what is compiled once is kept.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def run(program: str, *words: str | Path) -> None:
        subprocess.run([folder / "venv/bin" / program, *words], cwd=project, env=env, check=True)

    project = folder / "project"
    project.mkdir()
    venv.create(folder / "venv", with_pip=True)
    run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    run("pip", "install", "--no-compile", "--quiet", wheel, tested_version("torch"), *pins)
    run("pip", "freeze")

    run("corpusmill", "init", ".")
    run("corpusmill", "build")
    built = {last.parent.name: last.read_text().strip() for last in project.glob("store/*/last")}
    golden = json.loads((ROOT / "tests/golden/values.json").read_text())["versions: demo"]
    if built != golden:
        raise SystemExit(f"The demo's versions are {built}, and should be {golden}.")
    run("python", "-c", FIRST_BATCH)
    run("corpusmill", "report", "store/mt")
    workflow = shutil.copytree(ROOT / "examples/workflow", folder / "workflow")
    run(
        "snakemake",
        "--cores",
        "1",
        "--quiet",
        "--snakefile",
        workflow / "Snakefile",
        "-d",
        workflow,
    )
    if not (workflow / "results/model.pt").is_file():
        raise SystemExit("examples/workflow ended without its model.")

    # Only now, so that what pytest brings cannot stand in for a missing dependency.
    run("pip", "install", "--no-compile", "--quiet", tested_version("pytest"))
    shutil.copytree(ROOT / "tests", project / "tests")
    pytest = ["-m", "pytest", "--import-mode=importlib", "--quiet", "-m", "not slow"]
    run("python", *pytest, "-o", "markers=slow", *TESTS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Install the wheel in a clean venv, and use it.")
    parser.add_argument("versions", choices=["newest", "lowest"])
    is_lowest = parser.parse_args().versions == "lowest"
    with TemporaryDirectory() as scratch:
        check(lowest_versions() if is_lowest else [], Path(scratch))

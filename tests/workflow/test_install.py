import subprocess
import sys
import sysconfig
import venv

import pytest

import loaders
from tests.building import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_builds_the_demo_outside_the_checkout(tmp_path, demo, source):
    def run(*words):
        return subprocess.check_output(words, cwd=project, text=True, timeout=600)

    project, environment = tmp_path / "project", tmp_path / "venv"
    project.mkdir()
    venv.create(environment)
    # The dependencies are borrowed. Their folder's own .pth files, and so the checkout, are not.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    python, script = environment / "bin/python", environment / "bin/corpusmill"
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "-I", package)
    run(script, "init", ".")
    run(script, "build", *([] if source == "wheel" else ["long"]))
    program = "import loaders; d = loaders.load('store/long')\n"
    program += "print(loaders.__file__, d.version, len(d['train']))"
    file, version, rows = run(python, "-c", program).split()
    assert file.startswith(str(site))
    assert (version, rows) == (loaders.load(demo / "store/long").version, "4")

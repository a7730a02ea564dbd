"""The build: from config.yaml and raw files to artifacts."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

# Where the Snakefile, workflow/ and the demo are: in the wheel, or else in the checkout.
DATA_FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

# For the `module` directive of another workflow.
SNAKEFILE = str(DATA_FOLDER / "Snakefile")

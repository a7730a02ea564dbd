"""In the peers' Python: python -m benchmarks.peers.run_batches MODULE FUNCTION JSON SCRATCH

Calls a function of this folder with a temporary folder and the arguments, and prints its result.
"""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    module, function, arguments, scratch = sys.argv[1:]
    work = getattr(import_module(f"benchmarks.peers.{module}"), function)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        print(json.dumps(work(Path(folder), **json.loads(arguments))))

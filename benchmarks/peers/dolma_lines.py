"""dolma's deduper of paragraphs: python -m benchmarks.peers.dolma_lines documents/FILE.jsonl LINES

Prints, as JSON, its CPU seconds, those of the mixer that then removes the lines, and the number of
pages in which it marks one. Only its Rust module is loaded, as the package's dependencies cannot
be installed beside the other peers.
"""

import json
import shutil
import sys
import time
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path

if __name__ == "__main__":
    path, lines = Path(sys.argv[1]), int(sys.argv[2])
    rust = module_from_spec(
        PathFinder.find_spec("dolma", find_spec("dolma").submodule_search_locations)
    )
    attributes = path.parents[1] / "attributes"
    shutil.rmtree(attributes, ignore_errors=True)  # it would pass over a file that it has done
    config = {
        "documents": [str(path)],
        "work_dir": {"input": "input", "output": "output"},
        "dedupe": {"name": "lines", "paragraphs": {"attribute_name": "lines"}, "min_length": 20},
        "bloom_filter": {
            "file": str(Path("filter.bin").absolute()),
            "read_only": False,
            "size_in_bytes": 0,
            "estimated_doc_count": lines,
            "desired_false_positive_rate": 1e-6,
        },
        "processes": 1,
    }
    start = time.process_time()
    rust.deduper_entrypoint(json.dumps(config))
    seconds = time.process_time() - start
    with (attributes / "lines" / path.name).open() as file:
        pages = sum(bool(json.loads(line)["attributes"].get("lines")) for line in file)
    stream = {
        "name": "mixed",
        "documents": [str(path)],
        "attributes": ["lines"],
        "output": {"path": str(Path("mixed").absolute()), "max_size_in_bytes": 2**40},
        "span_replacement": [{"span": "$.attributes.lines", "min_score": 0.5, "replacement": ""}],
        "compression": {"input": "none", "output": "none"},
    }
    mixing = {"streams": [stream], "work_dir": config["work_dir"], "processes": 1, "shuffle": False}
    start = time.process_time()
    rust.mixer_entrypoint(json.dumps(mixing))
    removing = time.process_time() - start
    print(json.dumps({"seconds": seconds, "removing": removing, "pages": pages}))

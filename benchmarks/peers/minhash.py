"""datatrove's four MinHash stages: python -m benchmarks.peers.minhash FOLDER

They run in one process. Prints, as JSON, the ids that stay, and the CPU seconds after spaCy has
been loaded.
"""

import json
import sys
import time

from datatrove.pipeline import dedup
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.readers import JsonlReader

if __name__ == "__main__":
    config = MinhashConfig()
    documents = list(JsonlReader(sys.argv[1], add_file_path=False).run())
    sign = dedup.MinhashDedupSignature("signatures", config=config)
    sign.get_shingles(documents[0].text)
    start = time.process_time()
    sign.run(iter(documents))
    buckets = dedup.MinhashDedupBuckets("signatures", "buckets", config=config)
    for rank in range(config.num_buckets):
        buckets.run(None, rank, config.num_buckets)
    dedup.MinhashDedupCluster("buckets", "removed", config=config).run(None)
    kept = [document.id for document in dedup.MinhashDedupFilter("removed").run(iter(documents))]
    print(json.dumps({"kept": kept, "seconds": time.process_time() - start}))

"""Print the first rows of a batch: python examples/peek.py store/mt"""

import sys

import loaders

data = loaders.load(sys.argv[1])
batch = next(iter(loaders.PairLoader(data["train"], max_tokens=256)))
print(f"A batch of {len(batch['source'])} rows from {data.version}:")
for source, target in zip(batch["source"][:4], batch["target"], strict=False):
    print(data.tokenizers["source"].decode(source), "->", data.tokenizers["target"].decode(target))

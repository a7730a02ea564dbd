"""The fastest bare scripts from text to ids: python -m benchmarks.peers.bare NAME ARGUMENT...

Each works in the current folder, on all cores, and saves ids.npy and lengths.npy.
"""

import sys
from pathlib import Path

import numpy as np


def gigatoken(text: str, separator_in_hex: str, model: str) -> None:
    from gigatoken import TextFileSource, Tokenizer

    source = TextFileSource([text], separator=bytes.fromhex(separator_in_hex))
    rows = Tokenizer(model).encode_files(source, parallel=True).layout
    np.save("ids.npy", np.asarray(rows.content.data))
    np.save("lengths.npy", np.diff(rows.offsets.data))


def tokenizers_1(text: str, separator_in_hex: str, model: str) -> None:
    """`transformers` wants an older `tokenizers`, so this one lies in a folder of its own."""
    sys.path.insert(0, f"{sys.prefix}/tokenizers-1")
    from tokenizers import Tokenizer

    rows = Path(text).read_bytes().decode().split(bytes.fromhex(separator_in_hex).decode())[:-1]
    tokenizer = Tokenizer.from_file(model).compile()
    encodings = tokenizer.encode_batch(rows, add_special_tokens=False)
    ids = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
    np.save("ids.npy", np.concatenate(ids, dtype=np.uint32, casting="unsafe"))
    np.save("lengths.npy", list(map(len, ids)))


def gigabpe_then_gigatoken(text: str, separator_in_hex: str, vocab_size: str) -> None:
    from gigabpe import train_tokenizer

    # gigatoken needs a token for every byte, and gigabpe leaves out those that it never saw.
    with Path("bytes.txt").open("w", encoding="utf-8") as file:
        file.write("".join(map(chr, [*range(0x800), *range(0x800, 0xD800, 0x800)])))
        file.write("".join(map(chr, [0xE000, 0xF000, *range(0x10000, 0x110000, 0x10000)])))
    settings = {"min_frequency": 2, "pretokenizer": "bytelevel"}
    train_tokenizer([text, "bytes.txt"], int(vocab_size), "tokenizer.json", **settings)
    gigatoken(text, separator_in_hex, "tokenizer.json")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

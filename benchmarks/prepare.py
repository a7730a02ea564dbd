"""What is not timed: downloads, the corpus, our own tokenizers, and numba's first compiling."""

import json

from benchmarks import corpus, inputs
from benchmarks.options import parse
from benchmarks.project import Project, corpus_of
from benchmarks.timing import empty

WARM_UP_TOKENIZERS = "Llama 3", "SmolLM2", "Mistral", "T5", "BERT", "our unigram"


def main() -> None:
    options = parse(__doc__)
    prose = inputs.prose(options)
    print(
        f"Prose: {prose.stat().st_size:,} bytes, {corpus.distinct_words(prose):,} distinct words."
    )
    tokenizers = {name: inputs.tokenizer(options, name) for name in inputs.TOKENIZERS}
    # A twentieth of the prose is enough for a build to choose its compiled paths.
    rows, folder = inputs.lines(prose)[::20], inputs.folder(options)
    corpora = {
        format: corpus_of(inputs.write(folder / format, rows[start::3], format), format)
        for start, format in enumerate(("lines", "jsonl", "csv"))
    }
    chosen = [tokenizers[name] for name in WARM_UP_TOKENIZERS]
    chosen.append({"type": "sentencepiece", "vocab_size": 2000})
    datasets = {
        f"d{number}": {"corpora": list(corpora), "lang": "en", "tokenizer": tokenizer}
        for number, tokenizer in enumerate(chosen)
    }
    project = Project(empty(options.scratch / "ours"))
    config = {"corpora": corpora, "datasets": datasets}
    (project.folder / "config.yaml").write_text(json.dumps(config))
    project.run()


if __name__ == "__main__":
    main()

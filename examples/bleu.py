"""BLEU for each language pair and corpus of a split. A score over all of them would fit none."""

from collections import defaultdict
from collections.abc import Sequence

import sacrebleu

import loaders

# sacreBLEU's default looks for words between spaces, which these languages do not write.
TOKENIZERS = {"zh": "zh", "cmn": "zh", "zho": "zh"} | dict.fromkeys(
    ["ja", "jpn", "th", "tha", "km", "khm", "lo", "lao", "my", "mya", "bo", "bod"], "char"
)


def scores(split: loaders.Split, hypotheses: Sequence[str]) -> dict[str, tuple[float, str]]:
    """Score hypotheses that are in the split's order.

    Each name, such as "news de-en", has a score, and a line with its details and signature.
    """
    rows = split.to_arrow().select(["corpus", "source_lang", "target_lang", "target_text"])
    groups = defaultdict(list)
    for row, hypothesis in zip(rows.to_pylist(), hypotheses, strict=True):
        group = row["corpus"], row["source_lang"], row["target_lang"]
        groups[group].append((hypothesis, row["target_text"]))
    found = {}
    for (corpus, source_lang, target_lang), pairs in groups.items():
        language = target_lang.replace("_", "-").split("-")[0].lower()
        bleu = sacrebleu.BLEU(tokenize=TOKENIZERS.get(language))
        texts, references = zip(*pairs, strict=True)
        result = bleu.corpus_score(texts, [references])
        name = f"{corpus} {source_lang}-{target_lang}"
        found[name] = result.score, f"{result} {bleu.get_signature()}"
    return found

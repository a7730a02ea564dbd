"""Make an engine: train one, adapt a pretrained one, or take another artifact's."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

import corpusmill.tokenizers.huggingface as huggingface
import corpusmill.tokenizers.sentencepiece as sentencepiece
import corpusmill.tokenizers.word as word
from corpusmill.config.recipe import InputFiles
from corpusmill.keys import Output, Unkeyed
from corpusmill.rules.reasons import cure_for_no_rows
from corpusmill.shards.counts import WordCounts
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.tokenizer import TokenizerFile, Unknown
from corpusmill.shards.verdicts import STAYING, VERDICTS
from corpusmill.tokenizers.config import (
    ByteLevelConfig,
    PretrainedConfig,
    SentencePieceConfig,
    SpecialIdsConfig,
    TokenizerConfig,
    WordConfig,
)
from corpusmill.tokenizers.layouts import NEW_TOKENS
from corpusmill.tokenizers.listing import gives_unknown, open_listed
from corpusmill.tokenizers.roles import assigned, check_range
from loaders.dictionary import Dictionary
from loaders.errors import InputError
from loaders.text.engines import SENTENCEPIECE, SETTINGS, TOKENIZER_JSON, WORDS, Settings


class TrainTokenizerTask(Task):
    name: Unkeyed[str]
    config: Unkeyed[TokenizerConfig]
    options: str  # the config without its path
    source: InputFiles | None
    counts: tuple[Output, ...]
    verdicts: Unkeyed[tuple[str, ...]] = ()  # of the counted shards, to say why they have no text
    dictionaries: tuple[InputFiles, ...]  # a `word` tokenizer's words, in place of counts
    special_ids: SpecialIdsConfig
    settings: Settings
    has_two_sides: bool  # its rows are pairs for an encoder and a decoder

    rule = "train_tokenizer"
    cost = Cost(5, 16, held_mb=1024, max_threads=8, one_thread_mb=4)

    def run(self, output: Path, threads: int) -> None:
        try:
            if isinstance(self.config, PretrainedConfig):
                files, settings, new = _pretrained(self, self.config)
            else:
                (files, settings), new = _engine(self), []
            files[SETTINGS] = settings.to_bytes()
            engine = open_listed(files)
            pieces = engine.pieces()
            check_range(settings.special_ids, len(pieces))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        unknown = Unknown.of(Dictionary(pieces, None, settings.special_ids), gives_unknown(engine))
        TokenizerFile(len(pieces), unknown, new).write(output, files)


def _engine(task: TrainTokenizerTask) -> tuple[dict[str, bytes], Settings]:
    config, symbols = task.config, task.settings.symbols
    match config:
        case SentencePieceConfig():
            roles = assigned(sentencepiece.DEFAULT_IDS, task.special_ids)
            files = {SENTENCEPIECE: sentencepiece.train(config, _counts(task), roles, symbols)}
        case ByteLevelConfig():
            from corpusmill.tokenizers.bpe.training import train  # it loads kernels

            files, roles = train(
                config, _counts(task), task.special_ids, symbols, task.has_two_sides
            )
        case WordConfig():
            roles = assigned(word.DEFAULT_IDS, task.special_ids)
            files = {WORDS: word.vocabulary(_words(task, config), roles, symbols)}
        case _:
            return _reused(task)
    return files, replace(task.settings, special_ids=roles)


def _counts(task: TrainTokenizerTask) -> pa.Table:
    counts = WordCounts.read(task.counts).table
    if not len(counts):
        raise InputError(f"there is no text to train on. {_why_no_text(task)}")
    return counts


def _why_no_text(task: TrainTokenizerTask) -> str:
    dropped = Counter[str]()
    for file in task.verdicts:
        shard = VERDICTS.read(file)
        if STAYING.read(file).rows:
            return "Check that the hook leaves this side text, and that `sample_mb` holds a row."
        dropped.update(shard.verdicts.dropped(shard.destination == 0))
    return f"The split `train` ends up empty. {cure_for_no_rows(dropped)}"


def _words(task: TrainTokenizerTask, config: WordConfig) -> list[str]:
    words = word.frequent(_counts(task), config.min_count) if task.counts else []
    for source in task.dictionaries:
        dictionary = Dictionary.load(source.checked()["dictionary"])
        special = dictionary.special_ids.by_role().values()
        words += [token for id, token in enumerate(dictionary.tokens) if id not in special]
    if not words:
        raise InputError(f"no word occurs {config.min_count} times. Lower `min_count`.")
    return words


def _pretrained(
    task: TrainTokenizerTask, config: PretrainedConfig
) -> tuple[dict[str, bytes], Settings, list[str]]:
    """Return the model's files and settings, and the symbols that it lacked."""
    assert task.source
    paths, settings = task.source.checked(), task.settings
    if TOKENIZER_JSON in paths:
        tokenizer, named = huggingface.load(paths, settings.symbols)
        if extension := config.extension:
            from corpusmill.tokenizers.bpe.extending import extended  # it loads kernels

            tokenizer, listed = extended(tokenizer, _counts(task), extension.tokens)
        adapted = huggingface.adapt(paths, tokenizer, named, settings.symbols)
        if extension:
            adapted.files[NEW_TOKENS] = listed
    elif path := paths.get(SENTENCEPIECE):
        adapted = sentencepiece.adapt(path.read_bytes(), str(path), settings.symbols)
        settings = replace(settings, library="sentencepiece")
    else:
        adapted = sentencepiece.adapt_with_vocab(paths, settings.symbols)
        settings = replace(settings, library="sentencepiece+vocab")
    of_model = adapted.roles
    if of_model.unk is not None and task.special_ids.unk not in (None, of_model.unk):
        raise InputError(
            f"special_ids.unk is {task.special_ids.unk}, but this model gives unknown text the id "
            f"{of_model.unk}. Leave `unk` out, or renumber with `dictionary`."
        )
    settings = replace(settings, special_ids=assigned(of_model, task.special_ids))
    return adapted.files, settings, adapted.new_symbols


def _reused(task: TrainTokenizerTask) -> tuple[dict[str, bytes], Settings]:
    assert task.source
    files = {name: path.read_bytes() for name, path in task.source.checked().items()}
    settings = Settings.from_bytes(files[SETTINGS])
    if new := [symbol for symbol in task.settings.symbols if symbol not in settings.symbols]:
        raise InputError(f"that artifact's tokenizer has no symbol {new[0]!r}. Leave it out.")
    if task.settings.normalize not in (None, settings.normalize):
        raise InputError("that artifact has another `clean.normalize`. Leave the key out.")
    return files, settings

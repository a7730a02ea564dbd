# The size of each language -> its sampling rate for tokenizer training.
use rule job as sample with:
    output:
        result="sample/{key}",
    log:
        "logs/sample/{key}.log",


# A shard's kept rows -> word counts.
use rule job as count_words with:
    output:
        result="count_words/{key}",
    log:
        "logs/count_words/{key}.log",


# Word counts, or a pretrained tokenizer -> an engine.
use rule job as train_tokenizer with:
    output:
        result="train_tokenizer/{key}",
    log:
        "logs/train_tokenizer/{key}.log",


# A shard's text -> piece ids. No mask enters here.
use rule job as tokenize with:
    output:
        result="tokenize/{key}",
    log:
        "logs/tokenize/{key}.log",


# Some shards' kept piece ids -> counts.
use rule job as count_tokens with:
    output:
        result="count_tokens/{key}",
    log:
        "logs/count_tokens/{key}.log",


# An engine and counts -> a dictionary, and each piece's id in it.
use rule job as build_dictionary with:
    output:
        result="build_dictionary/{key}",
    log:
        "logs/build_dictionary/{key}.log",


# A shard's piece ids -> the dictionary's ids, after their tags.
use rule job as binarize with:
    output:
        result="binarize/{key}",
    log:
        "logs/binarize/{key}.log",

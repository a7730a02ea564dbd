# The size of each language -> its sampling rate for tokenizer training.
use rule job as sample with:
    output:
        done=build.output("sample"),
    log:
        "logs/sample/{key}.log",


# A shard's kept rows -> word counts.
use rule job as count_words with:
    output:
        done=build.output("count_words"),
    log:
        "logs/count_words/{key}.log",


# Word counts, or a pretrained tokenizer -> an engine.
use rule job as train_tokenizer with:
    output:
        done=build.output("train_tokenizer"),
    log:
        "logs/train_tokenizer/{key}.log",


# One column of a shard -> piece ids. No mask enters here.
use rule job as tokenize with:
    output:
        done=build.output("tokenize"),
    log:
        "logs/tokenize/{key}.log",


# Some shards' kept piece ids -> counts.
use rule job as count_tokens with:
    output:
        done=build.output("count_tokens"),
    log:
        "logs/count_tokens/{key}.log",


# An engine and counts -> a dictionary, and each piece's id in it.
use rule job as build_dictionary with:
    output:
        done=build.output("build_dictionary"),
    log:
        "logs/build_dictionary/{key}.log",


# A column's piece ids -> the ids of a dictionary that numbers them anew.
use rule job as binarize with:
    output:
        done=build.output("binarize"),
    log:
        "logs/binarize/{key}.log",

# Rows, words or pieces -> their counts, and the sums of those.
use rule concatenate as count with:
    input:
        raw=build.raw_files,
        text=build.jobs_of("concatenate", "preprocess"),
        pieces=build.jobs_of("tokenize"),
        verdicts=build.jobs_of("clean", "decide"),
        counts=build.jobs_of("count"),
    output:
        counts=build.output("count"),
    log:
        build.log("count"),


# Word counts, or a pretrained tokenizer -> a model that cuts text into pieces.
use rule concatenate as train_tokenizer with:
    input:
        counts=build.jobs_of("count"),
    output:
        tokenizer=build.output("train_tokenizer"),
    log:
        build.log("train_tokenizer"),


# One column of a shard -> piece ids, and a conversation's spans. No verdict enters here.
use rule concatenate as tokenize with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        tokenizer=build.jobs_of("train_tokenizer"),
    output:
        pieces=build.output("tokenize"),
    log:
        build.log("tokenize"),


# A tokenizer and counts -> a dictionary, and each piece's id in it.
use rule concatenate as build_dictionary with:
    input:
        tokenizer=build.jobs_of("train_tokenizer"),
        counts=build.jobs_of("count"),
        pieces=build.jobs_of("tokenize"),
        verdicts=build.jobs_of("clean", "decide"),
    output:
        dictionary=build.output("build_dictionary"),
    log:
        build.log("build_dictionary"),


# A column's piece ids -> the ids of a dictionary that numbers them anew. Or a corpus's own
# ids -> those, checked, and the text that is stored with them.
use rule concatenate as binarize with:
    input:
        pieces=build.jobs_of("tokenize"),
        given=build.jobs_of("concatenate", "binarize"),
        held_out=build.jobs_of("decide"),
        dictionary=build.jobs_of("build_dictionary"),
    output:
        ids=build.output("binarize"),
    log:
        build.log("binarize"),

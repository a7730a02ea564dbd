# A shard's ids and verdicts -> final verdicts, and its rows by length.
use rule concatenate as filter with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        ids=build.jobs_of("tokenize", "binarize"),
        verdicts=build.jobs_of("clean", "decide", "filter"),
        overlaps=build.jobs_of("annotate"),
    output:
        rows=build.output("filter"),
    log:
        build.log("filter"),


# Shards' rows by length, and their accounts -> each split's class table and accounts.
use rule concatenate as sort with:
    input:
        rows=build.jobs_of("filter"),
        sums=build.jobs_of("sort"),
    output:
        sums=build.output("sort"),
    log:
        build.log("sort"),


# All shards -> where segments start. Then each shard's segments -> their files in the store.
use rule concatenate as segment with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score"),
        ids=build.jobs_of("tokenize", "binarize"),
        rows=build.jobs_of("clean", "filter"),
        dictionaries=build.jobs_of("build_dictionary"),
        cuts=build.jobs_of("segment"),
    output:
        segments=build.output("segment"),
    log:
        build.log("segment"),


# All rows' counts, and a sample of their text -> warnings of what looks wrong.
use rule concatenate as inspect with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score"),
        ids=build.jobs_of("tokenize", "binarize"),
        rows=build.jobs_of("clean", "filter"),
        tokenizers=build.jobs_of("train_tokenizer", "build_dictionary"),
    output:
        warnings=build.output("inspect"),
    log:
        build.log("inspect"),
    priority: -1  # only `publish` waits for it, so it takes a core that is idle


# All of the above -> store/<dataset>/<version>/. That, or an earlier one, becomes the last build.
use rule concatenate as publish with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score"),
        ids=build.jobs_of("tokenize", "binarize"),
        rows=build.jobs_of("clean", "filter"),
        totals=build.jobs_of("sort"),
        segments=build.jobs_of("segment"),
        dictionaries=build.jobs_of("build_dictionary"),
        statistics=build.jobs_of("count"),
        warnings=build.jobs_of("inspect"),
        version=build.jobs_of("publish"),
    output:
        version=build.output("publish"),
    log:
        build.log("publish"),

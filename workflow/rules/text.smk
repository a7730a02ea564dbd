# Raw files -> rows of text with their file and line.
use rule job as concatenate with:
    output:
        done=build.output("concatenate"),
    log:
        "logs/concatenate/{key}.log",


# A corpus's side files -> its statistics.
use rule job as describe with:
    output:
        done=build.output("describe"),
    log:
        "logs/describe/{key}.log",


# A shard's text -> its text after the user's hook.
use rule job as preprocess with:
    output:
        done=build.output("preprocess"),
    log:
        "logs/preprocess/{key}.log",


# A shard's text -> a verdict and hashes for each row.
use rule job as clean with:
    output:
        done=build.output("clean"),
    log:
        "logs/clean/{key}.log",


# One range of all shards' hashes -> the rows that repeat an earlier shard's.
use rule job as deduplicate with:
    output:
        done=build.output("deduplicate"),
    log:
        "logs/deduplicate/{key}.log",


# All shards' hashes -> the rows that leave train.
use rule job as hold_out with:
    output:
        done=build.output("hold_out"),
    log:
        "logs/hold_out/{key}.log",


# A shard's verdicts, and the rules that look across shards -> its keep-mask.
use rule job as mask with:
    output:
        done=build.output("mask"),
    log:
        "logs/mask/{key}.log",

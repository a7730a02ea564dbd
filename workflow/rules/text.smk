# All rules run their jobs in the same way, which the others take from this one.
rule concatenate:
    """Raw files -> rows of text, with their file, line and fields."""
    input:
        raw=build.raw_files,
    output:
        text=build.output("concatenate"),
    log:
        build.log("concatenate"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
        gpu=build.gpu,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


# Raw files -> their digests. It is a round of its own, where much input is new.
use rule concatenate as hash_inputs with:
    input:
        raw=build.raw_files,
    output:
        digests=build.output("hash_inputs"),
    log:
        build.log("hash_inputs"),


# A shard's text -> its text after the edits, after the hook, or with its context.
use rule concatenate as preprocess with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        repeats=build.jobs_of("annotate", "fit", "deduplicate"),
        verdicts=build.jobs_of("decide", "filter"),
    output:
        text=build.output("preprocess"),
    log:
        build.log("preprocess"),


# A shard's text and fields -> a number for each row, from the user's function or a rule's model.
use rule concatenate as score with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        model=build.jobs_of("fit"),
    output:
        scores=build.output("score"),
    log:
        build.log("score"),

rule filter:
    """A shard's ids and verdicts -> final verdicts, and its rows by length."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        ids=build.jobs_of("tokenize", "tokenize_chats", "binarize"),
        verdicts=build.jobs_of("clean", "keep", "mask"),
        overlaps=build.jobs_of("find_overlap"),
    output:
        rows=build.output("filter"),
    log:
        build.log("filter"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule sort:
    """Shards' rows by length, and their accounts -> each split's class table and accounts."""
    input:
        rows=build.jobs_of("filter"),
        sums=build.jobs_of("sort"),
    output:
        sums=build.output("sort"),
    log:
        build.log("sort"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule cut:
    """Each shard's candidates -> where segments start."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score", "align"),
        candidates=build.jobs_of("clean", "keep"),
        ids=build.jobs_of("tokenize", "tokenize_chats", "binarize"),
        rows=build.jobs_of("filter"),
        dictionaries=build.jobs_of("build_dictionary"),
    output:
        cuts=build.output("cut"),
    log:
        build.log("cut"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule segment:
    """The rows of the segments that start in one shard -> their files in the store."""
    input:
        cuts=build.jobs_of("cut"),
    output:
        segments=build.output("segment"),
    log:
        build.log("segment"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule inspect:
    """All rows' counts, and a sample of their text -> warnings of what looks wrong."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score", "align"),
        ids=build.jobs_of("tokenize", "tokenize_chats", "binarize"),
        rows=build.jobs_of("filter"),
        lines=build.jobs_of("clean", "keep"),
        dictionaries=build.jobs_of("build_dictionary"),
    output:
        warnings=build.output("inspect"),
    log:
        build.log("inspect"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule publish:
    """All of the above -> store/<dataset>/<version>/, which becomes the last build."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score", "align"),
        ids=build.jobs_of("tokenize", "tokenize_chats", "binarize"),
        rows=build.jobs_of("filter"),
        lines=build.jobs_of("clean", "keep"),
        totals=build.jobs_of("sort"),
        segments=build.jobs_of("segment"),
        dictionaries=build.jobs_of("build_dictionary"),
        statistics=build.jobs_of("describe"),
        warnings=build.jobs_of("inspect", "compare_tokenizer"),
    output:
        version=build.output("publish"),
    log:
        build.log("publish"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule point:
    """A version that the store has already -> the last build, once all datasets are sound."""
    input:
        version=build.jobs_of("publish"),
        checks=build.jobs_of("sort", "build_dictionary", "describe", "inspect"),
    output:
        version=build.output("point"),
    log:
        build.log("point"),
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command

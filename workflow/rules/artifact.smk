rule filter:
    """A shard's ids and verdicts -> final verdicts, and its rows by length."""
    input:
        ids=build.jobs_of("tokenize", "binarize"),
        verdicts=build.jobs_of("clean", "mask"),
        held_out=build.jobs_of("hold_out"),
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
    """All shards' rows by length -> each split's class table and order."""
    input:
        rows=build.jobs_of("filter"),
    output:
        order=build.output("sort"),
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


rule publish:
    """All of the above -> store/<dataset>/<version>/, which becomes the last build."""
    input:
        text=build.jobs_of("concatenate"),
        ids=build.jobs_of("tokenize", "binarize"),
        rows=build.jobs_of("filter"),
        order=build.jobs_of("sort"),
        dictionaries=build.jobs_of("build_dictionary"),
        statistics=build.jobs_of("describe"),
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
        checks=build.jobs_of("sort", "build_dictionary", "describe"),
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

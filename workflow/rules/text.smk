rule hash_inputs:
    """Raw files -> their digests. It is a round of its own, where much input is new."""
    input:
        raw=build.raw_files,
    output:
        digests=build.output("hash_inputs"),
    log:
        build.log("hash_inputs"),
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
    group:
        build.group
    conda:
        build.conda
    shell:
        build.command


rule describe:
    """A corpus's own lists of words -> its statistics."""
    input:
        raw=build.raw_files,
    output:
        statistics=build.output("describe"),
    log:
        build.log("describe"),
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


rule count_malformed:
    """A corpus's rows of train -> how many could not be read, if `max_malformed` allows that."""
    input:
        text=build.jobs_of("concatenate"),
    output:
        total=build.output("count_malformed"),
    log:
        build.log("count_malformed"),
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


rule preprocess:
    """A shard's text -> its text after the user's hook. Held-out rows pass a second time."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        held_out=build.jobs_of("clean", "keep", "mask"),
    output:
        text=build.output("preprocess"),
    log:
        build.log("preprocess"),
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


rule clean:
    """A shard's text -> a verdict and hashes for each row."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        checks=build.jobs_of("count_malformed"),
    output:
        verdicts=build.output("clean"),
    log:
        build.log("clean"),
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


rule deduplicate:
    """One range of all shards' hashes -> the rows that repeat an earlier shard's."""
    input:
        hashes=build.jobs_of("clean", "keep"),
    output:
        duplicates=build.output("deduplicate"),
    log:
        build.log("deduplicate"),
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


rule hold_out:
    """All shards' hashes -> the rows that leave train."""
    input:
        verdicts=build.jobs_of("clean", "keep", "mask"),
        candidates=build.jobs_of("hold_out"),
    output:
        held_out=build.output("hold_out"),
    log:
        build.log("hold_out"),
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


rule mask:
    """A shard's verdicts, and the rules that look across shards -> its new verdicts."""
    input:
        verdicts=build.jobs_of("clean", "keep"),
        duplicates=build.jobs_of("deduplicate"),
        matches=build.jobs_of("number_lines", "find_overlap", "connect"),
        held_out=build.jobs_of("hold_out"),
    output:
        verdicts=build.output("mask"),
    log:
        build.log("mask"),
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

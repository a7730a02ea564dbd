rule number_lines:
    """All shards' last lines -> the file and line at which each starts."""
    input:
        lines=build.jobs_of("clean"),
    output:
        starts=build.output("number_lines"),
    log:
        build.log("number_lines"),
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


rule index_eval:
    """Evaluation rows -> an index of their sentences and runs of words."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        held_out=build.jobs_of("hold_out"),
        indexes=build.jobs_of("index_eval"),
    output:
        sentences=build.output("index_eval"),
    log:
        build.log("index_eval"),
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


rule find_overlap:
    """A shard's text -> its rows that overlap with an evaluation row."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        sentences=build.jobs_of("index_eval"),
    output:
        matches=build.output("find_overlap"),
    log:
        build.log("find_overlap"),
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


rule sign:
    """A shard's text -> a MinHash signature for each row that is still in."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        verdicts=build.jobs_of("clean", "keep", "mask"),
    output:
        signatures=build.output("sign"),
    log:
        build.log("sign"),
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


rule match:
    """One range of all shards' bands -> links between rows that are alike."""
    input:
        signatures=build.jobs_of("sign"),
    output:
        links=build.output("match"),
    log:
        build.log("match"),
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


rule connect:
    """The links of some shards -> each row's link to the first of its cluster."""
    input:
        links=build.jobs_of("match", "connect"),
    output:
        clusters=build.output("connect"),
    log:
        build.log("connect"),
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

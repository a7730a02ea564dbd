rule score:
    """A shard's text and fields -> a number for each row, from the user's function."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
    output:
        scores=build.output("score"),
    log:
        build.log("score"),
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


rule learn_alignment:
    """A corpus's pairs -> a sample of them, and a word model learnt from it."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        samples=build.jobs_of("learn_alignment"),
    output:
        model=build.output("learn_alignment"),
    log:
        build.log("learn_alignment"),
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


rule align:
    """A shard's pairs -> the score `alignment` for each."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        model=build.jobs_of("learn_alignment"),
    output:
        scores=build.output("align"),
    log:
        build.log("align"),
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


rule rank:
    """A shard's values of a field or a score -> its rows from best to worst."""
    input:
        text=build.jobs_of("concatenate"),
        scores=build.jobs_of("score", "align"),
    output:
        ranks=build.output("rank"),
    log:
        build.log("rank"),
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


rule threshold:
    """All ranks of a corpus and pair -> how many rows of each shard `top` keeps."""
    input:
        ranks=build.jobs_of("rank"),
    output:
        counts=build.output("threshold"),
    log:
        build.log("threshold"),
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


rule keep:
    """A shard's verdicts, fields and scores -> its new verdicts."""
    input:
        verdicts=build.jobs_of("clean"),
        fields=build.jobs_of("concatenate"),
        scores=build.jobs_of("score", "align"),
        top=build.jobs_of("rank", "threshold"),
    output:
        verdicts=build.output("keep"),
    log:
        build.log("keep"),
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

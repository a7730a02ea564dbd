rule sample:
    """The size of each language -> its sampling rate for tokenizer training."""
    input:
        verdicts=build.jobs_of("clean", "keep", "mask"),
    output:
        rates=build.output("sample"),
    log:
        build.log("sample"),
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


rule count_words:
    """A shard's kept rows -> word counts."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        verdicts=build.jobs_of("clean", "keep", "mask"),
        rates=build.jobs_of("sample"),
    output:
        counts=build.output("count_words"),
    log:
        build.log("count_words"),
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


rule train_tokenizer:
    """Word counts, or a pretrained tokenizer -> a model that cuts text into pieces."""
    input:
        counts=build.jobs_of("count_words"),
    output:
        tokenizer=build.output("train_tokenizer"),
    log:
        build.log("train_tokenizer"),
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


rule compare_tokenizer:
    """A sample and a pretrained tokenizer -> warnings, where transformers gives other ids."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        tokenizer=build.jobs_of("train_tokenizer"),
    output:
        warnings=build.output("compare_tokenizer"),
    log:
        build.log("compare_tokenizer"),
    priority: -1  # nothing waits for it, so it takes a core that is idle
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


rule tokenize:
    """One column of a shard -> piece ids. No verdict enters here."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        tokenizer=build.jobs_of("train_tokenizer"),
    output:
        pieces=build.output("tokenize"),
    log:
        build.log("tokenize"),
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


rule tokenize_chats:
    """A shard's conversations -> piece ids, and the spans of them that a model learns."""
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        tokenizer=build.jobs_of("train_tokenizer"),
    output:
        pieces=build.output("tokenize_chats"),
    log:
        build.log("tokenize_chats"),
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


rule count_tokens:
    """Some shards' kept piece ids -> counts."""
    input:
        counts=build.jobs_of("count_tokens"),
        pieces=build.jobs_of("tokenize", "tokenize_chats"),
        verdicts=build.jobs_of("clean", "keep", "mask"),
    output:
        counts=build.output("count_tokens"),
    log:
        build.log("count_tokens"),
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


rule build_dictionary:
    """A tokenizer and counts -> a dictionary, and each piece's id in it."""
    input:
        tokenizer=build.jobs_of("train_tokenizer"),
        counts=build.jobs_of("count_tokens"),
        pieces=build.jobs_of("tokenize", "tokenize_chats"),
        verdicts=build.jobs_of("clean", "keep", "mask"),
    output:
        dictionary=build.output("build_dictionary"),
    log:
        build.log("build_dictionary"),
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


rule binarize:
    """A column's piece ids -> the ids of a dictionary that numbers them anew."""
    input:
        pieces=build.jobs_of("tokenize", "tokenize_chats"),
        dictionary=build.jobs_of("build_dictionary"),
    output:
        ids=build.output("binarize"),
    log:
        build.log("binarize"),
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

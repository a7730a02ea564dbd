# What every rule does: run the stage of its own name on the task that the plan holds under its
# key. The plan also says which outputs that task reads. Paths are relative to the work folder.


wildcard_constraints:
    key="[0-9a-f]+",


rule job:
    input:
        upstream=build.inputs,
    output:
        result="job/{key}",
    log:
        "logs/job/{key}.log",
    group:
        build.group
    threads: build.threads
    resources:
        mem_mb=build.mem_mb,
        runtime=build.runtime,
    params:
        python=build.python,
        plan=build.plan_file,
    conda:
        "../envs/corpusmill.yaml"
    shell:
        "{params.python:q} -P -m corpusmill.launch {params.plan} {output} {threads} > {log} 2>&1"

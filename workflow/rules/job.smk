# What every rule does: run the stage of its own name on the tasks that the run's plan gives to
# the job. The plan also says which jobs it waits for. Paths are relative to the work folder.


wildcard_constraints:
    key="[0-9a-f]+",


rule job:
    input:
        upstream=build.inputs,
    output:
        done=build.output("job"),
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
    conda:
        "../envs/corpusmill.yaml"
    shell:
        "{params.python:q} -P -m corpusmill.execution.launch {output} {threads} > {log} 2>&1"

from snakemake.utils import min_version

min_version("9.27")

from corpusmill.execution.snakefile import Build

# Reads and validates --configfile (else config.yaml), and freezes a plan of every job.
build = Build(workflow)


workdir: build.work


rule all:
    input:
        datasets=build.targets,


include: "workflow/rules/job.smk"
include: "workflow/rules/text.smk"
include: "workflow/rules/tokens.smk"
include: "workflow/rules/artifact.smk"


onstart:
    build.start(workflow)


onsuccess:
    build.report_success()


onerror:
    build.report_error()

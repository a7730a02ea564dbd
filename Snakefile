from snakemake.utils import min_version

min_version("9.27")

from corpusmill.execution.snakefile import Build

# Plans the jobs from the module's `config:`, or else from --configfile or config.yaml.
build = Build.of(workflow, config, checkpoints)

# For the rules of a workflow that uses this one as a module. docs/build.md has an example.
dataset = build.dataset
reports = build.targets


wildcard_constraints:
    corpusmill_run="[0-9a-f]{24}",
    corpusmill_job="[0-9a-f]{24}",


rule all:
    input:
        datasets=build.targets,


include: "workflow/rules/checkpoints.smk"
include: "workflow/rules/text.smk"
include: "workflow/rules/verdicts.smk"
include: "workflow/rules/tokens.smk"
include: "workflow/rules/artifact.smk"

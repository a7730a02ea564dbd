"""Running a plan: its tasks as Snakemake jobs, the Snakefile's side, and one job."""

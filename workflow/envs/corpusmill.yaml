# A job runs under the interpreter that runs Snakemake, because its key holds the versions of that
# interpreter's libraries. Make this environment yourself, and pip install corpusmill into it.
name: corpusmill
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - pip

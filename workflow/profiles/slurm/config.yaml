# For `corpusmill build --slurm`. The account and the partition go after `--`:
#   -- --default-resources slurm_account=ACCOUNT slurm_partition=PARTITION
executor: slurm
jobs: 200
retries: 2        # each with twice the memory and time
latency-wait: 60  # a shared file system may be slow to show another node's file

# squeue works with and without an accounting database.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2

# The most cores that one SLURM job asks for. It must fit on a node.
cores: 8
local-cores: 1

# A shard's job takes seconds, so one SLURM job takes this many shards. A build that fits in a
# single shard is a single SLURM job, `build`.
group-components:
  build: 1000
  concatenate: 8
  clean: 8
  deduplicate: 2
  mask: 32
  mask_again: 32
  count_words: 8
  tokenize: 8
  count_tokens: 8
  filter: 16

# As in ../default/config.yaml, which gives the reasons.
scheduler: greedy
rerun-triggers: mtime
drop-metadata: true
ignore-incomplete: true
nolock: true

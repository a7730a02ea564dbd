# For `corpusmill build --slurm`. The account and the partition go after `--`:
#   -- --default-resources slurm_account=ACCOUNT slurm_partition=PARTITION
executor: slurm
jobs: 200
retries: 2        # each with twice the memory and time
latency-wait: 60  # a shared file system may be slow to show another node's file

slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2

# The most cores that one SLURM job asks for. It must fit on a node.
cores: 8
local-cores: 1

# A build that fits in a single shard is a single SLURM job.
group-components:
  corpusmill: 1000

# As in ../default/config.yaml, which gives the reasons.
scheduler: greedy
rerun-triggers: mtime
drop-metadata: true
ignore-incomplete: true
nolock: true

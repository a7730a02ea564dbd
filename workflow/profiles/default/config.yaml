# The default scheduler solves an integer program for each step, and is several times slower.
scheduler: greedy
max-jobs-per-timespan: 1000/1s

# An output's path is a hash of all that it depends on, and it appears by one rename. So one that
# exists is whole and current, and Snakemake's own records could only get in the way.
rerun-triggers: mtime
drop-metadata: true
ignore-incomplete: true

# The build holds a lock that the kernel frees. Snakemake's would need --unlock after a crash.
nolock: true

# The default scheduler solves an integer program for each step, and is several times slower.
scheduler: greedy
max-jobs-per-timespan: 1000/1s

# Planning has found what is out of date, by keys and checksums, so Snakemake's own records could
# only get in the way.
rerun-triggers: mtime
drop-metadata: true
ignore-incomplete: true

# The build holds a lock that the kernel frees. Snakemake's would need --unlock after a crash.
nolock: true

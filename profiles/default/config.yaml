# Snakemake loads this profile by default, and it overrides --profile key by key.
cores: all
keep-going: true
scheduler: greedy
quiet: [host, reason]
# A path names its content, so Snakemake's other triggers could only repeat work.
rerun-triggers: [mtime]
drop-metadata: true
# Results are written atomically, and the workflow has a lock that ends with its process.
ignore-incomplete: true
nolock: true

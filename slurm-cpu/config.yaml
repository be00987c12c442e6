# snakemake --profile slurm-cpu TARGET: every batch runs on CPUs, with one core for each run.
# The account, partitions and cores are set under `compute` in params.yaml.
executor: slurm
jobs: 16 # queued or running at once; lower it, here or with --jobs, if your site allows fewer
local-cores: 2
retries: 2
latency-wait: 60

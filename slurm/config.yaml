# snakemake --profile slurm TARGET: one GPU for each batch of image runs, and CPUs for the rest.
# The account, partitions and cores are set under `compute` in params.yaml.
executor: slurm
jobs: 16 # queued or running at once; lower it, here or with --jobs, if your site allows fewer
local-cores: 2
retries: 2
latency-wait: 60
set-resources:
  train:
    gpu: 1

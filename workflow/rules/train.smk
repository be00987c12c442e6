rule train:
    """Train and evaluate a batch of runs, each of one (model, d, data set, seed)."""
    input:
        batch_rules.get_inputs,
    output:
        touch(".snakemake/denn/jobs/{batch}.train.done"),
    log:
        "logs/batches/{batch}.log",
    threads: batch_rules.get_threads
    resources:
        **batch_rules.create_resource_functions(),
    params:
        denn=DENN,
        manifest=MANIFEST,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job train {params.manifest:q} --keep-going --log {log:q}"


# A rule of its own, so that a profile's GPU request for `train` does not apply to it.
use rule train as train_grids with:
    output:
        touch(".snakemake/denn/jobs/{batch}.train_grids.done"),

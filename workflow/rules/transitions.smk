rule count_transitions:
    """Count the transitions in a batch of networks."""
    input:
        batch_rules.get_inputs,
    output:
        touch(".snakemake/denn/jobs/{batch}.count_transitions.done"),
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
        "{params.denn} job count {params.manifest:q} --keep-going --log {log:q}"

rule runs:
    """Make the records of every default output."""
    input:
        inputs.get_all_runs,


rule export:
    """Make those records, and link every finished run into the directory that DVC tracks."""
    input:
        inputs.get_all_runs,
    log:
        "logs/export.log",
    localrule: True
    params:
        denn=DENN,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job export --log {log:q}"


rule evaluate:
    """Write the missing records of runs that are already trained."""
    input:
        batch_rules.get_inputs,
    output:
        touch(".snakemake/denn/jobs/{batch}.evaluate.done"),
    log:
        "logs/batches/{batch}.log",
    localrule: True
    retries: 0
    params:
        denn=DENN,
        manifest=MANIFEST,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job evaluate {params.manifest:q} --keep-going --log {log:q}"


rule check_runs:
    """Fail if a run has no record. Its batch succeeds, so that the other runs are usable."""
    input:
        batch_rules.get_inputs,
    output:
        touch(".snakemake/denn/jobs/{batch}.check_runs.done"),
    log:
        "logs/batches/{batch}.log",
    localrule: True
    retries: 0
    params:
        denn=DENN,
        manifest=MANIFEST,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job check {params.manifest:q} --log {log:q}"


rule run_file:
    """Make a file of one run a target. A batch writes it, and this job fails if it is missing."""
    input:
        inputs.get_run_file_inputs,
    output:
        update("results/runs/{run}/{file}"),
    log:
        "logs/checks/runs/{run}/{file}.log",
    wildcard_constraints:
        run=r"[^/]+/[^/]+",
        file=RUN_FILE_PATTERN,
    localrule: True
    retries: 0
    params:
        cause_log=inputs.get_run_log,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "ls -- {output:q} >{log:q} 2>&1 || {{ tail {params.cause_log:q} >>{log:q}; exit 1; }}"

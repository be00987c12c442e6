rule render:
    """Write the figures, tables and other outputs that wait for the same batches of runs."""
    input:
        batch_rules.get_inputs,
    output:
        touch(".snakemake/denn/jobs/{batch}.render.done"),
    log:
        "logs/batches/{batch}.log",
    threads: batch_rules.get_threads
    localrule: True
    retries: 0
    priority: 1
    params:
        denn=DENN,
        manifest=MANIFEST,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job render {params.manifest:q} --keep-going --log {log:q}"


# One rule for each kind of output, such as `figure`. It fails if `render` has not written the files.
for rule_name, suffixes, pattern in inputs.list_output_kinds():
    paths = [f"results/{{output}}{suffix}" for suffix in suffixes]

    rule:
        name:
            rule_name
        input:
            inputs.get_output_inputs,
        output:
            [
                update(
                    report(path, "../report/caption.rst", category="Figures")
                    if path.endswith(".png")
                    else path
                )
                for path in paths
            ],
        log:
            "logs/checks/outputs/{output}.log",
        wildcard_constraints:
            output=pattern,
        localrule: True
        retries: 0
        priority: 1
        params:
            caption=inputs.get_output_caption,
            cause_log="logs/outputs/{output}.log",
        conda:
            CONDA_ENVIRONMENT
        shell:
            "ls -- {output:q} >{log:q} 2>&1 || {{ tail {params.cause_log:q} >>{log:q}; exit 1; }}"

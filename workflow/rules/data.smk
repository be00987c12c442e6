rule sources:
    """Fetch the raw data of every default output."""
    input:
        inputs.get_all_sources,


rule download:
    """Find or download raw data, on the login node, since compute nodes are often offline."""
    output:
        "data/raw/{source}/source.json",
    log:
        "logs/download/{source}.log",
    localrule: True
    retries: 0
    params:
        denn=DENN,
        manifest=inputs.get_download_manifest,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job download {params.manifest:q} --log {log:q}"


rule preprocess:
    """Split and scale a data set. Its path names its content, so file times are irrelevant."""
    input:
        ancient(inputs.get_preprocess_inputs),
    output:
        "data/prepared/{dataset}/data.json",
    log:
        "logs/preprocess/{dataset}.log",
    localrule: True
    retries: 0
    params:
        denn=DENN,
        manifest=inputs.get_preprocess_manifest,
    conda:
        CONDA_ENVIRONMENT
    shell:
        "{params.denn} job preprocess {params.manifest:q} --log {log:q}"


for stage, summary_name in [("raw", "source.json"), ("prepared", "data.json")]:

    rule:
        name:
            f"{stage}_file"
        input:
            ancient(f"data/{stage}/{{data}}/{summary_name}"),
        output:
            update(f"data/{stage}/{{data}}/{{file}}"),
        log:
            f"logs/checks/{stage}/{{data}}/{{file}}.log",
        wildcard_constraints:
            data=r"[^/]+",
            file=r"(?!source\.json|data\.json)[^/]+",
        localrule: True
        retries: 0
        conda:
            CONDA_ENVIRONMENT
        shell:
            "ls -- {output:q} >{log:q} 2>&1"

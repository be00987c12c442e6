# The rules of a denn project. docs/architecture.md explains the batches and their markers.
from pathlib import Path

from snakemake.utils import min_version

from denn.workflow import workarounds
from denn.workflow.batch_rules import BatchRules

min_version("9.27")
workarounds.make_python_path_relative()
DENN = workarounds.get_denn_command(workflow)
CONDA_ENVIRONMENT = str(Path("envs/denn.yaml").absolute())
MANIFEST = ".snakemake/denn/jobs/{batch}.json"

# A job on a compute node needs only the batch rules, and must not read params.yaml.
inputs, get_default_outputs = None, []
if workflow.is_main_process:
    from denn.workflow.hooks import BuildHooks
    from denn.workflow.inputs import RUN_FILE_PATTERN, WorkflowInputs

    workarounds.hide_per_job_messages(workflow)
    inputs = WorkflowInputs(workflow, config)
    hooks = BuildHooks(workflow, inputs)
    get_default_outputs = inputs.get_default_outputs
batch_rules = BatchRules(inputs)


wildcard_constraints:
    batch=r"[0-9a-f]{8}-\d+",


include: "rules/train.smk"
include: "rules/transitions.smk"


if workflow.is_main_process:

    include: "rules/data.smk"
    include: "rules/runs.smk"
    include: "rules/outputs.smk"

    workflow.onstart(lambda log: hooks.start_build())
    workflow.onsuccess(lambda log: hooks.end_build(succeeded=True))
    workflow.onerror(lambda log: hooks.end_build(succeeded=False))

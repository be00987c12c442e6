"""Input functions for the Snakemake rules, and the workarounds for Snakemake, Slurm and DVC."""

from denn.core.paths import get_template_directory


def get_rules_path() -> str:
    """Return the file that a project's Snakefile includes.

    It defines every rule but `all`, and the input function `get_default_outputs`. A project uses
    only these two names, which later releases keep.
    """
    return str(get_template_directory() / "workflow" / "denn.smk")

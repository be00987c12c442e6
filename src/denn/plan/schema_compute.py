"""The `compute` section of params.yaml."""

from typing import Annotated, Literal

from pydantic import Field

from denn.plan.fields import Section, Token


class Compute(Section):
    """Where jobs run. No result's name depends on these settings."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    runs_per_gpu: Annotated[int, Field(ge=1, le=64)] = 8
    slurm_account: Token | None = None
    slurm_partition: Token | None = None
    slurm_cpu_partition: Token | None = None  # for jobs without a GPU; None: slurm_partition
    slurm_cores: Annotated[int, Field(ge=1, le=1024)] = 8  # at most, for each job

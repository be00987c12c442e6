"""The inputs and resources of the batch rules, in the main process and on a compute node."""

from collections.abc import Callable
from typing import Any

from denn.core import files
from denn.workflow.batches import Resources, get_resources_path


class BatchRules:
    """Functions for the directives of a batch rule.

    `inputs` is the main process's WorkflowInputs. On a compute node it is None, and a job reads
    what was planned for it, since params.yaml may have changed while it was queued.
    """

    def __init__(self, inputs: Any) -> None:
        self._inputs = inputs

    def get_inputs(self, wildcards: Any) -> list[str]:
        """Return the files that the batch waits for."""
        return self._inputs.get_batch_inputs(wildcards) if self._inputs else []

    def get_threads(self, wildcards: Any) -> int:
        """Return the number of cores that the batch uses."""
        return self._get_resources(wildcards).cpus_per_task

    def create_resource_functions(self) -> dict[str, Callable[..., Any]]:
        """Return a function for each resource. Memory and time grow with each attempt."""

        def create_function(name: str) -> Callable[..., Any]:
            def get_resource(wildcards: Any, attempt: int) -> Any:
                value = getattr(self._get_resources(wildcards), name)
                return attempt * value if name in ("mem_mb", "runtime") else value

            return get_resource

        return {name: create_function(name) for name in vars(Resources())}

    def _get_resources(self, wildcards: Any) -> Resources:
        if self._inputs:
            return self._inputs.get_batch_resources(wildcards)
        return Resources(**files.read_json(get_resources_path(wildcards.batch)))

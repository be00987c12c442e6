"""Finds the spec behind an id in a target's path."""

from collections.abc import Iterator, Mapping

from denn.core.errors import DennError
from denn.core.specs import DatasetSpec, RunSpec, SourceSpec
from denn.plan.plan import Plan


class SpecIndex:
    """The specs of the outputs resolved so far, by id. A miss resolves more outputs."""

    def __init__(self, plans: Mapping[str | None, Plan]) -> None:
        self._runs: dict[str, tuple[Plan, RunSpec]] = {}
        self._datasets: dict[str, tuple[DatasetSpec, SourceSpec]] = {}
        self._sources: dict[str, SourceSpec] = {}
        self._unresolved_outputs: Iterator[tuple[Plan, str]] = (
            (plan, output) for plan in plans.values() for output in plan.outputs
        )

    def list_runs(self, plan: Plan, output: str) -> list[RunSpec]:
        """Return the runs of `output`, and index them with their parents and data."""
        runs = plan.list_runs(output)
        for run in [*runs, *(run.parent for run in runs if run.parent)]:
            source = plan.datasets.sources[run.data.id]
            self._runs.setdefault(run.id, (plan, run))
            self._datasets[run.data.id] = run.data, source
            self._sources[source.id] = source
        return runs

    def find_run(self, run_id: str) -> tuple[Plan, RunSpec]:
        """Return the run `run_id`, and a plan that contains it."""
        return self._find_spec(self._runs, run_id)

    def find_dataset(self, dataset_id: str) -> tuple[DatasetSpec, SourceSpec]:
        """Return the data set `dataset_id`, and its source."""
        return self._find_spec(self._datasets, dataset_id)

    def find_source(self, source_id: str) -> SourceSpec:
        """Return the source `source_id`."""
        return self._find_spec(self._sources, source_id)

    def _find_spec[T](self, specs: dict[str, T], spec_id: str) -> T:
        while spec_id not in specs:
            if (unresolved := next(self._unresolved_outputs, None)) is None:
                raise DennError(f"no output needs {spec_id} with the current settings and code")
            try:
                self.list_runs(*unresolved)
            except DennError:
                continue  # an invalid entry of params.yaml fails only the targets that use it
        return specs[spec_id]

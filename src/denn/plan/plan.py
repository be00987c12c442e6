"""The outputs of one scale, the runs that each needs, and whether each is up to date."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from denn.core import code_hash
from denn.core.errors import DennError
from denn.core.formatting import format_list
from denn.core.paths import RESULTS_DIRECTORY, list_reference_records
from denn.core.specs import RunSpec, hash_json
from denn.plan.catalogue import DATASETS_WITH_STAND_INS, FIGURES, TITLES, Figure
from denn.plan.claim_targets import list_claim_targets
from denn.plan.datasets import DatasetRegistry
from denn.plan.outputs import (
    ClaimsOutput,
    ExperimentOutput,
    FigureOutput,
    MetricsOutput,
    Output,
    OwnDataOutput,
    ReportOutput,
    TableOutput,
)
from denn.plan.params import PARAMS_PATH, Setting, list_protocol_settings, load_params
from denn.plan.schema import Params


class Plan:
    """The outputs of one scale. Runs are resolved on demand, for one output at a time.

    Args:
        params: The scale's settings.
        scale: The scale's name, or None for the top-level settings.
        directory: The output directory. The default is `results/<scale>`.
        use_local_data: Whether to search this machine for copies of the data sets.
    """

    def __init__(
        self,
        params: Params,
        scale: str | None = None,
        directory: Path | None = None,
        use_local_data: bool = True,
    ) -> None:
        self.params, self.scale = params, scale
        self.directory = directory or RESULTS_DIRECTORY / (scale or "")
        self.datasets = DatasetRegistry(params, use_local_data)
        self.outputs = {output.name: output for output in _create_outputs(params)}
        self.figures = {
            name: output.figure
            for name, output in self.outputs.items()
            if isinstance(output, FigureOutput)
        }
        self._runs: dict[str, list[RunSpec]] = {}

    def list_default_outputs(self) -> list[Output]:
        """Return the outputs that a build with no target makes."""
        return [output for output in self.outputs.values() if output.is_default_target]

    def list_files(self, output: str) -> list[Path]:
        """Return the paths of the output's files."""
        return [self.directory / f"{output}{suffix}" for suffix in self.outputs[output].suffixes]

    def list_dataset_names(self, output: str) -> list[str]:
        """Return a figure's distinct data sets. With `stand_ins`, several resolve to one."""
        spec = self.outputs[output]
        if isinstance(spec, ExperimentOutput):
            names: Sequence[str] = [spec.get_experiment(self).dataset]
        else:
            names = self.figures[output].datasets
        return list(dict.fromkeys(self.datasets.get_dataset(name).name for name in names))

    def get_title(self, output: str) -> str:
        """Return an output's title, such as "Figure A5: Fashion-MNIST"."""
        return self.outputs[output].get_title(self)

    def get_caption(self, output: str) -> str:
        """Return an output's caption, which is empty unless it is a figure."""
        return self.outputs[output].get_caption(self)

    def format_dataset_titles(self, output: str) -> str:
        """Return the titles of a figure's data sets, as an English list."""
        return format_list(TITLES.get(name, name) for name in self.list_dataset_names(output))

    def list_runs(self, output: str) -> list[RunSpec]:
        """Return the distinct runs that the output reads.

        Raises:
            DennError: The output uses an invalid entry of `own_data` or `experiments`.
        """
        if output not in self._runs:
            runs_by_id = {run.id: run for run in self.outputs[output].iterate_runs(self)}
            self._runs[output] = list(runs_by_id.values())
        return self._runs[output]

    def get_protocol_deviations(self, output: str = "report") -> list[Setting]:
        """Return the settings that affect the output and differ from the paper's protocol."""
        return [
            setting
            for setting in list_protocol_settings(self.params)
            if setting.is_overridden and self.outputs[output].depends_on(setting.key)
        ]

    def get_manifest_path(self, output: str) -> Path:
        """Return the file that stores `compute_output_hash` from when the output was written."""
        return self.directory / ".stamps" / output

    def compute_output_hash(self, output: str) -> str:
        """Hash the output's runs, records, settings and code, and the output's own files."""
        paths = [run.record_path for run in self.list_runs(output)] + self.list_files(output)
        sections = [output]
        if self.outputs[output].reads_reference_records:
            paths += list_reference_records()
        if isinstance(self.outputs[output], ReportOutput):
            # An experiment can be added or renamed without changing the report's set of runs.
            sections = [section.name for section in self.list_default_outputs()]
        run_ids = {name: [run.id for run in self.list_runs(name)] for name in sections}
        file_hashes = [
            path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
        ]
        deviations = {
            setting.key: setting.value for setting in self.get_protocol_deviations(output)
        }
        return hash_json([run_ids, file_hashes, deviations, code_hash.hash_output_code()])

    def is_current(self, output: str) -> bool:
        """Return whether the output's files are up to date."""
        path = self.get_manifest_path(output)
        return path.exists() and path.read_text() == self.compute_output_hash(output)


def _create_outputs(params: Params) -> Iterator[Output]:
    for name, figure in FIGURES.items():
        yield FigureOutput(name, figure)
    yield TableOutput("tableA1")
    for name in params.list_entry_names("own_data"):
        yield OwnDataOutput(f"compare_{name}", Figure("sweep", (name,)))
    for name in params.list_entry_names("experiments"):
        experiment = (params.experiments or {}).get(name)
        has_stand_in = experiment is not None and experiment.dataset in DATASETS_WITH_STAND_INS
        yield ExperimentOutput(f"experiment_{name}", name, has_stand_in)
    yield from list_claim_targets()
    yield ClaimsOutput("claims")
    yield MetricsOutput("metrics")
    yield ReportOutput("report")


def load_plans(path: Path = PARAMS_PATH) -> dict[str | None, Plan]:
    """Return the plan of each scale in params.yaml. The key None has the top-level plan."""
    return {scale: Plan(params, scale) for scale, params in load_params(path).items()}


def resolve_target(plans: dict[str | None, Plan], target: str) -> tuple[Plan, str]:
    """Return the plan and output name of a path such as results/quick/figA5.pdf.

    A results directory resolves to its report.
    """
    parts = Path(os.path.relpath(target)).parts
    if parts[:1] == (RESULTS_DIRECTORY.name,):
        parts = parts[1:]
    scale = None
    if parts and parts[0] in plans:
        scale, parts = parts[0], parts[1:]
    plan, relative_path = plans[scale], "/".join(parts) or "report"
    # An output's name may contain "/" and ".", and the target may omit the suffix.
    for output in (relative_path, relative_path.removesuffix(Path(relative_path).suffix)):
        if output in plan.outputs:
            return plan, output
    output_names = [output.name for output in plan.list_default_outputs()]
    raise DennError(
        f"{target} names no scale or output; the scales are "
        f"{', '.join(filter(None, plans)) or 'none'}, and the outputs are {', '.join(output_names)}"
    )


if not TYPE_CHECKING:  # mypy would otherwise accept any name from this module

    def __getattr__(name: str) -> None:
        # The Snakefile that `denn init` 0.1.0 wrote imports SUFFIXES first.
        if name == "SUFFIXES":
            raise ImportError(
                "this Snakefile was written by an earlier denn; "
                "run `denn init --upgrade .` in the project directory"
            )
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

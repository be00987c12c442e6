"""The outputs `claims/<id>.<data set>.json`, each of which rebuilds only one verdict."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from denn.core import records
from denn.core.paths import RESULTS_DIRECTORY
from denn.core.specs import RunSpec
from denn.plan import runs, sizes
from denn.plan.catalogue import FIGURES, FIT_FIGURES
from denn.plan.datasets import DatasetRegistry
from denn.plan.models import BASELINES
from denn.plan.outputs import Output, TableOutput
from denn.plan.schema import Params

if TYPE_CHECKING:
    from denn.plan.plan import Plan

# For each claim: the outputs that it has a verdict for, and the models that its rule compares.
CLAIM_INPUTS = {
    "denn-transitions-grow": (("figA2",), ("denn",)),
    "maxout-transitions-grow": (("figA2",), ("maxout",)),
    "denn-exceeds-maxout": (("figA2",), ("denn", "maxout")),
    "denn-exceeds-relu": (("figA2",), ("denn", "relu")),
    "denn-fits-better": (FIT_FIGURES, ("denn", "maxout", *BASELINES)),
    "uci-denn-replicates": (("tableA1",), ("denn",)),
    "uci-snn-replicates": (("tableA1",), ("snn",)),
    "uci-denn-outranks": (("tableA1",), runs.UCI_MODELS),
    "uci-denn-outranks-published": (("tableA1",), ("denn",)),
}


@dataclass(frozen=True)
class ClaimTarget(Output):
    """One claim's verdict on one data set, from only the runs that the shipped verdict compares."""

    claim_id: str
    dataset: str
    source_output: str  # the figure or table that has these runs among its own
    models: tuple[str, ...]
    suffixes = (".json",)
    is_default_target = False
    reads_reference_records = True

    @property
    def selector(self) -> str:
        """The argument of `denn audit --claim` for this verdict."""
        return f"{self.claim_id}.{self.dataset}"

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        selected_d = {}
        if self.source_output in FIT_FIGURES and not plan.params.stand_ins:
            selected_d = find_reference_best_d(self.source_output)
        # A model without a selected `d` in `branches` is swept, and the rule selects its `d`.
        selected_d = {model: d for model, d in selected_d.items() if d in plan.params.branches}
        for run in plan.list_runs(self.source_output):
            if run.model in self.models and run.d == selected_d.get(run.model, run.d):
                yield run

    def depends_on(self, key: str) -> bool:
        source = FIGURES.get(self.source_output) or TableOutput(self.source_output)
        return source.depends_on(key)


@dataclass(frozen=True)
class ClaimCost:
    """The command that rebuilds a verdict, and the work that the shipped runs took."""

    command: str
    run_count: int
    cpu_seconds: float


@functools.cache
def list_claim_targets() -> tuple[ClaimTarget, ...]:
    """Return a target for each claim and each data set that the claim has a verdict for."""
    targets = []
    for claim_id, (outputs, models) in CLAIM_INPUTS.items():
        for output in outputs:
            dataset = FIGURES[output].datasets[0] if output in FIGURES else "uci"
            name = format_target_name(claim_id, dataset)
            targets.append(ClaimTarget(name, claim_id, dataset, output, models))
    return tuple(targets)


def format_target_name(claim_id: str, dataset: str) -> str:
    """Return the key in `Plan.outputs` of the target for this claim and data set."""
    return f"claims/{claim_id}.{dataset}"


def find_reference_best_d(figure_name: str) -> dict[str, int]:
    """Return each model's `d` with the lowest training loss on the first shipped seed.

    A model is omitted unless every `d` has a shipped record for that seed.
    """
    params, figure = Params(), FIGURES[figure_name]
    dataset = DatasetRegistry(params, use_local_data=False).get_dataset(figure.datasets[0])
    losses: dict[str, list[tuple[float, int]]] = defaultdict(list)
    incomplete_models = set()
    for run in runs.list_figure_runs(params, figure, dataset):
        if run.d is None or run.seed != min(params.seeds):
            continue
        if not run.reference_path.exists():
            incomplete_models.add(run.model)
            continue
        (fit,) = records.read_record(run.reference_path)["result"]["fits"]
        if not fit["diverged"]:
            losses[run.model].append((min(fit["history"]["train_loss"]), run.d))
    return {model: min(losses[model])[1] for model in losses.keys() - incomplete_models}


def estimate_claim_cost(reference_plan: "Plan", claim_id: str, dataset: str) -> ClaimCost:
    """Return the command for a verdict, and the CPU time of its runs in the shipped records.

    A run that was made on a GPU counts as the mean of its seeds that were made on a CPU.
    """
    name = format_target_name(claim_id, dataset)
    (target,) = (target for target in list_claim_targets() if target.name == name)
    target_runs = list(target.iterate_runs(reference_plan))
    measured: dict[tuple[str, str, int | None], list[float]] = defaultdict(list)
    for run in target_runs:
        if run.reference_path.exists():
            provenance = records.read_record(run.reference_path)["provenance"]
            if not provenance["gpu"]:
                measured[run.data.name, run.model, run.d].append(provenance["cpu_seconds"])
    # A UCI task without a shipped record is one that the shipped verdict does not use.
    counted = [run for run in target_runs if dataset != "uci" or run.reference_path.exists()]
    cpu_seconds = sum(
        statistics.fmean(
            measured[run.data.name, run.model, run.d]
            or [sizes.estimate_cpu_seconds(run, reference_plan.params)]
        )
        for run in counted
    )
    command = f"snakemake {RESULTS_DIRECTORY.as_posix()}/{name}.json"
    return ClaimCost(command, len(counted), cpu_seconds)

"""The kinds of output. Each defines its files, its runs and the settings that affect it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from denn.core.specs import RunSpec
from denn.plan import experiments, runs
from denn.plan.catalogue import CAPTIONS, DENDRITE_TITLES, FIT_FIGURES, OTHER_TITLES, Figure
from denn.plan.models import format_model_label
from denn.plan.schema_experiments import Experiment

if TYPE_CHECKING:
    from denn.plan.plan import Plan


@dataclass(frozen=True)
class Output(ABC):
    """The files `<plan directory>/<name><suffix>`, which one job writes together."""

    name: str
    suffixes: ClassVar[tuple[str, ...]]
    is_default_target: ClassVar[bool] = True
    reads_reference_records: ClassVar[bool] = False

    @abstractmethod
    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        """Yield the runs whose records the output reads. A run may be yielded more than once."""

    def depends_on(self, key: str) -> bool:
        """Return whether the setting `key` of params.yaml affects the output."""
        return True

    def get_title(self, plan: "Plan") -> str:
        """Return the output's title, without a full stop."""
        return self.name

    def get_caption(self, plan: "Plan") -> str:
        """Return the sentences that follow the title, if any."""
        return ""


@dataclass(frozen=True)
class FigureOutput(Output):
    """A figure, and its numbers as CSV."""

    figure: Figure
    suffixes = (".pdf", ".png", ".csv")

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        for name in self.figure.datasets:
            dataset = plan.datasets.get_dataset(name)
            yield from runs.list_figure_runs(plan.params, self.figure, dataset)

    def depends_on(self, key: str) -> bool:
        return self.figure.depends_on(key)

    def get_title(self, plan: "Plan") -> str:
        prefix = OTHER_TITLES.get(self.name, f"Figure {self.name.removeprefix('fig')}")
        title = f"{prefix}: {plan.format_dataset_titles(self.name)}"
        dendrite = DENDRITE_TITLES.get(self.figure.model)
        return f"{title}, {dendrite}" if dendrite else title

    def get_caption(self, plan: "Plan") -> str:
        return CAPTIONS[self.figure.layout].format(
            dataset=plan.format_dataset_titles(self.name),
            model=format_model_label(self.figure.model),
        )


class OwnDataOutput(FigureOutput):
    """The comparison of the models on an entry of `own_data`."""

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        plan.params.check_entry("own_data", self.figure.datasets[0])
        return super().iterate_runs(plan)

    def get_title(self, plan: "Plan") -> str:
        return f"Your data: {plan.format_dataset_titles(self.name)}"


@dataclass(frozen=True)
class ExperimentOutput(Output):
    """The figure and CSV file of an entry of `experiments`."""

    experiment_name: str
    has_stand_in: bool
    suffixes = (".pdf", ".png", ".csv")

    def get_experiment(self, plan: "Plan") -> Experiment:
        """Return the entry of `experiments`. Raise DennError if it is invalid."""
        return experiments.get_experiment(plan.params, self.experiment_name)

    def list_trials(self, plan: "Plan") -> list[experiments.Trial]:
        """Return the experiment's runs, each with its grid point."""
        return experiments.list_trials(plan.params, plan.datasets, self.experiment_name)

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        return (trial.run for trial in self.list_trials(plan))

    def depends_on(self, key: str) -> bool:
        # An experiment tests no claim of the paper, so only replaced data counts as a deviation.
        return key == "stand_ins" and self.has_stand_in

    def get_title(self, plan: "Plan") -> str:
        return f"Experiment {self.experiment_name}: {plan.format_dataset_titles(self.name)}"

    def get_caption(self, plan: "Plan") -> str:
        labels = map(format_model_label, self.get_experiment(plan).models)
        return (
            f"{', '.join(labels)} on {plan.format_dataset_titles(self.name)}, against each "
            "setting that the experiment varies. Training metrics are from the best epoch, "
            "and test accuracy from the best validation epoch."
        )


@dataclass(frozen=True)
class TableOutput(Output):
    """Table A1."""

    suffixes = (".pdf", ".png", ".csv", ".md", ".tex")

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        datasets = map(plan.datasets.get_uci_task, plan.datasets.requested_tasks)
        for dataset in filter(None, datasets):
            for model in runs.UCI_MODELS:
                yield runs.create_uci_run(plan.params, dataset, model)

    def depends_on(self, key: str) -> bool:
        return "." not in key or key.startswith("uci.")

    def get_title(self, plan: "Plan") -> str:
        return "Table A1: test accuracy on the UCI tasks, against the published values"


@dataclass(frozen=True)
class SummaryOutput(Output):
    """A JSON file computed from the runs that the claims are evaluated on."""

    suffixes = (".json",)

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        for name in ("figA2", *FIT_FIGURES, "fairness", "tableA1"):
            yield from plan.list_runs(name)


class ClaimsOutput(SummaryOutput):
    """Every claim's verdict."""


class MetricsOutput(SummaryOutput):
    """The headline numbers, for `dvc metrics`."""


@dataclass(frozen=True)
class ReportOutput(Output):
    """The HTML report, which shows every other default output."""

    suffixes = (".html",)
    reads_reference_records = True

    def iterate_runs(self, plan: "Plan") -> Iterator[RunSpec]:
        for output in plan.list_default_outputs():
            if output is not self:
                yield from plan.list_runs(output.name)

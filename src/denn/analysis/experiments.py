"""An experiment's table of runs, each model's best setting, and paired tests between models.

A setting is a model, its d and a grid point. It is trained once for each seed.
"""

import itertools
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from denn.analysis import statistics, summary, tidy
from denn.analysis.results import Results, is_adopted
from denn.analysis.run_metrics import RUN_METRICS, compute_run_metrics
from denn.plan.models import format_model_label
from denn.plan.outputs import ExperimentOutput
from denn.plan.runs import Hyperparameters

GRID_KEYS = [field.name for field in fields(Hyperparameters)]
SETTING_KEYS = ["model", "d", *GRID_KEYS]
RUN_KEYS = ["dataset", "model", "d", "seed", *GRID_KEYS]
PROVENANCE_KEYS = ["run_id", "run_note"]
# Means that differ by less are tied, whatever the order of summation.
TIE_DECIMALS = 10


@dataclass(frozen=True)
class ExperimentSummary:
    """The analysis of an experiment's finished runs.

    Attributes:
        runs: A row for each finished run: `setting`, RUN_KEYS, RUN_METRICS and PROVENANCE_KEYS.
        settings: A row for each setting that has a finished run, indexed by `setting`:
            SETTING_KEYS, `seed_count`, `diverged_count`, and each metric's mean with its 95%
            interval (`<metric>_low`, `<metric>_high`).
        axes: The planned values of `d` and of each grid key, for those that have several.
        seed_count: The planned number of seeds.
        planned_count: The planned number of runs.
        has_validation: Whether the data set has validation and test rows.
    """

    runs: pd.DataFrame
    settings: pd.DataFrame
    axes: dict[str, list[Any]]
    seed_count: int
    planned_count: int
    has_validation: bool

    def select_best(self, *keys: str) -> pd.DataFrame:
        """Return the best row of `settings` for each model and each value of `keys`.

        The best has the highest mean validation accuracy or, without validation rows, the lowest
        training loss. Ties go to the earlier setting. A setting with a missing or diverged seed
        is never selected.
        """
        settings = self.settings
        eligible = settings[
            (settings.seed_count == self.seed_count) & (settings.diverged_count == 0)
        ]
        if self.has_validation:
            scores = eligible.val_accuracy.round(TIE_DECIMALS)
        else:
            scores = -eligible.train_loss
        groups = eligible.assign(score=scores).groupby(["model", *keys], dropna=False, sort=False)
        return eligible.loc[groups.score.idxmax()]

    def compare_models(self) -> list[statistics.Evidence]:
        """Return a t-test of test accuracy, paired by seed, for each pair of best settings."""
        if not self.has_validation or self.seed_count < 2:
            return []
        accuracies = {
            format_model_label(model): self.runs[self.runs.setting == setting]
            .set_index("seed")
            .test_accuracy
            for setting, model in self.select_best().model.items()
        }
        differences = {
            f"{first} − {second}": accuracies[first] - accuracies[second]
            for first, second in itertools.combinations(accuracies, 2)
        }
        return statistics.run_paired_tests(differences, "t", (-1, 1)) if differences else []


def summarize_experiment(results: Results, output: ExperimentOutput) -> ExperimentSummary:
    """Return the analysis of those runs of `output` that have a record."""
    trials, rows = output.list_trials(results.plan), []
    setting_indices: dict[tuple[str, int | None, Hyperparameters], int] = {}
    for trial in trials:
        run = trial.run
        key = run.model, run.d, trial.point
        setting = setting_indices.setdefault(key, len(setting_indices))
        if record := results.get_record(run):
            rows.append(
                {"setting": setting, "dataset": run.data.name, "model": run.model, "d": run.d}
                | {"seed": run.seed, "run_id": record["id"]}
                | {"run_note": tidy.ADOPTED_NOTE if is_adopted(record) else ""}
                | vars(trial.point)
                | compute_run_metrics(record)
            )
    runs = pd.DataFrame(rows, columns=["setting", *RUN_KEYS, *RUN_METRICS, *PROVENANCE_KEYS])
    runs = runs.astype({"d": "Int64"} | dict.fromkeys(RUN_METRICS, float))

    values = {key: {getattr(point, key) for _, _, point in setting_indices} for key in GRID_KEYS}
    values["d"] = {d for _, d, _ in setting_indices if d}
    return ExperimentSummary(
        runs=runs,
        settings=_aggregate_seeds(runs),
        axes={key: sorted(items) for key, items in values.items() if len(items) > 1},
        seed_count=len(results.plan.params.seeds),
        planned_count=len(trials),
        has_validation=trials[0].run.data.reader != "gaussian",
    )


def _aggregate_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    groups = runs.groupby("setting")
    settings = groups[SETTING_KEYS].first()
    settings["seed_count"] = groups.size()
    settings["diverged_count"] = groups.size() - groups.train_loss.count()
    points = summary.compute_means(runs.melt(["setting", "seed"], RUN_METRICS, "metric"))
    for metric in RUN_METRICS:
        means = points[points.metric == metric].set_index("setting")
        settings[metric] = means["mean"]
        settings[f"{metric}_low"], settings[f"{metric}_high"] = means.low, means.high
    return settings


def build_table(experiment: ExperimentSummary) -> pd.DataFrame:
    """Return the CSV file's rows: one for each run and metric.

    A run that diverged has empty values, and one more row with the metric `diverged`.
    """
    runs = experiment.runs.assign(diverged=experiment.runs.train_loss.isna().astype(float))
    metrics = RUN_METRICS if experiment.has_validation else RUN_METRICS[:2]
    table = runs.melt(
        [*RUN_KEYS, *PROVENANCE_KEYS], [*metrics, "diverged"], "metric", ignore_index=False
    )
    table = table[(table.metric != "diverged") | (table.value == 1)]
    return table.sort_index(kind="stable")[[*RUN_KEYS, "metric", "value", *PROVENANCE_KEYS]]


def format_value(value: Any) -> str:
    """Return a grid value as params.yaml would spell it."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe_setting(setting: pd.Series, axes: dict[str, list[Any]]) -> str:
    """Return the model's label with its d and its values on `axes`: "DENN, d = 4, depth = 3"."""
    label = format_model_label(setting.model, None if pd.isna(setting.d) else setting.d)
    values = [f"{key} = {format_value(setting[key])}" for key in axes if key != "d"]
    return ", ".join([label, *values])

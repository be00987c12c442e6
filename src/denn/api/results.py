"""`denn.load_results` and `denn.load_history`. Neither imports torch."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from denn.analysis.run_metrics import RUN_METRICS, compute_run_metrics, get_chosen_index
from denn.api import lookup
from denn.api.lookup import PathLike
from denn.core import records
from denn.core.errors import DennError
from denn.core.specs import RunSpec, TrainingConfig
from denn.plan.runs import Hyperparameters

COLUMN_TYPES: dict[str, Any] = {
    "run_id": str,
    "dataset": str,
    "model": str,
    "d": "Int64",
    "seed": int,
    **{field.name: field.type for field in fields(Hyperparameters)},
    "init_scale": float,
    **dict.fromkeys(RUN_METRICS, float),
    "diverged": bool,
    "chosen_epoch": "Int64",
    "parameter_count": "Int64",
    "config_id": str,
    "data_sha256": str,
    "commit": str,
    "finished": "datetime64[s, UTC]",
    "adopted": bool,
}


def load_results(
    project: PathLike = ".", *, shipped: bool = False, output: PathLike | None = None
) -> pd.DataFrame:
    """Return a table of the finished training runs.

    Args:
        project: The directory that has `params.yaml` and `results/`.
        shipped: Whether to read the runs that come with denn, instead of the project's own.
        output: An output's path relative to `project`, such as "results/experiment_deep.pdf".
            Only the runs that the output was last built from are returned. The default is every
            run, including those of other scales, earlier settings and earlier versions of denn.

    Returns:
        A DataFrame with one row for each run, and these columns:

        - `run_id`, `dataset`, `model`, `d`, `seed`;
        - the settings `depth`, `width`, `lr`, `final_lr`, `batch_size`, `epochs`, `weight_decay`,
          `dropout`, `optimiser` and `init_scale`;
        - `train_loss` and `train_accuracy` (the best over all epochs), and `val_accuracy` and
          `test_accuracy` (at `chosen_epoch`), which are NaN if the run `diverged`;
        - `parameter_count`, `config_id`, `data_sha256`, `commit`, `finished` and `adopted`.

        A Table A1 run searches a grid, and its row describes the configuration that it chose.

    Raises:
        DennError: `project` is not a project, `output` is not built, or a record is damaged.

    Example:
        >>> import denn
        >>> runs = denn.load_results(shipped=True)
        >>> accuracies = runs[runs.dataset == "cifar10"].groupby("model").test_accuracy.max()
        >>> bool(accuracies.between(0, 1).all())
        True
    """
    directory = lookup.get_project_directory(project)
    if shipped:
        paths = lookup.list_shipped_record_paths(directory)
    else:
        paths = lookup.list_local_record_paths(directory)
    run_ids = None if output is None else _read_run_ids(directory / output)
    rows = [
        _create_row(record)
        for record in map(records.read_record, paths)
        if record["run"]["kind"] == "train" and (run_ids is None or record["id"] in run_ids)
    ]
    table = pd.DataFrame(rows, columns=list(COLUMN_TYPES)).astype(COLUMN_TYPES)
    return table.sort_values(["dataset", "model", "d", "seed", "finished"], ignore_index=True)


def load_history(run_id: str, project: PathLike = ".") -> pd.DataFrame:
    """Return a run's metrics at each epoch.

    Args:
        run_id: A `run_id` from `load_results` or from an output's CSV file. The run may be one of
            the project's or a shipped one.
        project: The directory that has `params.yaml` and `results/`.

    Returns:
        A DataFrame of shape (epochs, 4), with the columns `epoch` (from 1), `train_loss`,
        `train_accuracy` and `val_accuracy`. It ends early if the run diverged or stopped early.
        For a Table A1 run, it describes the configuration that the run chose.

    Raises:
        DennError: No finished training run has this `run_id`.

    Example:
        >>> import denn
        >>> run_id = denn.load_results(shipped=True).query("dataset == 'cifar10'").run_id.iloc[0]
        >>> denn.load_history(run_id).shape
        (100, 4)
    """
    record, _ = lookup.find_training_record(run_id, lookup.get_project_directory(project))
    history = record["result"]["fits"][get_chosen_index(record)]["history"]
    # Series are aligned, so a data set without validation rows gets NaN in that column.
    table = pd.DataFrame({name: pd.Series(values, dtype=float) for name, values in history.items()})
    table.insert(0, "epoch", range(1, len(table) + 1))
    return table


def _read_run_ids(output_path: Path) -> set[str]:
    csv_path = output_path.with_suffix(".csv")
    if not csv_path.is_file():
        raise DennError(f"{csv_path} does not exist; `output` must be a built figure or table")
    table = pd.read_csv(csv_path, usecols=lambda name: name.endswith("run_id"), dtype=str)
    if table.columns.empty:
        raise DennError(f"{csv_path} has no run_id column; build it again with this version")
    return set(table.melt().value.dropna())


def _create_row(record: records.Record) -> dict[str, Any]:
    run, provenance = RunSpec.parse(record["run"]), record["provenance"]
    index = get_chosen_index(record)
    config, fit = TrainingConfig.parse(run.settings["fits"][index]), record["result"]["fits"][index]
    last_layer = config.network.hidden[-1]
    return {
        "run_id": record["id"],
        "dataset": run.data.name,
        "model": run.model,
        # A Table A1 run has no d of its own, since its grid includes d.
        "d": last_layer.d if last_layer.kind == "dendritic" else run.d,
        "seed": run.seed,
        **vars(Hyperparameters.from_config(config)),
        "init_scale": config.network.init_scale,
        **compute_run_metrics(record),
        "diverged": fit["diverged"],
        "chosen_epoch": fit["chosen_epoch"],
        "parameter_count": fit["parameters"],
        "config_id": run.config_id,
        "data_sha256": record["data"]["sha256"],
        "commit": provenance["commit"],
        "finished": pd.Timestamp(provenance["finished"]),
        "adopted": provenance.get("adopted", False),
    }

"""`denn.load_model`: a trained network, with the preprocessing that it was trained on."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from denn.api import lookup
from denn.api.datasets import VerifiedDataset, reload_dataset
from denn.api.lookup import PathLike
from denn.core import files
from denn.core.errors import DennError
from denn.core.records import Record
from denn.core.specs import RunSpec
from denn.data import inference
from denn.data.splits import Preprocessing
from denn.jobs import checkpoints
from denn.training.loop import EVAL_BATCH_SIZE
from denn.training.networks import build_network
from denn.training.step import RNG_LOCK


class TrainedModel:
    """A run's network at its best validation epoch. `load_model` creates it.

    Attributes:
        run_id: The run's id.
        record: The run's record, as a dict.
        network: An `nn.Module` in evaluation mode, on the CPU. It maps preprocessed float32 inputs
            of shape (rows, features) to logits of shape (rows, classes).
    """

    def __init__(self, record: Record, network: nn.Module, directory: Path, project: Path) -> None:
        self.run_id: str = record["id"]
        self.record, self.network = record, network
        self._project = project.resolve()
        path = directory / "preprocessing.json"
        self._stored_preprocessing = files.read_json(path) if path.exists() else None

    def __repr__(self) -> str:
        return f"TrainedModel({self.run_id!r})"

    @property
    def class_names(self) -> list[str]:
        """The name of each class, in the order of the network's outputs."""
        return list(self.record["data"]["class_names"] or self._preprocessing["class_names"])

    def transform(self, rows: Any) -> torch.Tensor:
        """Return the network's inputs for `rows`, as float32 of shape (rows, features).

        `rows` is as for `predict`.
        """
        return torch.from_numpy(inference.transform_inputs(self._preprocessing, rows))

    def predict(self, rows: Any) -> np.ndarray:
        """Classify raw rows.

        Args:
            rows: For a table, a DataFrame with the feature columns in any order; other columns
                are ignored. For images, a path or a sequence of paths, or an array of pixels of
                shape (rows, size, size) or (rows, size, size, 3).

        Returns:
            An array of shape (rows,), with each row's class name as a string.

        Raises:
            DennError: A column is missing, a value or an image cannot be read, or the run stored
                no preprocessing and its data has changed.
        """
        labels = self._compute_logits(rows).argmax(dim=1).numpy()
        return np.array(self.class_names, dtype=object)[labels]

    def predict_proba(self, rows: Any) -> pd.DataFrame:
        """Return the softmax probabilities, of shape (rows, classes), with a column for each class.

        `rows` is as for `predict`. If it is a DataFrame, the result has its index.
        """
        probabilities = self._compute_logits(rows).double().softmax(1).numpy()
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        return pd.DataFrame(probabilities, index=index, columns=self.class_names)

    def load_split(self) -> dict[str, np.ndarray]:
        """Return the rows that the run used for "train", "val" and "test".

        This reads the data set again. The rows of a table are indices for `DataFrame.iloc`, those
        of `own_data` images are paths, and those of a built-in data set are indices into its
        training rows followed by its test rows.

        Raises:
            DennError: The data set is not available, or has changed since the run.
        """
        return dict(self._dataset.rows)

    @torch.no_grad()
    def _compute_logits(self, rows: Any) -> torch.Tensor:
        inputs, device = self.transform(rows), next(self.network.parameters()).device
        if not len(inputs):
            return torch.empty(0, self.record["data"]["classes"])
        self.network.eval()
        batches = inputs.split(EVAL_BATCH_SIZE)
        return torch.cat([self.network(batch.to(device)).cpu() for batch in batches])

    @property
    def _preprocessing(self) -> Preprocessing:
        if self._stored_preprocessing:
            return self._stored_preprocessing
        try:
            return self._dataset.preprocessing
        except DennError as error:
            raise DennError(
                f"run {self.run_id} is from a version of denn that stored no preprocessing, and it "
                f"cannot be fitted again: {error}. `network` still accepts preprocessed inputs; "
                "to classify raw rows, train the run again"
            ) from error

    @functools.cached_property
    def _dataset(self) -> VerifiedDataset:
        return reload_dataset(self.record, self._project)


def load_model(run_id: str, project: PathLike = ".") -> TrainedModel:
    """Load the network that a run trained.

    Args:
        run_id: A `run_id` from `load_results` or from an output's CSV file.
        project: The directory that has `params.yaml` and `results/`.

    Returns:
        A TrainedModel. Its `predict(rows)` returns class names for raw rows, and its `network` is
        an `nn.Module` from (rows, features) to (rows, classes).

    Raises:
        DennError: The run does not exist or has no weights. Shipped, adopted, diverged and
            Table A1 runs have none.

    Example:
        >>> runs = denn.load_results(output="results/experiment_depth.pdf")
        >>> model = denn.load_model(runs.run_id[runs.val_accuracy.idxmax()])
        >>> model.predict(pandas.read_csv("datasets/patients.csv").head(2))
        array(['healthy', 'ill'], dtype=object)
    """
    project_directory = lookup.get_project_directory(project)
    record, directory = lookup.find_training_record(run_id, project_directory)
    configs = RunSpec.parse(record["run"]).fits
    if len(configs) > 1:
        raise DennError(f"run {run_id} has no weights: a Table A1 run stores only its metrics")
    if directory is None or record["provenance"].get("adopted"):
        raise DennError(
            f"run {run_id} has no weights: shipped and adopted runs have only their records; "
            "train the run with snakemake to get them"
        )
    if record["result"]["chosen"] is None:
        raise DennError(f"run {run_id} has no weights: its training diverged")
    if not (weights_path := directory / "weights.ckpt").exists():
        raise DennError(f"{weights_path} is missing; delete {directory} to train the run again")
    # Construction draws random weights, which must not advance the caller's generator.
    with RNG_LOCK, torch.random.fork_rng(devices=[]):
        summary = record["data"]
        network = build_network(configs[0].network, summary["features"], summary["classes"])
    network.load_state_dict(checkpoints.read(weights_path))
    return TrainedModel(record, network.eval(), directory, project_directory)

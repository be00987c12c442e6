"""Times whole training runs at the paper's shapes, on random data."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from denn.bench import measure
from denn.core.specs import NetworkSpec, TrainingConfig
from denn.plan.catalogue import FIGURES
from denn.plan.models import BASELINES, MODELS
from denn.training.loop import Trainer, TrainingData


class DatasetShape(NamedTuple):
    """The sizes of an image data set."""

    train_rows: int
    validation_rows: int
    features: int
    classes: int


DATASET_SHAPES = {
    "fashion_mnist": DatasetShape(55_000, 5000, 784, 10),
    "cifar10": DatasetShape(48_000, 2000, 3072, 10),
    "cifar100": DatasetShape(48_000, 2000, 3072, 100),
    "gaussian": DatasetShape(50_000, 0, 3072, 10),
}
EPOCHS, SEED_COUNT, WIDTH, RUNS_PER_GPU = 100, 5, 512, 8
Variant = tuple[str, str, int]  # data set, model and d


def list_paper_variants(branches: list[int]) -> list[Variant]:
    """Return one seed's runs of Figures A3 to A14."""
    variants = {
        (dataset, model, d): None
        for figure in FIGURES.values()
        if figure.layout == "sweep"
        for dataset in figure.datasets
        for model in (figure.model, "maxout", *BASELINES)
        for d in (branches if MODELS[model].has_branches else [1])
    }
    return list(variants)


def create_random_data(dataset: str, device: str) -> TrainingData:
    """Return normal inputs and uniform labels with the data set's shape."""
    shape = DATASET_SHAPES[dataset]
    sizes = [shape.train_rows, shape.validation_rows]
    train_x, val_x = torch.randn(sum(sizes), shape.features, device=device).split(sizes)
    train_y, val_y = torch.randint(shape.classes, (sum(sizes),), device=device).split(sizes)
    return TrainingData(train_x, train_y, val_x, val_y, shape.classes)


def time_runs(
    variants: list[Variant], data: dict[str, TrainingData], epoch_count: int, device: str
) -> float:
    """Return the seconds that the runs take, from building each network to its `epoch_count`.

    On a GPU, RUNS_PER_GPU of them overlap, as in the workflow.
    """
    local = threading.local()

    def train(variant: Variant) -> None:
        dataset, model, d = variant
        if device == "cuda" and not hasattr(local, "stream"):
            local.stream = torch.cuda.Stream()
            torch.cuda.set_stream(local.stream)
        network = NetworkSpec(MODELS[model].hidden(WIDTH, d), "uniform", 0.1)
        config = TrainingConfig(network, "adam", 1e-2, 1e-5, batch_size=100, epochs=EPOCHS, seed=0)
        with contextlib.closing(Trainer(config, data[dataset])) as trainer:
            for _ in range(epoch_count):
                trainer.run_epoch()

    with ThreadPoolExecutor(RUNS_PER_GPU if device == "cuda" else 1) as executor:
        return measure.time_workload(lambda: list(executor.map(train, variants)))

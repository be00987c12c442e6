"""The figures. To add one, add a row."""

from dataclasses import dataclass

SWEEP_METRICS = ("train_accuracy", "train_loss", "test_accuracy")
ACCURACY_METRICS = ("train_accuracy", "val_accuracy")
FAIRNESS_METRICS = ("train_loss", "val_accuracy", "test_accuracy")
TITLES = {
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "gaussian": "Gaussian noise",
    "digits": "scikit-learn's digits",
}
DATASETS_WITH_STAND_INS = ("mnist", "fashion_mnist", "cifar10", "cifar100")
OTHER_TITLES = {"transitions_trained": "Transitions after training", "fairness": "Fairness check"}
# What a figure's title adds for a dendrite other than the paper's main one.
DENDRITE_TITLES = {
    "denn_relu_mean": "dendrites with ReLU and average pooling",
    "denn_relu_relu": "dendrites with two ReLUs",
}
CAPTIONS = {
    "transitions": "How often a neuron changes its linear piece, summed over two untrained layers, "
    "along a path between two images of {dataset}.",
    "loss_curves": "Training loss by epoch on {dataset}: (a) DENN and (b) Maxout at each d, with "
    "the three ReLU networks in both.",
    "accuracy_curves": "Accuracy by epoch on {dataset}, for one DENN, one Maxout network and the "
    "ReLU networks: (a) training, (b) validation.",
    "sweep": "{model}, Maxout and the ReLU networks on {dataset}, against d. Training values are "
    "from the best epoch; test accuracy, if shown, is from the best validation epoch.",
    "transitions_trained": "Transitions along paths between two test images, in the same networks "
    "before training and at their best validation epoch. LN-ReLU is not piecewise linear, so its "
    "count is sampled.",
    "fairness": "Whether one learning rate suits every model: five networks at each initial rate. "
    "A ring marks each one's choice, by validation accuracy for test accuracy, else by the loss.",
}


@dataclass(frozen=True)
class Figure:
    """A figure: its layout (a key of CAPTIONS), data sets, dendritic model and metrics."""

    layout: str
    datasets: tuple[str, ...]
    model: str = "denn"
    metrics: tuple[str, ...] = SWEEP_METRICS

    def depends_on(self, key: str) -> bool:
        """Return whether the setting `key` of params.yaml affects the figure."""
        uses_default_d = self.layout in ("accuracy_curves", "fairness")
        counts_untrained = self.layout == "transitions"
        counts_trained = self.layout == "transitions_trained"
        dependencies = {
            "stand_ins": any(name in DATASETS_WITH_STAND_INS for name in self.datasets),
            "branches": not uses_default_d,
            "images": not counts_untrained,
            "images.denn_d": uses_default_d,
            "images.maxout_d": uses_default_d,
            "images.lr": not counts_untrained and self.layout != "fairness",
            "images.fashion_validation": "fashion_mnist" in self.datasets,
            "images.cifar_validation": bool({"cifar10", "cifar100"} & set(self.datasets)),
            "gaussian": "gaussian" in self.datasets,
            "transitions": counts_untrained,
            "transitions.counter": counts_untrained or counts_trained,
            "transitions.points": counts_untrained or counts_trained,
            "transitions.trained_trajectories": counts_trained,
            "fairness": self.layout == "fairness",
        }
        return dependencies.get(key, dependencies.get(key.partition(".")[0], False))


FIGURES = {
    "figA2": Figure("transitions", ("mnist",), metrics=("transitions",)),
    "figA3": Figure("loss_curves", ("fashion_mnist",), metrics=("train_loss",)),
    "figA4": Figure("loss_curves", ("cifar10",), metrics=("train_loss",)),
    "figA5": Figure("sweep", ("fashion_mnist",)),
    "figA6": Figure("accuracy_curves", ("fashion_mnist",), metrics=ACCURACY_METRICS),
    "figA7": Figure("sweep", ("cifar10",)),
    "figA8": Figure("sweep", ("cifar100",)),
    "figA9": Figure("accuracy_curves", ("cifar10",), metrics=ACCURACY_METRICS),
    "figA10": Figure("sweep", ("fashion_mnist",), "denn_relu_mean"),
    "figA11": Figure("sweep", ("cifar10",), "denn_relu_mean"),
    "figA12": Figure("sweep", ("fashion_mnist",), "denn_relu_relu"),
    "figA13": Figure("sweep", ("cifar10",), "denn_relu_relu"),
    "figA14": Figure("sweep", ("gaussian",), metrics=SWEEP_METRICS[:2]),
    "transitions_trained": Figure(
        "transitions_trained", ("fashion_mnist", "cifar10"), metrics=("transitions",)
    ),
    "fairness": Figure(
        "fairness", ("fashion_mnist", "cifar10", "cifar100", "gaussian"), metrics=FAIRNESS_METRICS
    ),
}
# The figures whose runs `denn-fits-better` is judged on.
FIT_FIGURES = ("figA5", "figA7", "figA8", "figA14")
TABLE_OUTPUT = "tableA1"

"""Download URLs. They are outside the code hash, so a new mirror invalidates no run."""

from typing import Any

UCI_URLS = (
    "http://www.bioinf.jku.at/people/klambauer/data_py.zip",
    "https://raw.githubusercontent.com/YutongWangML/UCI_classification/"
    "4820ba0ae63b3b68e91aea2bb2d0df5ee11de764/UCI_classification/data_py.zip",
)
# torchvision's only mirror of Fashion-MNIST is plain HTTP, which some networks block.
EXTRA_MIRRORS = {
    "fashion_mnist": [
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
    ],
}


def get_torchvision_class(dataset_name: str) -> Any:
    """Return the `torchvision.datasets` class of `dataset_name`. This imports torch."""
    from torchvision import datasets

    return {
        "mnist": datasets.MNIST,
        "fashion_mnist": datasets.FashionMNIST,
        "cifar10": datasets.CIFAR10,
        "cifar100": datasets.CIFAR100,
    }[dataset_name]


def list_idx_urls(dataset_name: str, file_name: str) -> list[str]:
    """Return the URLs of one IDX file, in order of preference."""
    mirrors = [*get_torchvision_class(dataset_name).mirrors, *EXTRA_MIRRORS.get(dataset_name, [])]
    return [mirror + file_name for mirror in mirrors]

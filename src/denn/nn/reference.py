"""The dendritic layer as the paper defines it, in plain PyTorch, for any device and dtype."""

import torch
from torch import Tensor

# A state_dict stores an index into this tuple, so only append to it.
NONLINEARITIES = ("max", "relu_mean", "relu_relu")
MAX_PRODUCTS_PER_CHUNK = 2**24


def branch_sums(x: Tensor, weight: Tensor, branch: Tensor, branches: int) -> Tensor:
    """Compute each branch's weighted sum of its inputs.

    Args:
        x: The input, [rows, in_features].
        weight: The weights in input order, [out_features, in_features].
        branch: The branch of each weight, int64 [out_features, in_features].
        branches: The number of branches of a neuron.

    Returns:
        The sums, [rows, out_features, branches].

    Example:
        >>> branch = torch.tensor([[0, 1, 0]])
        >>> branch_sums(torch.tensor([[1.0, 2.0, 4.0]]), torch.ones(1, 3), branch, 2)
        tensor([[[5., 2.]]])
    """
    products = x.unsqueeze(1) * weight
    sums = products.new_zeros(x.shape[0], weight.shape[0], branches)
    return sums.scatter_add(2, branch.expand_as(products), products)


def dendritic_linear(
    x: Tensor, weight: Tensor, branch: Tensor, bias: Tensor, branches: int, nonlinearity: str
) -> Tensor:
    """Compute the output of a dendritic layer.

    Args:
        x: The input, [rows, in_features].
        weight: The weights in input order, [out_features, in_features].
        branch: The branch of each weight, int64 [out_features, in_features].
        bias: The biases, [out_features].
        branches: The number of branches of a neuron.
        nonlinearity: "max", "relu_mean" or "relu_relu", as for `DendriticLinear`.

    Returns:
        The output, [rows, out_features].

    Example:
        >>> x, branch = torch.tensor([[1.0, 2.0, 4.0]]), torch.tensor([[0, 1, 0]])
        >>> dendritic_linear(x, torch.ones(1, 3), branch, torch.zeros(1), 2, "max")
        tensor([[5.]])
    """
    check_nonlinearity(nonlinearity)
    outputs = []
    for chunk in x.split(max(1, MAX_PRODUCTS_PER_CHUNK // weight.numel())):
        sums = branch_sums(chunk, weight, branch, branches)
        if nonlinearity == "max":
            # Unlike amax, max assigns the whole gradient of a tie to the lowest branch index.
            outputs.append(sums.max(dim=2).values)
        else:
            outputs.append(sums.relu().mean(dim=2))
    y = torch.cat(outputs) + bias
    return y.relu() if nonlinearity == "relu_relu" else y


def check_nonlinearity(nonlinearity: str) -> None:
    """Raise ValueError unless `nonlinearity` is one of NONLINEARITIES."""
    if nonlinearity not in NONLINEARITIES:
        raise ValueError(f"nonlinearity must be one of {NONLINEARITIES}, got {nonlinearity!r}")

"""Other ways to compute a `max` dendritic layer, each in the best form that we found."""

import torch
from torch import Tensor, nn

from denn.nn.layer import DendriticLinear


class MaskedDense(nn.Module):
    """The authors' method: a [neurons * d, inputs] matrix, most of it masked."""

    mask: Tensor

    def __init__(self, layer: DendriticLinear) -> None:
        super().__init__()
        weight, branch = layer.synapses()
        mask = branch[None] == torch.arange(layer.branches, device=weight.device)[:, None, None]
        self.register_buffer("mask", mask.flatten(0, 1).float())
        self.weight = nn.Parameter(weight.detach().repeat(layer.branches, 1))
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        sums = nn.functional.linear(x, self.weight * self.mask)
        return sums.unflatten(1, (-1, len(self.bias))).max(dim=1).values + self.bias


class MaskedShared(MaskedDense):
    """Masked dense with only the real weights as parameters, so that Adam does 1/d of the work."""

    def __init__(self, layer: DendriticLinear) -> None:
        super().__init__(layer)
        self.weight = nn.Parameter(layer.synapses()[0].detach())

    def forward(self, x: Tensor) -> Tensor:
        masked = self.weight * self.mask.view(-1, *self.weight.shape)
        sums = nn.functional.linear(x, masked.flatten(0, 1))
        return sums.unflatten(1, (-1, len(self.bias))).max(dim=1).values + self.bias


class _FlatSynapses(nn.Module):
    """The synapses as one list, in which `starts` marks each branch."""

    inputs: Tensor
    starts: Tensor

    def __init__(self, layer: DendriticLinear) -> None:
        super().__init__()
        self.weight, self.bias, self.d = layer.weight, layer.bias, layer.branches
        sizes = layer.branch[0].bincount(minlength=self.d).repeat(layer.out_features)
        self.register_buffer("starts", nn.functional.pad(sizes.cumsum(0), (1, 0)).int())
        self.register_buffer("inputs", layer.inputs.flatten())

    def pool_branches(self, sums: Tensor) -> Tensor:
        """Return the output from branch sums of shape [neurons * d, rows]."""
        return sums.unflatten(0, (-1, self.d)).max(dim=1).values.T + self.bias


class EmbeddingBag(_FlatSynapses):
    """Each branch is a weighted bag of input rows."""

    def forward(self, x: Tensor) -> Tensor:
        sums = nn.functional.embedding_bag(
            self.inputs,
            x.T.contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.weight.flatten(),
            include_last_offset=True,
        )
        return self.pool_branches(sums)


class SparseCsr(_FlatSynapses):
    """Each branch is a row of a sparse matrix."""

    def forward(self, x: Tensor) -> Tensor:
        shape = len(self.starts) - 1, x.shape[1]
        matrix = torch.sparse_csr_tensor(self.starts, self.inputs, self.weight.flatten(), shape)
        return self.pool_branches(torch.sparse.mm(matrix, x.T.contiguous()))


class Gather(_FlatSynapses):
    """Pads each branch to one length, gathers its inputs, and multiplies in a batch."""

    padded_inputs: Tensor
    is_used: Tensor

    def __init__(self, layer: DendriticLinear) -> None:
        super().__init__(layer)
        max_branch_size = int(self.starts.diff().max())
        slots = self.starts[:-1, None] + torch.arange(max_branch_size, device=self.starts.device)
        is_used = slots < self.starts[1:, None]
        self.weight = nn.Parameter(layer.weight.detach().flatten()[slots * is_used])
        self.register_buffer("padded_inputs", self.inputs[slots * is_used].long())
        self.register_buffer("is_used", is_used.float())

    def forward(self, x: Tensor) -> Tensor:
        gathered = nn.functional.embedding(self.padded_inputs, x.T.contiguous())
        return self.pool_branches(torch.bmm((self.weight * self.is_used)[:, None], gathered)[:, 0])


PEERS: dict[str, type[nn.Module]] = {
    "masked dense": MaskedDense,
    "masked, shared weights": MaskedShared,
    "gather": Gather,
    "embedding_bag": EmbeddingBag,
    "sparse CSR": SparseCsr,
}

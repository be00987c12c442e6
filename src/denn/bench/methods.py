"""The timed workloads: a step of a network with two hidden layers and ten classes."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from denn.bench.measure import Workload
from denn.bench.peers import PEERS
from denn.core.specs import NetworkSpec
from denn.nn.layer import DendriticLinear
from denn.plan.models import MODELS
from denn.training import networks
from denn.training.graphed_step import MAX_STEPS_PER_GRAPH, capture_graph, get_step_class

BASELINE = "PyTorch ReLU"
COMPILED_SUFFIX, GRAPHED_SUFFIX = ", compiled", ", graphed"
DENDRITES = {"DENN": "max", "DENN relu_mean": "relu_mean", "DENN relu_relu": "relu_relu"}
PIPELINE = {f"pipeline {model}": model for model in ("relu", "bn_relu", "maxout", "denn")}
CLASS_COUNT = 10
# More random rows than a benchmark can memorise, so that the gradients stay ordinary.
MIN_ROW_COUNT = 2000
LEARNING_RATE = 1e-5


@dataclass(frozen=True)
class Shape:
    """A network's size. The field names are columns of the benchmark's CSV file."""

    inputs: int
    d: int
    width: int = 512
    batch: int = 100

    @property
    def flops(self) -> int:
        """A dense network's operations per step: three products a layer, but two in the first."""
        return 2 * self.batch * self.width * (2 * self.inputs + 3 * (self.width + CLASS_COUNT))


def strip_suffix(method: str) -> str:
    """Return the method's name without COMPILED_SUFFIX or GRAPHED_SUFFIX."""
    return method.removesuffix(COMPILED_SUFFIX).removesuffix(GRAPHED_SUFFIX)


def count_steps_per_call(method: str, device: str) -> int:
    """Return how many steps one call of the method's workload takes."""
    # On a GPU the workflow takes an epoch per call, which amortises its schedule.
    return 10 * MAX_STEPS_PER_GRAPH if method in PIPELINE and device == "cuda" else 1


def create_workload(method: str, shape: Shape, device: str, train: bool = True) -> Workload:
    """Return a function that takes the method's training step or, unless `train`, predicts."""
    torch.manual_seed(0)
    row_count = max(shape.batch, MIN_ROW_COUNT) // shape.batch * shape.batch
    x = torch.randn(row_count, shape.inputs, device=device)
    y = torch.randint(CLASS_COUNT, (row_count,), device=device)
    if method in PIPELINE:
        return _create_pipeline_workload(method, shape, x, y)
    network = _build_network(strip_suffix(method), shape).to(device)
    if not train:
        rows = x[: shape.batch]
        return torch.no_grad()(lambda: network(rows))
    return _create_loop_workload(method, network, x, y, shape.batch)


def _create_pipeline_workload(method: str, shape: Shape, x: Tensor, y: Tensor) -> Workload:
    spec = NetworkSpec(MODELS[PIPELINE[method]].hidden(shape.width, shape.d), "uniform", 1.0)
    network = networks.build_network(spec, shape.inputs, CLASS_COUNT).to(x.device)
    step = get_step_class(x.device)(network, "adam", x, y)
    step_count = count_steps_per_call(method, x.device.type)
    learning_rates = torch.full([step_count], LEARNING_RATE, device=x.device)
    rows = torch.arange(len(x), device=x.device).repeat(step_count)
    groups = itertools.cycle(rows.view(-1, step_count, shape.batch))
    return lambda: step(next(groups), learning_rates)


def _create_loop_workload(
    method: str, network: nn.Module, x: Tensor, y: Tensor, batch_size: int
) -> Workload:
    """Return the step that a user would write with `torch.optim`."""
    is_graphed = method.endswith(GRAPHED_SUFFIX)
    optimiser = torch.optim.Adam(
        network.parameters(), LEARNING_RATE, fused=True, capturable=is_graphed
    )
    forward = torch.compile(network, dynamic=False) if method.endswith(COMPILED_SUFFIX) else network
    batches = itertools.cycle(torch.arange(len(x), device=x.device).split(batch_size))

    def take_step() -> None:
        rows = next(batches)
        optimiser.zero_grad()
        nn.functional.cross_entropy(forward(x.index_select(0, rows)), y[rows]).backward()
        optimiser.step()

    if not is_graphed:
        return take_step
    graph = torch.cuda.CUDAGraph()
    capture_graph(graph, take_step, take_step)
    # The default argument keeps alive the tensors whose addresses the graph holds.
    return lambda _captured=take_step: graph.replay()  # type: ignore[misc]


def _build_network(method: str, shape: Shape) -> nn.Module:
    layers: list[nn.Module] = []
    for in_features in (shape.inputs, shape.width):
        if method == BASELINE:
            layers += [nn.Linear(in_features, shape.width), nn.ReLU()]
        else:
            layer = DendriticLinear(in_features, shape.width, shape.d, DENDRITES.get(method, "max"))
            layers.append(PEERS[method](layer) if method in PEERS else layer)
    return nn.Sequential(*layers, nn.Linear(shape.width, CLASS_COUNT))


def estimate_memory_mb(method: str, shape: Shape) -> float:
    """Return a rough peak for the methods that might not fit in memory, and 0 for the others."""
    copy_counts = {
        "masked dense": 7 * shape.d,
        "masked, shared weights": 4 * shape.d,
        "gather": 3 * shape.batch,
    }
    weight_count = shape.width * (shape.inputs + shape.width)
    return 4 * weight_count * copy_counts.get(strip_suffix(method), 0) / 1e6

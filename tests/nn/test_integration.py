"""The layer inside PyTorch's own modules and tools."""

import io

import pytest
import torch
from layer_helpers import assert_equal, compute_reference, make_integer_case
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch_helpers import each_device, needs_gpu, with_gradients

from denn import DendriticLinear


@pytest.mark.slow  # compiles kernels
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("name", ["linear1", "linear2"])
def test_transformer_gives_the_same_output_without_gradients(name):
    torch.manual_seed(0)
    block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    setattr(block, name, DendriticLinear.from_linear(getattr(block, name), 4))
    encoder = nn.TransformerEncoder(block, 2).eval()
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False] * 3, [False, False, True]])

    def compute_outputs():
        return block(x), encoder(x), encoder(x, src_key_padding_mask=padding)[~padding]

    expected = compute_outputs()
    with torch.no_grad():
        torch.testing.assert_close(compute_outputs(), expected)


def test_modules_that_never_call_the_layer_refuse_it():
    attention = nn.MultiheadAttention(8, 2)
    with pytest.raises(TypeError, match="out_proj of MultiheadAttention"):
        attention.out_proj = DendriticLinear(8, 8, 2)
    if hasattr(nn, "LinearCrossEntropyLoss"):
        with pytest.raises(TypeError, match="linear of LinearCrossEntropyLoss"):
            nn.LinearCrossEntropyLoss(8, 3).linear = DendriticLinear(8, 3, 2)


@pytest.mark.parametrize(
    "reparametrize",
    [parametrizations.weight_norm, lambda layer: prune.l1_unstructured(layer, "weight", 0.5)],
    ids=["weight_norm", "prune"],
)
def test_reparametrized_weight_is_used_and_reloads(reparametrize):
    source, target = (reparametrize(DendriticLinear(9, 4, 2)) for _ in range(2))
    target.load_state_dict(source.state_dict())
    x = torch.randn(5, 9)
    torch.testing.assert_close(target(x), compute_reference(source, x))


@each_device
def test_autocast_computes_in_float32(device):
    layer, x, _ = make_integer_case(5, 9, 4, 3, "relu_relu", device)
    with torch.autocast(device, dtype=torch.bfloat16):
        y = layer(x.bfloat16())
    assert_equal(y, layer(x))


@pytest.mark.slow  # meta kernels import torch._dynamo
def test_meta_device_infers_the_shape():
    layer = DendriticLinear(9, 4, 2, device="meta")
    assert layer(torch.empty(2, 5, 9, device="meta")).shape == (2, 5, 4)


@pytest.mark.slow
@each_device
def test_compile(device):
    layer, x, grad = make_integer_case(5, 9, 4, 3, "relu_relu", device)
    # Inductor would spend 20 s compiling C++ for the CPU.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    expected = with_gradients(layer(x), layer, x, grad)
    torch.testing.assert_close(with_gradients(compiled(x), layer, x, grad), expected)


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    layer, x, _ = make_integer_case(5, 9, 4, 3)
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(layer, (x,), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file := io.BytesIO())
    exported, x = torch.export.load(io.BytesIO(file.getvalue())).module(), torch.randn(7, 9)
    torch.testing.assert_close(exported(x), compute_reference(layer, x))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(exported, (x,), (x,))


@pytest.mark.slow
def test_dispatch_mode_records_the_operator():
    from torch.fx.experimental.proxy_tensor import make_fx

    layer, x = DendriticLinear(9, 4, 3), torch.randn(5, 9)
    torch.testing.assert_close(make_fx(layer)(torch.zeros(5, 9))(x), compute_reference(layer, x))


@needs_gpu
@pytest.mark.gpu
@pytest.mark.parametrize("nonlinearity", ["max", "relu_mean"])
def test_cuda_graph_replays_both_passes(nonlinearity):
    layer, x, grad = make_integer_case(100, 64, 32, 4, nonlinearity, "cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradients(layer(x), layer, x, grad)  # compiles the kernels
        with torch.cuda.graph(graph, stream=stream):
            actual = with_gradients(layer(x), layer, x, grad)
        x.data.neg_()
        graph.replay()
        assert_equal(actual, with_gradients(layer(x), layer, x, grad))


@each_device
@pytest.mark.parametrize("factor", [-1, 0])
@pytest.mark.parametrize("lazy_name", ["x", "weight", "bias", "grad"])
def test_lazily_negated_and_lazily_zero_tensors_are_materialised(device, factor, lazy_name):
    layer, x, grad = make_integer_case(5, 9, 4, 3, device=device)
    tensors = {"x": x, "weight": layer.weight, "bias": layer.bias, "grad": grad}
    values = tensors[lazy_name].detach()
    lazy = (
        torch._neg_view(values)
        if factor
        else torch._efficientzerotensor(values.shape, device=device)
    )

    def compute_results(tensor):
        *operands, grad = (tensors | {lazy_name: tensor.requires_grad_()}).values()
        x, weight, bias = operands
        y = torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x)
        return y, torch.autograd.grad(y, operands, grad)

    assert_equal(compute_results(lazy), compute_results(factor * values))


def test_tensors_stay_resizable():
    layer, x, grad = make_integer_case(5, 9, 4, 3)
    results = with_gradients(layer(x), layer, x, grad)
    tensors = [x, grad, *layer.state_dict().values(), *results]
    assert all(tensor.untyped_storage().resizable() for tensor in tensors)


def test_freed_weight_is_refused():
    layer = DendriticLinear(9, 4, 3)
    layer.weight.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"shape \(4, 9\) has no memory"):
        layer(torch.randn(5, 9))

"""The wiring stays intact when a layer is saved, loaded, averaged or cast."""

import copy
import io
from pathlib import Path

import pytest
import torch
from layer_helpers import assert_equal
from torch import nn

from denn import DendriticLinear

# Saved by 4aa27cf, from `make_network()` after `torch.manual_seed(0)`, with random biases.
FORMAT_1_PATH = Path(__file__).with_name("state_dict_format1.pt")


def make_network():
    return nn.Sequential(DendriticLinear(10, 6, 4), DendriticLinear(6, 3, 2, "relu_mean"))


def save_and_load(value, weights_only=True):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=weights_only)


def copy_buffers(layer):
    return {name: buffer.clone() for name, buffer in layer.named_buffers()}


@pytest.mark.parametrize("assign", [False, True])
def test_state_dict_of_format_1_loads(assign):
    saved, network = torch.load(FORMAT_1_PATH, weights_only=True), make_network()
    network.load_state_dict(saved["state_dict"], assign=assign)
    torch.testing.assert_close(network(saved["x"]), saved["y"])


def test_seed_gives_the_wiring_and_weights_of_the_first_release():
    saved = torch.load(FORMAT_1_PATH, weights_only=True)["state_dict"]
    torch.manual_seed(0)
    state = make_network().state_dict()
    names = [name for name in saved if not name.endswith("bias")]
    torch.testing.assert_close([state[name] for name in names], [saved[name] for name in names])


def test_state_dict_holds_the_wiring_as_plain_tensors():
    source, target, x = make_network(), make_network(), torch.randn(5, 10)
    state = save_and_load(source.state_dict())
    assert {type(tensor) for tensor in state.values()} == {torch.Tensor}
    target.load_state_dict(state)
    assert_equal(target(x), source(x))


def test_safetensors_holds_the_wiring_and_the_nonlinearity():
    safetensors = pytest.importorskip("safetensors.torch")
    source, target, x = make_network(), make_network(), torch.randn(5, 10)
    target.load_state_dict(safetensors.load(safetensors.save(source.state_dict())))
    assert_equal(target(x), source(x))
    with pytest.raises(RuntimeError, match="nonlinearity='relu_mean'"):
        state = safetensors.load(safetensors.save(source[1].state_dict()))
        DendriticLinear(6, 3, 2).load_state_dict(state)


def remove_key(state, name):
    return {key: value for key, value in state.items() if key != name}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("make_state", "message"),
    [
        (lambda: DendriticLinear(20, 6, 4, "relu_mean").state_dict(), "'relu_mean', but .*'max'"),
        (lambda: DendriticLinear(20, 6, 5).state_dict(), "branches=5.*, but .*branches=4"),
        (
            lambda: remove_key(DendriticLinear(20, 6, 5).state_dict(), "config"),
            "branches=5, but .*branches=4",
        ),
        (lambda: nn.Linear(20, 6).state_dict(), r"nn\.Linear.*DendriticLinear\.from_linear"),
        (lambda: remove_key(DendriticLinear(20, 6, 4).state_dict(), "branch"), "lacks 'branch'"),
        (
            lambda: DendriticLinear(20, 6, 4).state_dict() | {"inputs": torch.ones(6, 20).int()},
            "not a valid wiring",
        ),
    ],
)
def test_incompatible_state_is_refused_and_changes_nothing(make_state, message, strict):
    layer = DendriticLinear(20, 6, 4)
    original = copy.deepcopy(layer.state_dict())
    with pytest.raises(RuntimeError, match=message):
        layer.load_state_dict(make_state(), strict=strict)
    assert_equal(layer.state_dict(), original)


def test_branch_counts_above_in_features_are_distinguished():
    with pytest.raises(RuntimeError, match=r"branches=8.*branches=4"):
        DendriticLinear(3, 2, 4).load_state_dict(DendriticLinear(3, 2, 8).state_dict())


@pytest.mark.parametrize(
    "convert",
    [lambda t: 0.9 * t + (1 - 0.9) * t, torch.Tensor.half, torch.Tensor.bfloat16],
    ids=["average", "half", "bfloat16"],
)
def test_averaged_or_cast_state_dict_loads_its_wiring(convert):
    source, target = DendriticLinear(3072, 4, 16), DendriticLinear(3072, 4, 16)
    target.load_state_dict({name: convert(t) for name, t in source.state_dict().items()})
    assert_equal(copy_buffers(target), copy_buffers(source))


def test_different_wirings_cannot_be_averaged():
    first, second = (DendriticLinear(50, 4, 4).state_dict() for _ in range(2))
    average = {name: 0.9999 * first[name] + 0.0001 * second[name] for name in first}
    with pytest.raises(RuntimeError, match="same wiring"):
        DendriticLinear(50, 4, 4).load_state_dict(average)
    with pytest.raises(ValueError, match="same wiring"):
        first["inputs"].copy_(average["inputs"])
    first["inputs"].copy_(second["inputs"].float())
    assert torch.equal(first["inputs"], second["inputs"])


@pytest.mark.slow  # importing torch.optim's dependencies takes seconds
@pytest.mark.parametrize("decay", [0.9, 0.9999])
@pytest.mark.parametrize("argument", ["avg_fn", "multi_avg_fn"])
def test_wiring_survives_averaged_model(argument, decay):
    swa_utils, layer = torch.optim.swa_utils, DendriticLinear(784, 8, 16)
    function = getattr(swa_utils, f"get_ema_{argument}")(decay)
    averaged = swa_utils.AveragedModel(layer, use_buffers=True, **{argument: function})
    for _ in range(5):
        averaged.update_parameters(layer)
    assert_equal(copy_buffers(averaged.module), copy_buffers(layer))
    x = torch.randn(3, 784)
    torch.testing.assert_close(averaged(x), layer(x))


def reload_by_assignment(layer):
    with torch.device("meta"):
        empty = DendriticLinear(layer.in_features, layer.out_features, layer.branches)
    empty.load_state_dict(save_and_load(layer.state_dict()), assign=True)
    return empty


@pytest.mark.parametrize(
    "convert",
    [
        copy.deepcopy,
        reload_by_assignment,
        lambda layer: save_and_load(layer, weights_only=False),
        lambda layer: layer.type(torch.float16),
        lambda layer: layer.to(torch.bfloat16),
        lambda layer: layer.to_empty(device="cpu"),
        lambda layer: layer.to("meta").to_empty(device="cpu"),
    ],
    ids=["deepcopy", "assign", "pickle", "type", "to", "to_empty", "meta"],
)
def test_wiring_survives_a_conversion_and_later_writes(convert):
    layer = DendriticLinear(3072, 4, 16)
    expected = copy_buffers(layer)
    layer = convert(layer)
    for buffer in layer.buffers():
        buffer.data.copy_(0.9 * buffer + (1 - 0.9) * buffer)
        buffer[:] = 0.9 * buffer + (1 - 0.9) * buffer
        buffer.data = buffer.data.half()
    for name in expected:
        tensor = layer.state_dict()[name]
        tensor.copy_(0.9 * tensor + (1 - 0.9) * tensor)
    assert_equal(copy_buffers(layer), expected)


def test_skip_init_keeps_the_wiring_of_the_seed():
    torch.manual_seed(0)
    expected = copy_buffers(DendriticLinear(20, 6, 4))
    torch.manual_seed(0)
    assert_equal(copy_buffers(nn.utils.skip_init(DendriticLinear, 20, 6, 4)), expected)


def test_buffer_replaced_by_a_floating_point_tensor_is_refused():
    layer = DendriticLinear(20, 6, 4).half()
    layer.inputs = layer.inputs.half()
    with pytest.raises(ValueError, match=r"inputs is torch\.float16 .* must be torch\.int32"):
        layer(torch.zeros(20).half())

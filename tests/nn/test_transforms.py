"""Each mode of differentiation and batching, against the reference."""

import functools

import pytest
import torch
from layer_helpers import compute_reference, make_integer_case
from torch import func
from torch.autograd import forward_ad, functional
from torch_helpers import each_device

from denn import DendriticLinear
from denn.nn import reference, wiring


def make_loss(function):
    return lambda x, weight: function(x, weight).sin().sum()


def compute_dual_tangent(function, x, weight):
    with torch.no_grad(), forward_ad.dual_level():
        y = function(forward_ad.make_dual(x, x.cos()), forward_ad.make_dual(weight, weight.sin()))
        return forward_ad.unpack_dual(y).tangent


def compute_penalty_gradient(function, x, weight):
    operands = [tensor.clone().requires_grad_() for tensor in (x, weight)]
    grad_x, _ = torch.autograd.grad(make_loss(function)(*operands), operands, create_graph=True)
    return torch.autograd.grad(grad_x.square().sum(), operands)


def map_eager_backward(function, x, weight):
    y = function(x := x.clone().requires_grad_(), weight)
    with torch.no_grad():
        backward = functools.partial(torch.autograd.grad, y, x, retain_graph=True)
        return func.vmap(backward)(torch.stack([y, y.sin()]))


def differentiate_pullback(function, x, weight):
    y, pullback = func.vjp(function, x, weight)
    return func.jvp(pullback, (y,), (y.cos(),))


BOTH = (0, 1)
TRANSFORMS = {
    "forward_ad": compute_dual_tangent,
    "create_graph": compute_penalty_gradient,
    "vmap_of_eager_backward": map_eager_backward,
    "jvp_of_pullback": differentiate_pullback,
    "grad": lambda f, x, w: func.grad(make_loss(f), BOTH)(x, w),
    "jvp": lambda f, x, w: func.jvp(f, (x, w), (x.cos(), w.sin())),
    "vmap_inputs": lambda f, x, w: func.vmap(f, (1, None))(torch.stack([x, -x], 1), w),
    "vmap_weights": lambda f, x, w: func.vmap(f, (None, 2))(x, torch.stack([w, -w], 2)),
    "vmap_grad": lambda f, x, w: func.vmap(func.grad(make_loss(f), BOTH), (0, None))(x[:, None], w),
    "grad_vmap": lambda f, x, w: func.grad(make_loss(func.vmap(f, (0, None))), BOTH)(x[:, None], w),
    "jacrev_input": lambda f, x, w: func.jacrev(f)(x, w),
    "jacrev_weight": lambda f, x, w: func.jacrev(f, 1)(x, w),
    "hessian": lambda f, x, w: func.hessian(make_loss(f), BOTH)(x, w),
    "jacrev_jacrev": lambda f, x, w: func.jacrev(func.jacrev(make_loss(f)), BOTH)(x, w),
    "jacfwd_jacfwd": lambda f, x, w: func.jacfwd(func.jacfwd(make_loss(f)), BOTH)(x, w),
    "vectorized_jacobian": lambda f, x, w: functional.jacobian(f, (x, w), vectorize=True),
    "vectorized_hessian": lambda f, x, w: functional.hessian(make_loss(f), (x, w), vectorize=True),
}


@pytest.mark.slow  # the first transform imports torch._dynamo, which takes seconds
@each_device
@pytest.mark.parametrize("nonlinearity", ["max", "relu_mean"])
@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:`torch.jit.script`")
def test_transform_matches_the_reference(device, nonlinearity, name):
    layer, x, _ = make_integer_case(3, 7, 4, 3, nonlinearity, device)
    layer.requires_grad_(False)

    def call_layer(x, weight):
        return func.functional_call(layer, {"weight": weight}, x)

    def call_reference(x, weight):
        synapses = wiring.to_input_order(weight, layer.inputs), layer.branch.long()
        return reference.dendritic_linear(x, *synapses, layer.bias, 3, nonlinearity)

    actual, expected = (
        TRANSFORMS[name](function, x.detach(), layer.weight.detach())
        for function in (call_layer, call_reference)
    )
    assert expected is not None
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_vmap_and_grad_use_the_kernel(monkeypatch):
    layer, x, _ = make_integer_case(6, 7, 4, 3)
    y = compute_reference(layer, x)
    (grad_x,) = torch.autograd.grad(y.sum(), x)
    monkeypatch.delattr(reference, "dendritic_linear")
    torch.testing.assert_close(func.vmap(layer)(x), y)
    torch.testing.assert_close(func.vmap(func.grad(lambda row: layer(row).sum()))(x), grad_x)


@pytest.mark.slow
def test_each_member_of_an_ensemble_uses_its_own_wiring():
    layers, x = [DendriticLinear(7, 4, 3) for _ in range(3)], torch.randn(5, 7)
    parameters, buffers = func.stack_module_state(layers)
    template = DendriticLinear(7, 4, 3, device="meta")
    y = func.vmap(lambda state: func.functional_call(template, state, x))(parameters | buffers)
    expected = torch.stack([compute_reference(layer, x) for layer in layers])
    torch.testing.assert_close(y, expected)
    (y + expected).square().sum().backward()
    for name, stacked in parameters.items():
        gradients = [layer.get_parameter(name).grad for layer in layers]
        torch.testing.assert_close(stacked.grad, torch.stack(gradients))


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: func.vmap(f)(x[:, None]),
        lambda f, x: func.grad(lambda x: f(x).sum())(x),
        lambda f, x: func.jvp(f, (x,), (x.cos(),)),
    ],
    ids=["vmap", "grad", "jvp"],
)
def test_compiled_transform_matches_the_reference(transform):
    layer, x, _ = make_integer_case(3, 7, 4, 3)
    x = x.detach()
    torch.compiler.reset()
    actual = torch.compile(lambda x: transform(layer, x), backend="aot_eager")(x)
    torch.testing.assert_close(actual, transform(functools.partial(compute_reference, layer), x))

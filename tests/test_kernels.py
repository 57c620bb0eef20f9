"""The cheaper training steps, against timm's own. In float64, no ReLU tips the other way."""

import copy

import pytest
import timm
import torch
from timm.models.densenet import DenseNet
from torch import nn

from lesionflow.training.hardware import CPU, choose_kernels, place
from lesionflow.training.kernels import (
    MatrixGradientConvolution,
    PoolFirstTransition,
    use_matrix_gradients,
)
from pretend import CUDA

NETWORKS = {
    "densenet": lambda **options: DenseNet(block_config=(2, 1), num_classes=2, **options),
    "resnet": lambda: timm.create_model(
        "resnet50", layers=(2, 1, 1, 1), channels=(32,) * 4, num_classes=2, zero_init_last=False
    ),
}


def chosen(usual, monkeypatch, device=CPU, half=None, capability="AVX2"):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    tuned = copy.deepcopy(usual)
    choose_kernels(tuned, device, half, 224)
    return tuned


def new_kinds(usual, tuned):
    return set(map(type, tuned.modules())) - set(map(type, usual.modules()))


def step(network, images):
    """The outputs, and the gradients of the images and of every weight."""
    images = images.clone().requires_grad_()
    outputs = network(images)
    return outputs, *torch.autograd.grad(outputs.sin().sum(), [images, *network.parameters()])


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_learns_and_scores_as_timms_own(name, monkeypatch):
    torch.manual_seed(0)
    usual, images = NETWORKS[name]().double(), torch.randn(2, 3, 60, 68).double()
    place(usual, CPU)
    tuned = chosen(usual, monkeypatch)
    assert MatrixGradientConvolution in new_kinds(usual, tuned)
    torch.testing.assert_close(step(tuned, images), step(usual, images), rtol=1e-9, atol=1e-9)
    assert list(tuned.state_dict()) == list(usual.state_dict())
    torch.testing.assert_close(tuned.state_dict(), usual.state_dict(), rtol=1e-9, atol=1e-9)
    tuned.load_state_dict(usual.state_dict())
    assert torch.equal(tuned.eval()(images), usual.eval()(images))


@pytest.mark.parametrize("size", [(7, 7), (8, 12), (9, 14)])
@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize("stride", [1, 2])
def test_float32_gradients_differ_by_rounding_only(size, side, stride):
    torch.manual_seed(0)
    usual, images = (
        nn.Conv2d(48, 32, side, stride, side // 2, bias=False),
        torch.randn(2, 48, *size),
    )
    tuned = copy.deepcopy(usual)
    use_matrix_gradients(tuned)
    found, expected = step(tuned, images), step(usual, images)
    assert type(found[0].grad_fn) is not type(expected[0].grad_fn)
    for ours, torchs in zip(found, expected, strict=True):
        assert (ours - torchs).norm() < 1e-5 * torchs.norm()


@pytest.mark.parametrize(
    "unusual",
    [
        {"bias": True},
        {"padding": 0},
        {"stride": (1, 2)},
        {"dilation": 2},
        {"groups": 2},
        {"padding_mode": "reflect"},
    ],
)
def test_other_convolutions_are_left_alone(unusual):
    layer = nn.Conv2d(32, 32, 3, **{"padding": 1, "bias": False} | unusual)
    use_matrix_gradients(layer)
    assert type(layer) is nn.Conv2d


@pytest.mark.parametrize(
    "elsewhere", [{"device": CUDA}, {"half": torch.bfloat16}, {"capability": "AVX512"}]
)
def test_other_hardware_keeps_torchs_gradients(elsewhere, monkeypatch):
    usual = NETWORKS["densenet"]()
    assert new_kinds(usual, chosen(usual, monkeypatch, **elsewhere)) == {PoolFirstTransition}


def test_a_pool_with_weights_for_each_channel_stays_after_its_convolution(monkeypatch):
    usual = NETWORKS["densenet"](aa_layer=timm.layers.BlurPool2d, aa_stem_only=False)
    assert PoolFirstTransition not in new_kinds(usual, chosen(usual, monkeypatch))

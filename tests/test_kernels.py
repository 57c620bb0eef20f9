"""The cheaper training steps, against timm's own. In float64, no ReLU tips the other way."""

import copy

import timm
import torch
from timm.models.densenet import DenseNet

from lesionflow.training.hardware import CPU, choose_kernels, place
from lesionflow.training.kernels import PoolFirstTransition


def tuned_copy(usual):
    tuned = copy.deepcopy(usual)
    choose_kernels(tuned, CPU, None, 224)
    return tuned, set(map(type, tuned.modules())) - set(map(type, usual.modules()))


def step(network, images):
    """The outputs, and the gradients of every weight."""
    outputs = network(images)
    return outputs, *torch.autograd.grad(outputs.sin().sum(), list(network.parameters()))


def test_a_densenet_learns_and_scores_as_timms_own():
    torch.manual_seed(0)
    usual = DenseNet(block_config=(2, 1), num_classes=2).double()
    images = torch.randn(2, 3, 60, 68).double()
    place(usual, CPU)
    tuned, new_kinds = tuned_copy(usual)
    assert new_kinds == {PoolFirstTransition}
    torch.testing.assert_close(step(tuned, images), step(usual, images), rtol=1e-9, atol=1e-9)
    torch.testing.assert_close(tuned.state_dict(), usual.state_dict(), rtol=1e-9, atol=1e-9)
    tuned.load_state_dict(usual.state_dict())
    assert torch.equal(tuned.eval()(images), usual.eval()(images))


def test_a_pool_with_weights_for_each_channel_stays_after_its_convolution():
    usual = DenseNet(block_config=(2, 1), aa_layer=timm.layers.BlurPool2d, aa_stem_only=False)
    assert not tuned_copy(usual)[1]

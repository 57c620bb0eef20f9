import numpy as np
import pytest
import torch
from PIL import Image

from lesionflow.training.augmentation import augmented_input, plain_input
from support import training


def test_flips_are_exact_and_equally_likely():
    torch.manual_seed(0)
    image, recipe = torch.rand(1, 1, 36, 36), training(image_size=32, augmentation={"rotation": 0})
    outputs, plain = (
        augmented_input(image.expand(400, -1, -1, -1), torch.zeros(1, 1, 1), recipe),
        plain_input(image, recipe),
    )
    counts = [
        int(((outputs - plain.flip(axes)).abs().amax(dim=(1, 2, 3)) < 1e-4).sum())
        for axes in [(), (2,), (3,), (2, 3)]
    ]
    assert sum(counts) == 400
    assert min(counts) > 70


def test_rotation_spans_ninety_degrees_each_way_and_uncovers_black():
    torch.manual_seed(0)
    recipe = training(augmentation={"horizontal_flip": 0, "vertical_flip": 0})
    ramp = torch.linspace(1, 2, 256).expand(100, 1, 256, 256)
    outputs = augmented_input(ramp, torch.full((1, 1, 1), -3.0), recipe)[:, 0].numpy()
    angles = np.degrees(
        np.arctan2(
            outputs[:, 150, 112] - outputs[:, 74, 112], outputs[:, 112, 150] - outputs[:, 112, 74]
        )
    )
    assert -90.1 < angles.min() < -80 < 80 < angles.max() < 90.1
    index = np.abs(angles - 45).argmin()
    turned = Image.fromarray(ramp[0, 0].numpy()).rotate(
        -angles[index], Image.Resampling.BILINEAR, fillcolor=-3
    )
    assert outputs[index, 0, 0] == -3
    assert np.quantile(np.abs(outputs[index] - np.asarray(turned)[16:-16, 16:-16]), 0.97) < 1e-3


def augmented(image, **ranges):
    torch.manual_seed(0)
    recipe = training("mdl_iia", image_size=len(image), augmentation=ranges)
    return augmented_input(image.expand(300, 1, -1, -1), torch.zeros(1, 1, 1), recipe)[:, 0]


def spans(draws, limit):
    return (
        draws.abs().max() < 1.02 * limit and draws.min() < -0.9 * limit < 0.9 * limit < draws.max()
    )


def test_gamma_and_gain_span_their_limits_on_the_log_scale():
    grey = torch.full((16, 16), 0.4)
    assert spans((augmented(grey, gamma=0.4)[:, 8, 8].log() / np.log(0.4)).log(), 0.4)
    assert spans((augmented(grey, gain=0.27)[:, 8, 8] / 0.4).log(), 0.27)


def test_scale_and_shift_span_their_limits():
    ramp = (torch.arange(33) / 33).expand(33, 33)
    assert spans(augmented(ramp, shift=0.04)[:, 16, 16] - ramp[16, 16], 0.04)
    scaled = augmented(ramp, scale=0.2)
    assert spans(((scaled[:, 16, 20] - scaled[:, 16, 12]) * 33 / 8).log(), 0.2)


def test_noise_is_added_and_speckle_is_multiplied():
    half_black = torch.cat([torch.zeros(64, 32), torch.full((64, 32), 0.5)], dim=1)
    noisy, speckled = augmented(half_black, noise=0.03), augmented(half_black, speckle=0.2)
    assert noisy[..., :30].std(dim=(1, 2)).max() == pytest.approx(0.03, rel=0.1)
    assert speckled[..., :30].abs().max() == 0
    assert 0.05 < speckled[..., 34:].std(dim=(1, 2)).max() < 0.1


def test_sharpness_both_blurs_and_sharpens():
    stripes = (torch.arange(16) % 2 * 0.2 + 0.4).expand(16, 16)
    contrast = augmented(stripes, sharpness=1).std(dim=(1, 2)) / stripes.std()
    assert contrast.min() < 0.3 and contrast.max() > 1.7


def test_the_per_image_zscore_undoes_gain_and_offset():
    images = torch.rand(2, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    recipe = training("mdl_iia", image_size=16, per_image_zscore=True)
    changed = images * torch.tensor([0.5, 2]).view(2, 1, 1, 1) + 0.1
    expected = plain_input(images, recipe)
    torch.testing.assert_close(plain_input(changed, recipe), expected, atol=1e-3, rtol=0)
    assert expected.std(dim=(1, 2, 3)).tolist() == pytest.approx([1, 1], abs=1e-3)

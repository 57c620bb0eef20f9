"""The lesion finder: a timm backbone, and a small head that draws the lesion."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lesionflow.models.network import MakeTrunk, Network

DEPTHS, CHANNELS = 3, 96
LESION_LOG_ODDS = -2.0  # about one pixel in ten is lesion


def _block(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2)
    return nn.Sequential(convolution, nn.GroupNorm(8, outputs), nn.GELU())


class FinderNetwork(Network):
    """Maps pictures shaped (pictures, 1, height, width) to each pixel's log-odds of lesion."""

    head_rate = 10.0

    def __init__(self, make_trunk: MakeTrunk) -> None:
        super().__init__(["US"], ["US"], make_trunk)  # its one trunk takes any modality
        stages = self.trunks["US"].feature_info[-DEPTHS:]
        self.join = _block(sum(stage["num_chs"] for stage in stages), CHANNELS, 1)
        self.refine = nn.Sequential(
            _block(CHANNELS, CHANNELS, 3),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            _block(CHANNELS, CHANNELS // 2, 3),
        )
        self.head = nn.Conv2d(CHANNELS // 2, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        [(modality, batch)] = self.batches(images)
        finest, *others = self.trunks[modality].forward_intermediates(
            batch, indices=DEPTHS, norm=True, intermediates_only=True
        )
        maps = [finest, *(functional.interpolate(other, finest.shape[2:]) for other in others)]
        odds = self.head(self.refine(self.join(torch.cat(maps, dim=1)))).float() + LESION_LOG_ODDS
        drawn: Tensor = functional.interpolate(odds, images.shape[2:], mode="bilinear")
        return drawn

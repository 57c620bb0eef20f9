"""Attention blocks over feature maps shaped (batch, channels, height, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ChannelSpatialGate(nn.Module):
    """CBAM: a channel gate, then a spatial gate, each fed by a mean and a max pool."""

    def __init__(self, channel_mlp: nn.Module, kernel_size: int) -> None:
        super().__init__()
        self.channel_mlp = channel_mlp
        self.spatial = nn.Conv2d(2, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        pools = torch.stack([features.mean(dim=(2, 3)), features.amax(dim=(2, 3))])
        gated = features * self.channel_mlp(pools).sum(dim=0).sigmoid()[:, :, None, None]
        summary = torch.stack([gated.mean(dim=1), gated.amax(dim=1)], dim=1)
        weighted: Tensor = gated * self.spatial(summary).sigmoid()
        return weighted


def cbam(channels: int) -> ChannelSpatialGate:
    hidden = channels // 16
    mlp = nn.Sequential(
        nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
    )
    return ChannelSpatialGate(mlp, kernel_size=7)


class ResidualGate(ChannelSpatialGate):
    """MDL-IIA's inter-modality gate, whose output is added to its input."""

    def __init__(self, channels: int) -> None:
        hidden = channels // 2
        mlp = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.ReLU()
        )
        super().__init__(mlp, kernel_size=3)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class SelfAttention(nn.Module):
    """One head of unscaled dot-product attention. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 8, 1)
        self.key = nn.Conv2d(channels, channels // 8, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible`, shaped (batch, width), marks the columns that may be attended to."""
        mask = None if visible is None else visible.repeat(1, features.shape[2])[:, None, None]
        query, key, value = (
            project(features).flatten(2).transpose(1, 2).unsqueeze(1)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask, scale=1.0)
        attended = attended.squeeze(1).transpose(1, 2).unflatten(2, features.shape[2:])
        result: Tensor = features + self.gamma.to(attended.dtype) * attended
        return result

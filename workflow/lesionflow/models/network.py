"""What all networks share: one trunk per modality, fed with grey views."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lesionflow.catalog import MODALITY

MakeTrunk = Callable[[], Any]


class Network(nn.Module):
    """Maps images shaped (cases, the study's views, height, width) to class logits.

    Given `present`, shaped (cases, views), it ignores the other views whatever they show.
    """

    head_rate = 1.0  # how much faster than the backbone's last layer the new layers learn

    def __init__(self, study_views: list[str], views: list[str], make_trunk: MakeTrunk) -> None:
        super().__init__()
        self.positions: dict[str, list[int]] = {}
        for view in views:
            self.positions.setdefault(MODALITY[view], []).append(study_views.index(view))
        self.trunks: Any = nn.ModuleDict({modality: make_trunk() for modality in self.positions})
        self.scaling = [(0.0, 1.0)] * 3

    def scale_as_pretrained(self) -> None:
        """Give each channel the mean and deviation that the backbone was pretrained with."""
        published = next(iter(self.trunks.values())).pretrained_cfg
        self.scaling = list(zip(published["mean"], published["std"], strict=True))

    def batches(self, images: Tensor) -> Iterator[tuple[str, Tensor]]:
        """Each modality's views as one three-channel batch, view after view."""
        for modality, positions in self.positions.items():
            grey = torch.cat([images[:, position] for position in positions])
            channels = [(grey - mean) / deviation for mean, deviation in self.scaling]
            yield modality, torch.stack(channels, dim=-1).permute(0, 3, 1, 2)

    def weights_of_views(self, present: Tensor) -> list[Tensor]:
        """For each view in the order of `batches`: 0 if absent, and the others make up for it."""
        weights = present * present.shape[1] / present.sum(dim=1, keepdim=True)
        return [weights[:, position] for each in self.positions.values() for position in each]

    def explained_layer(self, modality: str) -> nn.Module:
        """The last layer whose output still says where in each view something lies."""
        raise NotImplementedError

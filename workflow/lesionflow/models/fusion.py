"""MDL-IIA (Zhang et al. 2023) and its ablations, as one network with switches."""

import torch
from timm.layers import SEModule
from torch import Tensor, nn

from lesionflow.catalog import Fusion
from lesionflow.models.attention import ResidualGate, SelfAttention
from lesionflow.models.network import MakeTrunk, Network

THIRD_STAGE_CHANNELS = 1024
LAST_STAGE_CHANNELS = 2048
GATES = {"none": nn.Identity, "channel_spatial": ResidualGate, "squeeze_excite": SEModule}


def _attention(wanted: bool, channels: int) -> nn.Module:
    return SelfAttention(channels) if wanted else nn.Identity()


class FusionNetwork(Network):
    def __init__(
        self,
        study_views: list[str],
        views: list[str],
        class_count: int,
        make_trunk: MakeTrunk,
        switches: Fusion,
    ) -> None:
        super().__init__(study_views, views, make_trunk)
        self.intra = nn.ModuleDict(
            {
                modality: _attention(switches.intra_attention, THIRD_STAGE_CHANNELS)
                for modality in self.trunks
            }
        )
        self.inter = _attention(switches.inter_attention, LAST_STAGE_CHANNELS)
        stacked = LAST_STAGE_CHANNELS * len(views)
        self.gate = GATES[switches.gate](stacked)
        self.head = nn.Sequential(
            nn.Linear(stacked, 512), nn.ReLU(), nn.Dropout(0.3), nn.Linear(512, class_count)
        )

    def forward(self, images: Tensor) -> Tensor:
        cases = len(images)
        maps: list[Tensor] = []
        for modality, batch in self.batches(images):
            trunk = self.trunks[modality]
            stem = trunk.maxpool(trunk.act1(trunk.bn1(trunk.conv1(batch))))
            third = trunk.layer3(trunk.layer2(trunk.layer1(stem)))
            attended = _side_by_side(self.intra[modality], _by_view(third, cases))
            maps += _by_view(trunk.layer4(torch.cat(attended)), cases)
        stacked = torch.cat(_side_by_side(self.inter, maps), dim=1)
        logits: Tensor = self.head(self.gate(stacked).mean(dim=(2, 3)))
        return logits

    def explained_layer(self, modality: str) -> nn.Module:
        layer: nn.Module = self.trunks[modality].layer4
        return layer


def _by_view(maps: Tensor, cases: int) -> list[Tensor]:
    """Split with channels last, or the gradient returns in a layout that slows the whole trunk."""
    return [view.movedim(-1, 1) for view in maps.movedim(1, -1).split(cases)]


def _side_by_side(attention: nn.Module, maps: list[Tensor]) -> list[Tensor]:
    """Attend over maps joined along their width, and part them again."""
    return list(attention(torch.cat(maps, dim=3)).chunk(len(maps), dim=3))

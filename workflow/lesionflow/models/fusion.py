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

    def forward(self, images: Tensor, present: Tensor | None = None) -> Tensor:
        cases = len(images)
        weights = None if present is None else self.weights_of_views(present)
        maps: list[Tensor] = []
        for modality, batch in self.batches(images):
            trunk = self.trunks[modality]
            stem = trunk.maxpool(trunk.act1(trunk.bn1(trunk.conv1(batch))))
            third = trunk.layer3(trunk.layer2(trunk.layer1(stem)))
            own = weights and weights[len(maps) : len(maps) + len(self.positions[modality])]
            attended = _side_by_side(self.intra[modality], _by_view(third, cases), own)
            maps += _by_view(trunk.layer4(torch.cat(attended)), cases)
        maps = _side_by_side(self.inter, maps, weights)
        if weights:
            maps = [m * w.to(m.dtype).view(-1, 1, 1, 1) for m, w in zip(maps, weights, strict=True)]
        logits: Tensor = self.head(self.gate(torch.cat(maps, dim=1)).mean(dim=(2, 3)))
        return logits

    def explained_layer(self, modality: str) -> nn.Module:
        layer: nn.Module = self.trunks[modality].layer4
        return layer


def _by_view(maps: Tensor, cases: int) -> list[Tensor]:
    """Split with channels last, or the gradient returns in a layout that slows the whole trunk."""
    return [view.movedim(-1, 1) for view in maps.movedim(1, -1).split(cases)]


def _side_by_side(
    attention: nn.Module, maps: list[Tensor], weights: list[Tensor] | None
) -> list[Tensor]:
    """Attend over maps joined along their width, and part them again."""
    given = [torch.cat(maps, dim=3)]
    if weights and isinstance(attention, SelfAttention):
        visible = torch.stack(weights, dim=1) > 0
        # A case without this whole modality still needs something to attend to; it is masked later.
        visible |= ~visible.any(dim=1, keepdim=True)
        given.append(visible.repeat_interleave(maps[0].shape[3], dim=1))
    return list(attention(*given).chunk(len(maps), dim=3))

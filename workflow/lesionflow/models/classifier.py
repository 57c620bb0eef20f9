"""A timm backbone with a linear head. Several views are pooled apart, then joined."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lesionflow.models.attention import cbam
from lesionflow.models.network import MakeTrunk, Network


class Classifier(Network):
    def __init__(
        self, views: list[str], class_count: int, make_trunk: MakeTrunk, with_cbam: bool
    ) -> None:
        super().__init__(views, views, make_trunk)
        trunk = next(iter(self.trunks.values()))
        self.gates = nn.ModuleDict(
            {name: cbam(trunk.num_features) if with_cbam else nn.Identity() for name in self.trunks}
        )
        self.binary = class_count == 2
        self.head = nn.Linear(
            trunk.head_hidden_size * len(views), 1 if self.binary else class_count
        )

    def forward(self, images: Tensor, present: Tensor | None = None) -> Tensor:
        pooled: list[Tensor] = []
        for modality, batch in self.batches(images):
            trunk = self.trunks[modality]
            features = self.gates[modality](trunk.forward_features(batch))
            pooled += trunk.forward_head(features, pre_logits=True).split(len(images))
        if present is not None:
            weights = self.weights_of_views(present)
            pooled = [view * weight[:, None] for view, weight in zip(pooled, weights, strict=True)]
        logits: Tensor = self.head(torch.cat(pooled, dim=1))
        # Beside a logit fixed at 0, softmax is the sigmoid and cross-entropy is binary.
        return functional.pad(logits, (1, 0)) if self.binary else logits

    def explained_layer(self, modality: str) -> nn.Module:
        trunk = self.trunks[modality]
        if getattr(trunk, "cls_token", None) is None or not hasattr(trunk, "blocks"):
            return self.gates[modality]
        # After a transformer's last block, patches no longer reach the class token.
        layer: nn.Module = trunk.blocks[-1].norm1
        return layer

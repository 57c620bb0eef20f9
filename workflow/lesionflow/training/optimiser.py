"""Adam, its parameter groups and its learning-rate schedule."""

import math
from typing import Any

import torch
from timm.models import group_parameters
from timm.optim import param_groups_layer_decay

from lesionflow.files import Json
from lesionflow.models.network import Network


def _freeze(trunk: Any, blocks: int) -> None:
    """timm numbers a backbone's stem 0, and its blocks from 1."""
    depths = group_parameters(trunk, trunk.group_matcher(coarse=False), reverse=True)
    for name, parameter in trunk.named_parameters():
        parameter.requires_grad_(depths[name] > blocks)


def build_optimiser(network: Network, training: Json) -> torch.optim.Optimizer:
    """Fused AdamW, which is plain Adam when `weight_decay` is 0."""
    if training["frozen_blocks"]:
        for trunk in network.trunks.values():
            _freeze(trunk, training["frozen_blocks"])
    groups: list[Json] = [{"params": list(network.parameters())}]
    if training["layer_decay"] < 1:
        pretrained = set(network.trunks.parameters())
        new = [p for p in network.parameters() if p not in pretrained]
        groups = [{"params": new, "lr_scale": network.head_rate}]
        for trunk in network.trunks.values():
            groups += param_groups_layer_decay(
                trunk,
                weight_decay=training["weight_decay"],
                no_weight_decay_list=getattr(trunk, "no_weight_decay", tuple)(),
                layer_decay=training["layer_decay"],
            )
    return torch.optim.AdamW(
        groups, training["learning_rate"], weight_decay=training["weight_decay"], fused=True
    )


def learning_rate(training: Json, epoch: int, step: int, steps_per_epoch: int) -> float:
    """The rate at one step. Epochs and steps count from 0."""
    rate: float = training["learning_rate"]
    if training["schedule"] == "step":
        return rate * float(training["step_factor"] ** (epoch // training["step_epochs"]))
    if training["schedule"] == "cosine":
        done: float = (epoch + (step + 0.5) / steps_per_epoch) / training["epochs"]
        warmed = done / training["warmup"] if training["warmup"] else 1.0
        return rate * min(warmed, (1 + math.cos(math.pi * done)) / 2)
    return rate


def set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate * group.get("lr_scale", 1.0)

"""Cheaper ways to the same training step, equal up to rounding.

A layer keeps its weights and their names, and scores cases just as timm's own does.
"""

from timm.models.densenet import DenseTransition
from torch import Tensor, nn


class PoolFirstTransition(DenseTransition):
    """A mean and a 1 x 1 convolution commute, and the mean leaves a quarter of the positions."""

    def forward(self, input: Tensor) -> Tensor:
        norm, convolve, pool = self
        first, second = (pool, convolve) if self.training else (convolve, pool)
        output: Tensor = second(first(norm(input)))
        return output


def pool_before_convolving(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is DenseTransition and type(layer.pool) is nn.AvgPool2d:
            layer.__class__ = PoolFirstTransition

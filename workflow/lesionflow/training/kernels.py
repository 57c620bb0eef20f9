"""Cheaper ways to the same training step, equal up to rounding.

A layer keeps its weights and their names, and scores cases just as timm's own does.
"""

from typing import Any

import torch
from timm.models.densenet import DenseTransition
from torch import Tensor, nn
from torch.nn import functional

# Winograd's F(4, 3) (Lavin and Gray 2016) makes 4 outputs of a 3-tap filter with 6 products.
WINDOW = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
TAPS_IN_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
TILE = [[1, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]]
# Below these, rearranging the numbers costs more than it saves.
FEWEST_CHANNELS, SMALLEST_SIDE = 32, 7


def _patches(maps: Tensor, side: int, step: int, padding: tuple[int, ...]) -> Tensor:
    """A view shaped (images, patches down, patches across, side, side, channels)."""
    padded = functional.pad(maps, padding) if any(padding) else maps
    return padded.unfold(2, side, step).unfold(3, side, step).movedim(1, -1)


def _tiles(maps: Tensor, margin: int) -> Tensor:
    """Tiles of 4 x 4 with a margin, shaped (place in the tile, tiles x channels)."""
    height, width = maps.shape[2:]
    padding = (margin, margin + -width % 4, margin, margin + -height % 4)
    tiles = _patches(maps, 4 + 2 * margin, 4, padding)
    return tiles.permute(3, 4, 0, 1, 2, 5).flatten(2).flatten(0, 1)


def _join(tiles: Tensor, shape: torch.Size) -> Tensor:
    """Undoes `_tiles` without a margin."""
    images, channels, height, width = shape
    grid = tiles.view(4, 4, images, (height + 3) // 4, -1, channels).permute(2, 3, 0, 4, 1, 5)
    return grid.flatten(1, 2).flatten(2, 3)[:, :height, :width].contiguous().movedim(-1, 1)


def _winograd_gradients(gradient: Tensor, maps: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Both gradients of a 3 x 3 convolution with stride 1, in a quarter of the products."""
    outputs, inputs = weight.shape[:2]
    lines = map(maps.new_tensor, (WINDOW, TAPS_IN_24THS, TILE))
    window, taps, tile = (torch.kron(line, line) for line in lines)
    taps = taps.flip(1) / 24**2  # a gradient meets the filter turned round

    slopes = (window @ _tiles(gradient, 1)).view(36, -1, outputs)
    filters = (taps @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, outputs, inputs)
    of_maps = _join(tile.T @ (slopes @ filters).flatten(1), maps.shape)
    values = (tile @ _tiles(maps, 0)).view(36, -1, inputs)
    of_weight = taps.T @ (slopes.mT @ values).flatten(1)
    return of_maps, of_weight.view(3, 3, outputs, inputs).permute(2, 3, 0, 1)


def _direct_gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, stride: int
) -> tuple[Tensor, Tensor]:
    """torch's gradient of the maps, and that of the weight as one matrix product."""
    side = weight.shape[-1]
    of_maps, _, _ = torch.ops.aten.convolution_backward(
        gradient,
        maps,
        weight,
        None,
        [stride],
        [side // 2],
        [1],
        False,
        [0],
        1,
        [True, False, False],
    )
    patches = _patches(maps, side, stride, (side // 2,) * 4)
    of_weight = torch.tensordot(gradient.movedim(1, -1), patches, ([0, 1, 2], [0, 1, 2]))
    return of_maps, of_weight.movedim(-1, 1)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(maps, weight)
        context.stride = stride
        return functional.conv2d(maps, weight, None, stride, weight.shape[-1] // 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        maps, weight = context.saved_tensors
        if (weight.shape[-1], context.stride) == (3, 1):
            return *_winograd_gradients(gradient, maps, weight), None
        return *_direct_gradients(gradient, maps, weight, context.stride), None


class MatrixGradientConvolution(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if min(input.shape[2:]) < SMALLEST_SIDE:
            return super().forward(input)
        output: Tensor = _Convolve.apply(input, self.weight, self.stride[0])  # type: ignore[no-untyped-call]
        return output


def use_matrix_gradients(network: nn.Module) -> None:
    """For float32 only: Winograd's transforms would magnify the rounding of a shorter format."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.padding) in [((1, 1), (0, 0)), ((3, 3), (1, 1))]
            and layer.stride in [(1, 1), (2, 2)]
            and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
            and layer.bias is None
            and min(layer.in_channels, layer.out_channels) >= FEWEST_CHANNELS
        ):
            layer.__class__ = MatrixGradientConvolution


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

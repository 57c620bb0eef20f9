"""Finds colour flow and elastograms in ultrasound, whatever the header says.

B-mode has colour too. A tint is one colour for each brightness; text, boxes and calipers are thin;
logos, body marks and banners keep to the rim. An overlay is what is left.
"""

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
LEAST_SHARE = 0.008  # of the picture; flow of 1% loses its thinnest parts on the way
LEAST_COLOUR = 0.2  # as the gap between the strongest and the weakest channel
STRONGEST_TINT = 0.55
NEARLY_GREY, LEAST_GREY_SHARE = 0.05, 0.02
BRIGHTNESS_STEPS, SMOOTHED_STEPS = 32, 7
WORKING_SIZE = 512
STROKE_PIXELS, STROKE_SHARE = 5, 1 / 130  # a stroke is thinner; the share is of the longer side
RIM, CORNER = 0.12, 0.25  # of each side


def _spread(colours: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colours, -1, 0)  # far quicker than reducing along a short axis
    return np.asarray(
        np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    )


def has_overlay(colours: np.ndarray, white: float) -> bool:
    """`colours` is an RGB picture, in which `white` is the largest value."""
    step = max(round(max(colours.shape[:2]) / WORKING_SIZE), 1)
    colours = colours[::step, ::step]
    spread = _spread(colours) / np.float32(white)
    coloured = spread > LEAST_COLOUR
    if coloured.mean() < LEAST_SHARE:
        return False
    colours = colours / np.float32(white)
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    shown = np.abs(colours - np.median(border, axis=0)) @ np.ones(3) > 0.05  # not the backdrop
    middle = _middle(*coloured.shape)
    tissue = shown & middle
    tissue &= _may_be_tint(colours, spread, shown, tissue)
    strength = _spread(colours - _tint(colours, tissue)) if tissue.any() else spread
    strength *= coloured & shown
    return _patch_area(strength, _has_flow_hue(colours), middle) >= LEAST_SHARE * int(spread.size)


def _middle(height: int, width: int) -> np.ndarray:
    down, across = ((np.arange(size) + 0.5) / size for size in (height, width))
    y, x = np.minimum(down, 1 - down)[:, None], np.minimum(across, 1 - across)
    return np.asarray((np.minimum(x, y) > RIM) & (np.maximum(x, y) > CORNER))


def _tint(colours: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """For each pixel, the usual colour of tissue that is as bright, less its grey."""
    from scipy.ndimage import median_filter

    grey = colours @ LUMA
    steps = np.rint(grey * BRIGHTNESS_STEPS).astype(int)
    sample, sampled_steps = (colours - grey[..., None])[tissue], steps[tissue]
    present = np.unique(sampled_steps)
    usual = np.array([np.median(sample[sampled_steps == step], axis=0) for step in present])
    # An overlay can outnumber tissue at a few brightnesses, but a tint changes smoothly.
    usual = median_filter(usual, size=(SMOOTHED_STEPS, 1), mode="mirror")
    # It can also be brighter or darker than all tissue, but a tint shows in the bulk of it too.
    brightness = np.maximum(present, 1) / BRIGHTNESS_STEPS
    dark, median = np.quantile(sampled_steps, [0.2, 0.5], method="nearest")
    saturation = (_spread(usual) / brightness)[(dark <= present) & (present <= median)].max()
    most = LEAST_COLOUR / 2 + 2 * saturation * brightness
    usual *= (most / np.maximum(_spread(usual), most))[:, None]
    every = np.arange(steps.max() + 1)
    curve = np.stack([np.interp(every, present, channel) for channel in usual.T], axis=-1)
    return np.asarray(curve[steps])


def _may_be_tint(
    colours: np.ndarray, spread: np.ndarray, shown: np.ndarray, tissue: np.ndarray
) -> np.ndarray:
    """Strong colour is a tint only in much of the tissue, and where none of it is grey."""
    is_weak = spread < STRONGEST_TINT
    is_grey = shown & (spread < NEARLY_GREY) & (np.abs(colours @ LUMA - 0.5) < 0.4)
    if is_grey.mean() > LEAST_GREY_SHARE:
        return np.asarray(is_weak & ~_is_pure_blue(colours))
    return np.asarray(is_weak | ((tissue & ~is_weak).sum() > tissue.sum() / 4))


def _is_pure_blue(colours: np.ndarray) -> np.ndarray:
    """As soft tissue is in an elastogram, which may fill the middle. A blue tint has more green."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return np.asarray((blue - green > LEAST_COLOUR) & (np.abs(green - red) < (blue - green) / 5))


def _has_flow_hue(colours: np.ndarray) -> np.ndarray:
    """Flow is mostly red, orange or blue, and annotations mostly yellow, green or cyan."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return np.asarray(np.maximum(red, blue) - green > LEAST_COLOUR)


def _patch_area(strength: np.ndarray, has_flow_hue: np.ndarray, middle: np.ndarray) -> int:
    """How many pixels lie in patches of colour that are neither strokes nor on the rim."""
    from scipy import ndimage

    stroke = max(round(max(strength.shape) * STROKE_SHARE), STROKE_PIXELS)
    # JPEG smears a stroke's colour, so its faint halo must not count towards its thickness.
    coloured = strength > np.maximum(ndimage.maximum_filter(strength, 5) / 2, LEAST_COLOUR)
    cores = ndimage.minimum_filter(coloured, stroke) & ndimage.maximum_filter(has_flow_hue, stroke)
    cores |= ndimage.minimum_filter(coloured, 2 * stroke)
    patches, _ = ndimage.label(ndimage.maximum_filter(cores, 2 * stroke + 1) & coloured)
    areas = np.bincount(patches.ravel())
    inside = np.bincount(patches[middle], minlength=len(areas))
    return int(areas[1:][inside[1:] > areas[1:] / 3].sum())

"""Opens a mask of any format as one number for each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from lesionflow.images.pictures import frame_index, is_dicom, load_stored, open_frame

OPAQUE = 0xFF000000


@dataclass(frozen=True)
class Mask:
    """`codes` holds a number for each pixel: its value, or if `is_colour` its four RGBA bytes."""

    codes: np.ndarray
    is_colour: bool
    palette: Sequence[int] = ()
    is_lossy: bool = False

    def channels(self, codes: np.ndarray) -> np.ndarray:
        """Values that can be compared by distance. A colour fades with its opacity."""
        if not self.is_colour:
            return codes[..., None].astype(np.float32)
        rgba = codes.astype("<u4")[..., None].view(np.uint8).astype(np.float32)
        return np.concatenate([rgba[..., :3] * rgba[..., 3:] / 255, rgba[..., 3:]], axis=-1)

    def name(self, code: float) -> str:
        if not self.is_colour:
            return f"{code:g}"
        rgb = int(code).to_bytes(4, "little")[:3]
        return str(rgb[0]) if len(set(rgb)) == 1 else f"#{rgb.hex()}"

    def meanings(self, name: str) -> list[int]:
        """The codes that a label in the config may stand for."""
        if name.startswith("#"):
            colours = [bytes.fromhex(name[1:])]
        else:
            number = int(name)
            if not self.is_colour:
                return [number]
            colours = [bytes(self.palette[3 * number : 3 * number + 3])]
            colours += [bytes([number] * 3)] if number < 256 else []
        return [int.from_bytes(c, "little") | OPAQUE for c in colours if c and self.is_colour]


def _coloured(image: Image.Image) -> Mask:
    codes = np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
    is_clear = codes < 2**24
    # Some programs leave alpha at 0 throughout, and mean nothing by it.
    codes = codes | np.uint32(OPAQUE) if is_clear.all() else np.where(is_clear, 0, codes)
    return Mask(codes, True, image.getpalette() or ())


def open_mask(path: str, frame: str) -> tuple[Mask, int]:
    """A mask of several frames is read at its image's frame."""
    if is_dicom(path):
        from lesionflow.images.dicom import frame_count, read_dataset
        from lesionflow.images.display import stored_frame

        dataset = read_dataset(path)
        count = frame_count(dataset)
        values = stored_frame(path, dataset, frame_index(frame if count > 1 else "", count))
        return _coloured(Image.fromarray(values)) if values.ndim == 3 else Mask(values, False), 1
    with open_frame(path, frame, or_only=True) as image:
        stored, orientation = load_stored(image)
        is_grey = stored.mode in ("1", "L", "F") or stored.mode.startswith("I")
        plain = stored.convert("L") if stored.mode == "1" else stored
        mask = Mask(np.asarray(plain), False) if is_grey else _coloured(stored)
        return replace(mask, is_lossy=image.format == "JPEG"), orientation

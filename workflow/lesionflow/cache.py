"""The array format: square grey images stacked in one memory-mapped `.npy` file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lesionflow.errors import UserError
from lesionflow.files import Json, atomic

WHITE = 65535  # decoded images are uint16, whatever their source's depth


class DamagedArrayError(UserError):
    """The file at `path` is not the whole array that was written there."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)  # so that it can pass between processes
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged. The same command will build it anew."


@contextmanager
def array_writer(
    path: Path, shape: tuple[int, ...], dtype: DTypeLike
) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends images, so memory does not grow with their number."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with atomic(path) as partial, partial.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        yield lambda images: stream.write(np.ascontiguousarray(images, dtype).data)


def open_array(path: Path) -> np.ndarray:
    """Map a file, once its header and its length agree."""
    try:
        array: np.memmap = np.lib.format.open_memmap(path, "r")
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise DamagedArrayError(path) from error
    if array.offset + array.nbytes != path.stat().st_size:
        raise DamagedArrayError(path)
    return array


def read_rows(path: Path, rows: np.ndarray) -> np.ndarray:
    """Copy out some images. The map is dropped at once, so its pages do not pile up."""
    return np.asarray(open_array(path)[rows])


def centre_crop(images: Any, size: int) -> Any:
    """The middle of arrays or tensors whose last two axes are a square picture."""
    border = (images.shape[-1] - size) // 2
    return images[..., border : border + size, border : border + size]


def normalise(decoded: np.ndarray, statistics: Json, method: str) -> np.ndarray:
    """Scale decoded images with one modality's training statistics."""
    unit = decoded.astype(np.float32) / WHITE
    if method == "zscore":
        scaled = (unit - statistics["mean"]) / statistics["std"]
    else:
        scaled = ((unit - statistics["min"]) / (statistics["max"] - statistics["min"])).clip(0, 1)
    return np.asarray(scaled, np.float16)

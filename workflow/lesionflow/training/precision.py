"""The number formats in which a network trains. Reported scores are always plain float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Precision:
    name: str
    half: torch.dtype | None = None
    tf32: bool = False

    @property
    def validates_mixed(self) -> bool:
        """Not in float16, which overflows while batch normalisation's averages still lag."""
        return self.half == torch.bfloat16


FLOAT32 = Precision("float32")
TF32 = Precision("TF32", tf32=True)
BFLOAT16 = Precision("bfloat16 mixed", torch.bfloat16)
FLOAT16 = Precision("float16 mixed", torch.float16)


def choose_precision(setting: str, device: torch.device) -> Precision:
    """Emulated bfloat16 is slower than float32, so only hardware support counts."""
    if device.type != "cuda":
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return BFLOAT16 if native and setting == "auto" else FLOAT32
    if torch.cuda.is_bf16_supported(including_emulation=False):  # the same cards have TF32
        return BFLOAT16 if setting == "auto" else TF32
    return FLOAT16 if setting == "auto" else FLOAT32


@contextmanager
def allow_tf32(allowed: bool) -> Iterator[None]:
    """TF32 rounds a GPU's float32 products to 10 bits. torch allows it in convolutions unasked."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32
    matmul.allow_tf32 = cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before

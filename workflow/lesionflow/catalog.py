"""The names of views, cohorts and models, as data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

MODALITY = {"MLO": "MG", "CC": "MG", "US": "US"}
INTERNAL_COHORTS = ("train", "validation", "test")
CASE = ["hospital", "patient_id", "case_id"]
UNKNOWN_DEVICE = "unknown"
CASES_OF_EACH_KIND, MOST_EMBEDDED = 4, 240  # on the page of heat maps, and in its embedding
TIMM_PREFIX = "timm:"
SELF_SUPERVISED = "was pretrained without labels on LVD-142M, not on ImageNet"


@dataclass(frozen=True)
class Fusion:
    """The switches of the multi-modal network."""

    intra_attention: bool = False
    inter_attention: bool = False
    gate: Literal["none", "channel_spatial", "squeeze_excite"] = "none"


@dataclass(frozen=True)
class Architecture:
    backbone: str
    size_multiple: int = 1
    cbam: bool = False
    fusion: Fusion | None = None
    modalities: tuple[str, ...] = ("MG", "US")
    caveat: str = ""
    gflops: float = 10  # a rough cost of one 224 px image, for cluster requests only

    def views(self, study_views: Sequence[str]) -> list[str]:
        """The study's views that this model looks at."""
        return [view for view in study_views if MODALITY[view] in self.modalities]


def _fused(fusion: Fusion, modalities: tuple[str, ...] = ("MG", "US")) -> Architecture:
    return Architecture("resnet50.tv_in1k", 32, fusion=fusion, modalities=modalities)


MODELS = {
    "resnet50": Architecture("resnet50.tv_in1k"),
    "mobilenet_v3": Architecture("mobilenetv3_large_100.ra_in1k", gflops=4),
    "vit": Architecture(
        "vit_base_patch16_224.augreg2_in21k_ft_in1k",
        16,
        caveat="was pretrained on ImageNet-21k as well as on ImageNet-1k",
        gflops=35,
    ),
    "densenet121": Architecture("densenet121.tv_in1k"),
    "densenet121_cbam": Architecture("densenet121.tv_in1k", cbam=True),
    "dinov2_small": Architecture("vit_small_patch14_dinov2.lvd142m", 14, caveat=SELF_SUPERVISED),
    "dinov2_base": Architecture(
        "vit_base_patch14_dinov2.lvd142m", 14, caveat=SELF_SUPERVISED, gflops=45
    ),
    "us_resnet50": _fused(Fusion(), ("US",)),
    "mg_resnet50": _fused(Fusion(), ("MG",)),
    "multi_resnet50": _fused(Fusion()),
    "multi_resnet50_se": _fused(Fusion(gate="squeeze_excite")),
    "mulr_inter_sa": _fused(Fusion(inter_attention=True)),
    "mulr_ii_sa": _fused(Fusion(intra_attention=True, inter_attention=True)),
    "mulr_inter_csa": _fused(Fusion(gate="channel_spatial")),
    "mdl_iia": _fused(Fusion(intra_attention=True, inter_attention=True, gate="channel_spatial")),
}
# The commit on the hub that holds each backbone's weights, so that no study starts from others.
REVISIONS = {
    "resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "vit_base_patch16_224.augreg2_in21k_ft_in1k": "063c6c38a5d8510b2e57df480445e94b231dad2c",
    "densenet121.tv_in1k": "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
    "vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
}


def architecture(model: str) -> Architecture:
    if model.startswith(TIMM_PREFIX):
        return Architecture(model.removeprefix(TIMM_PREFIX))
    return MODELS[model]


def probability_columns(classes: list[str]) -> list[str]:
    return [f"p_{name}" for name in classes]

"""What readers see in place of the config's keys. A study's `names` overrule every default."""

from collections.abc import Mapping
from dataclasses import dataclass

from lesionflow.catalog import TIMM_PREFIX
from lesionflow.config.study import CROSS_VALIDATION
from lesionflow.report.wording import capitalised

MODELS = {
    "resnet50": "ResNet-50",
    "mobilenet_v3": "MobileNetV3",
    "vit": "Vision Transformer",
    "densenet121": "DenseNet-121",
    "densenet121_cbam": "DenseNet-121 with attention",
    "dinov2_small": "DINOv2 small",
    "dinov2_base": "DINOv2 base",
    "us_resnet50": "Ultrasound ResNet-50",
    "mg_resnet50": "Mammography ResNet-50",
    "multi_resnet50": "Multimodal ResNet-50",
    "multi_resnet50_se": "Multimodal ResNet-50 with SE",
    "mulr_inter_sa": "MulR-interSA",
    "mulr_ii_sa": "MulR-iiSA",
    "mulr_inter_csa": "MulR-interCSA",
    "mdl_iia": "MDL-IIA",
    "clinical only": "Clinical only",
    "clinical + image": "Clinical + image",
    "panel": "Panel",
}
COLUMNS = {
    **{name: name.upper() for name in ("til", "er", "pr", "her2", "ish", "bmi")},
    **dict.fromkeys(["birads", "bi_rads"], "BI-RADS"),
    "ki67": "Ki-67",
    "pcr": "pCR",
}
COHORTS = {
    "train": "Training",
    "validation": "Internal validation",
    "test": "Internal test",
    CROSS_VALIDATION: "Cross-validation",
}
VIEWS = {"US": "ultrasound", "MLO": "MLO mammography", "CC": "CC mammography"}
ENSEMBLE = " ensemble"


@dataclass(frozen=True)
class Names:
    given: Mapping[str, str]

    def model(self, key: str) -> str:
        """Also of an ensemble, another study's model, or a reader."""
        if key in self.given:
            return self.given[key]
        if key.endswith(ENSEMBLE):
            return self.model(key.removesuffix(ENSEMBLE)) + ENSEMBLE
        study, _, model = key.rpartition("/")
        if study and (model in MODELS or model.startswith(TIMM_PREFIX)):
            return f"{self.model(model)} of the study {study}"
        if key.startswith(TIMM_PREFIX):
            return key.removeprefix(TIMM_PREFIX)
        return MODELS.get(key) or self.column(key)

    def hospital(self, key: str) -> str:
        return self.given.get(key, capitalised(key.replace("_", " ")))

    def column(self, key: str) -> str:
        words = (COLUMNS.get(word.lower(), word) for word in key.split("_"))
        return self.given.get(key, COLUMNS.get(key.lower(), " ".join(words)))

    def variable(self, key: str) -> str:
        """A column, at the start of a table's row."""
        name = self.column(key)
        return capitalised(name) if name.split(" ")[0].islower() else name

    def label(self, key: str) -> str:
        """A class."""
        return self.column(key)

    def cohort(self, key: str) -> str:
        return COHORTS.get(key) or f"{self.hospital(key)} (external)"

    def the_cohort(self, key: str) -> str:
        """As it follows "in"."""
        if key in COHORTS:
            return key if key == CROSS_VALIDATION else f"the {COHORTS[key].lower()} cohort"
        return f"the external cohort {self.hospital(key)}"

"""Recipes: named defaults for a study, which its own keys override."""

from lesionflow.config.base import VIEWS_PRESENT
from lesionflow.files import Json

SUBTYPES = ["Luminal A", "Luminal B", "HER2-enriched", "Triple-negative"]
DEFAULT_RECIPE = "robust"

RECIPES: dict[str, Json] = {
    "til": {
        "models": ["resnet50", "mobilenet_v3", "vit", "densenet121", "densenet121_cbam"],
        "training": {
            "epochs": 60,
            "image_size": 224,
            "centre_crop": 224 / 256,
            "normalisation": "zscore",
            "augmentation": {"horizontal_flip": 0.5, "vertical_flip": 0.5, "rotation": 90},
            "learning_rate": 1e-4,
            "keep_from_last": 1 / 3,
        },
    },
    "mdl_iia": {
        "models": ["mdl_iia"],
        "views": ["MLO", "CC", "US"],
        "crop": "lesion",
        "split": {"test": 0.2, "validation": 0.2},
        "training": {
            "epochs": 200,
            "batch_size": 32,
            "image_size": 256,
            "learning_rate": 1e-3,
            "schedule": "step",
            "select_by": "f1",
        },
    },
    "robust": {
        "models": ["dinov2_small"],
        "training": {
            "epochs": 8,
            "image_size": 224,
            "centre_crop": 0.875,
            "backbone_scaling": True,
            "orient_mammograms": True,
            "augmentation": {
                "horizontal_flip": 0.5,
                "rotation": 15,
                "scale": 0.2,
                "shift": 0.04,
                "gamma": 0.4,
                "gain": 0.27,
            },
            "learning_rate": 1e-4,
            "schedule": "cosine",
            "warmup": 0.1,
            "weight_decay": 0.05,
            "layer_decay": 0.8,
            "gradient_clip": 1.0,
            "keep_from_last": 0,
            "score_mirrored": True,
        },
    },
}

DROP_VIEWS = 0.2


def overlay(defaults: Json, given: Json) -> Json:
    merged = dict(defaults)
    for key, value in given.items():
        both_nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both_nested else value
    return merged


RECIPES["quick"] = overlay(
    RECIPES["robust"], {"training": {"epochs": 6, "image_size": 112, "frozen_blocks": 6}}
)
FINDER = {
    "model": "dinov2_small",
    "training": overlay(
        RECIPES["robust"]["training"],
        {
            "batch_size": 8,
            "centre_crop": 1,
            "frozen_blocks": 6,
            "augmentation": {"rotation": 10, "scale": 0.4, "shift": 0.1},
        },
    ),
}


def with_defaults(given: Json, recipe: str) -> Json:
    """A study's keys, over its recipe's and over those that follow from its other keys."""
    study = overlay(RECIPES[recipe] | {"recipe": recipe}, given)
    views, training = study.get("views", "US"), study["training"]
    has_views = isinstance(views, list) and len(views) > 1
    if not isinstance(training, dict):
        return study
    follows: Json = {}
    if has_views and study.get("missing_views") == "keep":
        follows["training"] = {"drop_views": DROP_VIEWS}
        groups = study.get("subgroups", [])
        if isinstance(groups, list) and VIEWS_PRESENT not in str(groups):
            study["subgroups"] = [*groups, VIEWS_PRESENT]
    if study.get("crop") != "found":
        if study.get("finder") is not None:
            raise ValueError("`finder` needs `crop: found`; set that, or remove `finder`")
        return overlay(follows, study)
    shared = {key: training[key] for key in ("pretrained", "precision") if key in training}
    # Every combination of the views' windows is scored, which would take up to 8 times as long.
    follows["finder"] = overlay(FINDER, {"training": shared, "windows": 1 if has_views else 2})
    return overlay(follows, study | {"finder": study.get("finder") or {}})

"""Recipes: named defaults for a study, which its own keys override."""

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


def overlay(defaults: Json, given: Json) -> Json:
    merged = dict(defaults)
    for key, value in given.items():
        both_nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both_nested else value
    return merged


RECIPES["quick"] = overlay(
    RECIPES["robust"], {"training": {"epochs": 6, "image_size": 112, "frozen_blocks": 6}}
)

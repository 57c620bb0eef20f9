import ast
import re
import sys

import pytest

from support import ROOT

PACKAGE = ROOT / "workflow/lesionflow"
MODULES = sorted(PACKAGE.rglob("*.py"))
LAYERS = [
    {"__main__", "cli"},
    {"pipeline", "inference"},
    {"report", "tracking"},
    {"finding"},
    {"evaluation"},
    {"cohorts"},
    {"images"},
    {"sheets"},
    {"config"},
    {"training"},
    {"models"},
    {"archive"},
    {"schema", "sources"},
    {"metrics", "cache", "catalog", "folders"},
    {"files", "errors", "__init__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
# huggingface_hub comes with timm, and typing_extensions with torch.
ON_A_BARE_GPU_MACHINE = {
    "torch",
    "torchvision",
    "timm",
    "huggingface_hub",
    "safetensors",
    "numpy",
    "pandas",
    "pyarrow",
    "sklearn",
    "tqdm",
    "typing_extensions",
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_run_one_way(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    inside = {name.split(".")[1] for name in imports(path) if name.startswith("lesionflow.")} - {
        own
    }
    outside = (
        {name.split(".")[0] for name in imports(path)} - sys.stdlib_module_names - {"lesionflow"}
    )
    assert all(RANK[name] > RANK[own] for name in inside if (own, name) != ("__main__", "cli"))
    assert "snakemake" not in outside
    assert own == "tracking" or "mlflow" not in outside
    if RANK[own] >= RANK["training"]:
        assert outside <= ON_A_BARE_GPU_MACHINE
    if own in ("evaluation", "cohorts", "images", "sheets", "config", "archive"):
        assert not {"training", "models", "torch"} & (inside | outside)


def test_no_source_file_is_long():
    assert [path.name for path in MODULES if len(path.read_text().splitlines()) > 220] == []


def test_every_import_of_the_package_is_one_that_the_code_hash_follows():
    unseen = re.compile(
        r"^\s*(import lesionflow|from \.|from lesionflow import (?!__version__))", re.MULTILINE
    )
    assert [path.name for path in MODULES if unseen.search(path.read_text())] == []
    named = {name for path in MODULES for name in imports(path) if name.startswith("lesionflow.")}
    assert [
        name for name in named if not (PACKAGE.parent / f"{name.replace('.', '/')}.py").exists()
    ] == []

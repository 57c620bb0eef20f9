"""The conda environment of the jobs, with the build of PyTorch that LESIONFLOW_TORCH names."""

import os
from pathlib import Path

from lesionflow.files import digest, write_text


def conda_environment(envs: Path) -> str:
    """Snakemake tells environments apart by their file's text, so the choice is written in."""
    usual = envs / "lesionflow.yaml"
    if not os.environ.get("LESIONFLOW_TORCH"):
        return str(usual)
    lines = os.path.expandvars((envs / "torch.txt").read_text()).splitlines()
    text = usual.read_text() + "".join(f"      - {line}\n" for line in lines if line[0] != "#")
    chosen = Path(".snakemake", f"lesionflow-{digest(text)}.yaml").absolute()
    if not chosen.exists():
        write_text(chosen, text)
    return str(chosen)

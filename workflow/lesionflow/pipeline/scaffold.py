"""`lesionflow init`: a study folder that uses the installed workflow."""

import os
import shutil
from pathlib import Path
from typing import Annotated

from lesionflow.errors import UserError
from lesionflow.pipeline.code import PACKAGE

# A wheel carries the workflow inside the package; a checkout has it two folders up.
BUNDLE = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
SNAKEFILE = BUNDLE / "Snakefile"
STUDY_SNAKEFILE = """\
from lesionflow.pipeline.scaffold import SNAKEFILE


include: SNAKEFILE


rule everything:
    default_target: True
    input:
        rules.all.input,
    localrule: True
"""


def init(
    folder: Annotated[Path, "the study folder to create"],
    /,
    sheet: Annotated[Path | None, "draft the config from this sheet (default: the demo)"] = None,
    encoding: Annotated[str, "the sheet's text encoding (default: utf-8)"] = "utf-8",
    worksheet: Annotated[str | None, "the worksheet (default: that with most patients)"] = None,
) -> None:
    """Write a study folder with a Snakefile, a config and the SLURM profile."""
    names = ["Snakefile", "config/config.yaml", "config/README.md", "profiles/slurm", "slurm"]
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise UserError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Choose another name.")
    if sheet:
        from lesionflow.pipeline.draft import Draft

        config = Draft(sheet, encoding, worksheet).text()
    else:
        config = (BUNDLE / "config" / "config.yaml").read_text(encoding="utf-8")
    (folder / "config").mkdir(parents=True, exist_ok=True)
    (folder / "Snakefile").write_text(STUDY_SNAKEFILE)
    (folder / "config" / "config.yaml").write_text(config, encoding="utf-8")
    shutil.copyfile(BUNDLE / "config" / "README.md", folder / "config" / "README.md")
    shutil.copytree(BUNDLE / "profiles" / "slurm", folder / "profiles" / "slurm")
    (folder / "slurm").symlink_to("profiles/slurm")
    step = "Review config/config.yaml there, then run `snakemake check --cores 2`."
    print(f"Wrote {folder}. {step if sheet else 'There, `snakemake --cores 2` runs the demo.'}")

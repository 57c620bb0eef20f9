"""The launcher that rules call by path, so that any environment runs this very copy.

Worker processes run it too, under another name, to load the same copy.
"""

import importlib.util
import sys
from pathlib import Path

if "lesionflow" not in sys.modules:
    # Adding the parent folder to sys.path could bring in another environment's site-packages.
    spec = importlib.util.spec_from_file_location(
        "lesionflow", Path(__file__).with_name("__init__.py")
    )
    assert spec and spec.loader
    sys.modules["lesionflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["lesionflow"])

if __name__ == "__main__":
    from lesionflow.cli import main

    sys.exit(main())

"""The launcher that rules call by path, so that any environment runs this very copy.

Worker processes run it too, under another name, to load the same copy.
"""

import importlib.util
import os
import sys

if "lesionflow" not in sys.modules:
    # Adding the parent folder to sys.path could bring in another environment's site-packages.
    spec = importlib.util.spec_from_file_location(
        "lesionflow", os.path.join(os.path.dirname(__file__), "__init__.py")
    )
    assert spec and spec.loader
    sys.modules["lesionflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["lesionflow"])

if __name__ == "__main__":
    from lesionflow.pipeline.handover import SERVE, SERVER, hand_over

    if (address := os.environ.pop(SERVER, "")) and (status := hand_over(address)) is not None:
        sys.exit(status)

    from lesionflow.cli import main

    if sys.argv[1:2] == [SERVE]:
        from lesionflow.pipeline.forks import serve

        serve(int(sys.argv[2]), sys.argv[3:], main)
    sys.exit(main())

"""The training loop and scoring. Settings arrive as plain data, so no pydantic is needed."""

import os

# Read once, when torch loads. A thread that spins as it waits keeps its core from the very thread
# that it waits for, as soon as another job shares the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

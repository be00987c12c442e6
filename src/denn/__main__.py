"""`python -m denn`. It also runs as a script, where only the dependencies are installed."""

import gc
import importlib.util
import os
import sys
from pathlib import Path

if not __package__:
    # Import this package alone: the others in its directory may be built for another Python.
    spec = importlib.util.spec_from_file_location("denn", Path(__file__).with_name("__init__.py"))
    assert spec and spec.loader
    sys.modules["denn"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["denn"])

# Garbage collection and interpreter shutdown would be a third of a short job's time.
gc.set_threshold(200_000)

if __name__ == "__main__":  # a spawned worker process imports this module too
    from denn.cli.main import main

    exit_status = main()
    sys.stdout.flush()
    os._exit(exit_status)

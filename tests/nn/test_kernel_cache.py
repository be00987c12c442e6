import os
import subprocess
import sys

import pytest

KERNEL_SCRIPT = """
from denn.nn.jit import Kernel

def multiply(x):
    return 3 * x

print(Kernel(multiply)(None, 7))
"""


def run_concurrently(script, cache_directory, process_count):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
    processes = [
        subprocess.Popen([sys.executable, script], env=environment, stdout=subprocess.PIPE)
        for _ in range(process_count)
    ]
    return [int(process.communicate()[0]) for process in processes]


@pytest.mark.slow
def test_cache_handles_concurrent_writers_edited_sources_and_an_unwritable_directory(tmp_path):
    (script := tmp_path / "kernel.py").write_text(KERNEL_SCRIPT)
    assert run_concurrently(script, tmp_path / "cache", 3) == [21] * 3
    assert len(list(tmp_path.glob("cache/**/*.nbc"))) == 1
    script.write_text(KERNEL_SCRIPT.replace("3 *", "4 *"))
    assert run_concurrently(script, tmp_path / "cache", 1) == [28]
    assert run_concurrently(script, script / "not a directory", 1) == [28]

# The rules come with the denn package, so this file stays the same when denn is upgraded.
import sys
from pathlib import Path

# A checkout runs its own code, even as a temporary copy for `dvc exp run --queue`.
if Path("src/denn").is_dir() and not Path("src/denn").is_symlink():
    sys.path.insert(0, str(Path("src").absolute()))

from denn.workflow import get_rules_path


include: get_rules_path()


rule all:
    input:
        get_default_outputs,

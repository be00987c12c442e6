"""`denn clean`."""

import contextlib
import shutil
from argparse import ArgumentParser, Namespace

from denn.core.locks import acquire_workflow_lock
from denn.workflow.cleanup import list_unneeded_directories


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn clean`."""
    parser.add_argument("--delete", action="store_true", help="also delete them")


def run_command(args: Namespace) -> None:
    """List the directories that no output needs, and delete them if `args.delete`."""
    with acquire_workflow_lock() if args.delete else contextlib.nullcontext():
        directories = list_unneeded_directories()
        paths = (path for directory in directories for path in directory.rglob("*"))
        size_mb = sum(path.stat().st_size for path in paths) / 1e6
        summary = f"{len(directories)} directories ({size_mb:,.0f} MB) are needed by no output"
        print(*directories, summary, sep="\n")
        if args.delete:
            for directory in directories:
                shutil.rmtree(directory)
            print("They are deleted.")
        elif directories:
            print("`denn clean --delete` deletes them.")

"""`denn init`."""

import itertools
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from denn.core import files
from denn.core.code_hash import PACKAGE_DIRECTORY
from denn.core.errors import DennError
from denn.core.paths import RUNS_DIRECTORY, get_template_directory

# pyproject.toml packs these paths into the wheel, with the rules, as denn/project.
UPGRADED_PATHS = ("Snakefile", "dvc.yaml", "profiles", "slurm", "slurm-cpu", "envs")
USER_PATHS = (
    "params.yaml",
    ".dvc/config",
    ".dvcignore",
    ".gitignore",
    "datasets/README.md",
    "results/reference/runs",
)


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn init`."""
    parser.add_argument("directory", type=Path, metavar="DIR", help="a new or existing directory")
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help=f"replace {', '.join(UPGRADED_PATHS)}, and keep each changed file as NAME.bak",
    )


def run_command(args: Namespace) -> None:
    """Copy the project files that `args.directory` lacks."""
    directory = args.directory
    if directory.exists() and not directory.is_dir():
        raise DennError(f"{directory} is a file, not a directory")
    if args.upgrade and not (directory / "Snakefile").exists():
        raise DennError(f"{directory} has no Snakefile, so it is not a project to upgrade")
    written_count = _copy_files(UPGRADED_PATHS, directory, replace=args.upgrade)
    written_count += _copy_files(USER_PATHS, directory, replace=False)
    _link_package(directory, replace=args.upgrade)
    if args.upgrade and (directory / RUNS_DIRECTORY).is_dir():
        # `dvc checkout` deletes a directory that it no longer tracks, unless it has changed.
        files.write_atomic(directory / RUNS_DIRECTORY / ".untracked", "")
    print(f"{written_count} files written. In {directory}, try:")
    print("  snakemake results/demo/report.html")


def _copy_files(names: tuple[str, ...], directory: Path, replace: bool) -> int:
    """Copy the template's files and directories `names`, and return the number of files written."""
    template_directory, written_count = get_template_directory(), 0
    roots = [template_directory / name for name in names]
    for source in (path for root in roots for path in (root, *root.rglob("*")) if path.is_file()):
        target = directory / source.relative_to(template_directory)
        if target.exists(follow_symlinks=False):
            if target.is_file() and target.read_bytes() == source.read_bytes():
                continue
            if not replace:
                print(f"kept your {target}, which differs from denn's")
                continue
            print(f"replaced {target}; yours is now {_move_to_backup(target)}")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        written_count += 1
    return written_count


def _move_to_backup(path: Path) -> Path:
    suffixes = itertools.chain([".bak"], (f".{number}.bak" for number in itertools.count(2)))
    candidates = (path.with_name(path.name + suffix) for suffix in suffixes)
    return path.rename(next(candidate for candidate in candidates if not candidate.exists()))


def _link_package(directory: Path, replace: bool) -> None:
    """Link src/denn to this installation. dvc.yaml watches it, so DVC notices an upgrade."""
    link = directory / "src" / "denn"
    if link.is_symlink() and (replace or not link.exists()):
        link.unlink()
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(PACKAGE_DIRECTORY)

"""Hashes of the code that decides a result: the import closure of a job's entry points."""

import functools
import hashlib
import importlib.util
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from denn.core.specs import hash_json
from denn.core.syntax import NormalizedModule, normalize_module

PACKAGE_DIRECTORY = Path(__file__).parents[1]
RUN_ENTRY_POINTS = {
    "train": ("denn.jobs.train", "denn.jobs.evaluate"),
    "transitions": ("denn.jobs.count",),
}
OUTPUT_ENTRY_POINTS = ("denn.reporting.outputs", "denn.data.readers.uci_tasks")
# The modules at which an import closure stops, unless they are its entry points, and why.
EXCLUDED_MODULES = {
    "denn": "only re-exports the public API",
    "denn.core.errors": "declares exception types",
    "denn.core.files": "reads and writes bytes unchanged",
    "denn.core.locks": "decides when a job runs",
    "denn.core.logging": "writes log messages",
    "denn.core.paths": "decides where files are stored",
    "denn.core.provenance": "describes the machine, outside a record's result",
    "denn.data.download": "transfers files, whose content the hashed readers verify",
    "denn.data.mirrors": "lists download addresses",
    "denn.data.readers.uci_tasks": "holds the published table, and the archive's checksums",
    "denn.data.registry": "imports a reader by name; that reader is an entry point",
    "denn.data.resolver": "finds a copy of the data, whose content the hashed readers verify",
    "denn.data.search": "lists files, whose content is verified or is part of the data's id",
    "denn.jobs.devices": "selects the device, which a record names and a run's id does not",
}
# Training a network of dense layers executes nothing in these packages.
KERNEL_PACKAGES = ("denn.nn.cpu", "denn.nn.cuda")


class SourceTree:
    """The modules and data files of the package in `directory`. Each file is read once."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._find_module = functools.cache(self._find_module_uncached)
        self._parse = functools.cache(_parse_module)
        self._hash_file = functools.cache(self._hash_file_uncached)

    def _find_module_uncached(self, name: str) -> Path | None:
        package, *parts = name.split(".")
        if package != self.directory.name:
            return None
        base = self.directory.joinpath(*parts)
        for path in (base / "__init__.py", base.with_suffix(".py")):
            # The name is compared because `Plan` would match plan.py on macOS.
            if path.is_file() and base.name in {item.stem for item in base.parent.iterdir()}:
                return path
        return None

    def list_modules(self, entry_points: Iterable[str], skipped: Collection[str] = ()) -> set[Path]:
        """Return the import closure of `entry_points`, without the packages in `skipped`."""
        pending, modules = list(entry_points), set()
        excluded = EXCLUDED_MODULES.keys() - pending
        if missing := [name for name in pending if not self._find_module(name)]:
            raise ModuleNotFoundError(f"{self.directory} has no module {missing[0]}")
        prefixes = tuple(f"{package}." for package in skipped)
        while pending:
            name = pending.pop()
            if "." in name:  # importing a module executes its parent package
                pending.append(name.rpartition(".")[0])
            if name in excluded or f"{name}.".startswith(prefixes):
                continue
            if (path := self._find_module(name)) and path not in modules:
                modules.add(path)
                package = ".".join(path.parent.relative_to(self.directory.parent).parts)
                for imported in self._parse(path).imports:
                    pending.append(importlib.util.resolve_name(imported, package))
        return modules

    @functools.cached_property
    def data_files(self) -> set[Path]:
        """Every template and table in the subpackages."""
        return {
            path
            for marker in self.directory.glob("*/__init__.py")
            for path in marker.parent.rglob("*.*")
            if path.suffix != ".py"
            and "__pycache__" not in path.parts
            and not path.name.startswith(".")
            and path.is_file()
        }

    def list_files(self, entry_points: Iterable[str], skipped: Collection[str] = ()) -> set[Path]:
        """Return the import closure, and the data files that its string literals name."""
        modules = self.list_modules(entry_points, skipped)
        names = {text.rpartition("/")[2] for path in modules for text in self._parse(path).strings}
        return modules | {path for path in self.data_files if path.name in names}

    def _hash_file_uncached(self, path: Path) -> str:
        if path.suffix == ".py":
            return hash_json(self._parse(path).tree)
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()

    def hash_files(self, paths: Iterable[Path]) -> str:
        """Return one hash of the relative paths and the normalized content of `paths`."""
        return hash_json(
            {path.relative_to(self.directory).as_posix(): self._hash_file(path) for path in paths}
        )


def _parse_module(path: Path) -> NormalizedModule:
    return normalize_module(path.read_text(encoding="utf-8-sig"), str(path))


SOURCE_TREE = SourceTree(PACKAGE_DIRECTORY)


def list_data_code(reader: str, tree: SourceTree = SOURCE_TREE) -> set[Path]:
    """Return the files that decide the arrays of a data set that `reader` reads."""
    return tree.list_files(["denn.data.prepare", f"denn.data.readers.{reader}"])


def list_run_code(kind: str, is_dense: bool = False, tree: SourceTree = SOURCE_TREE) -> set[Path]:
    """Return the files that decide the result of a run; `is_dense` if it has only dense layers."""
    skipped = KERNEL_PACKAGES if is_dense and kind == "train" else ()
    return tree.list_files(RUN_ENTRY_POINTS[kind], skipped)


def list_output_code(tree: SourceTree = SOURCE_TREE) -> set[Path]:
    """Return the files that decide the outputs. Templates include each other, so all count."""
    return tree.list_modules(OUTPUT_ENTRY_POINTS) | tree.data_files


@functools.cache
def hash_data_code(reader: str) -> str:
    """Return the hash of the code that prepares a data set with `reader`."""
    return SOURCE_TREE.hash_files(list_data_code(reader))


@functools.cache
def _hash_run_files(kind: str, is_dense: bool) -> str:
    return SOURCE_TREE.hash_files(list_run_code(kind, is_dense))


def hash_run_code(kind: str, settings: dict[str, Any]) -> str:
    """Return the hash of the code that executes a run with this `kind` and these `settings`."""
    networks = [fit["network"] for fit in settings.get("fits", [settings])]
    is_dense = all(layer["kind"] == "dense" for network in networks for layer in network["hidden"])
    return _hash_run_files(kind, is_dense)


@functools.cache
def hash_output_code() -> str:
    """Return the hash of the code, templates and tables that turn records into outputs."""
    return SOURCE_TREE.hash_files(list_output_code())

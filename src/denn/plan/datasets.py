"""Resolves a data set's name to the specs of the copy that is available."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from denn.core import code_hash, files
from denn.core.errors import DennError
from denn.core.paths import RAW_DIRECTORY
from denn.core.specs import DatasetSpec, SourceSpec, hash_json
from denn.data import content_hash, search
from denn.data.readers import uci_tasks
from denn.data.resolver import FileResolver
from denn.plan.schema import Params
from denn.plan.schema_data import OwnData

STAND_IN_TASKS = ("breast-cancer-wisc-diag", "iris", "wine")


class DatasetRegistry:
    """Creates the DatasetSpec and SourceSpec of each data set that `params` can name.

    Without `use_local_data`, it assumes the official copy of each of the paper's data sets.
    """

    def __init__(self, params: Params, use_local_data: bool = True) -> None:
        self._params, self._use_local_data = params, use_local_data
        self._datasets: dict[str, DatasetSpec] = {}
        self.sources: dict[str, SourceSpec] = {}  # by DatasetSpec.id
        self.search_directories = (
            search.get_search_directories(params.data.folders) if use_local_data else ()
        )

    def get_dataset(self, name: str) -> DatasetSpec:
        """Return the spec of an image data set, of the noise or of an entry of `own_data`."""
        if name not in self._datasets:
            self._datasets[name] = self._create_dataset(name)
        return self._datasets[name]

    def get_training_dataset(self, name: str) -> DatasetSpec:
        """Like `get_dataset`, but MNIST is split and scaled for training, not for Figure A2."""
        if name != "mnist":
            return self.get_dataset(name)
        if self._params.stand_ins:
            return self.get_dataset("fashion_mnist")
        options = {"validation": self._params.images.fashion_validation}
        return self._register_dataset(name, "idx", options=options)

    def find_local_dataset(self, other: DatasetSpec) -> DatasetSpec | None:
        """Return the local copy of the data set `other`, which another machine's run used."""
        if other.reader in ("bundled", "idx"):
            return self._register_dataset(other.name, other.reader, options=other.options)
        if other.reader == "uci":
            return self.get_uci_task(other.name)
        return self.get_dataset(other.name)

    def _create_dataset(self, name: str) -> DatasetSpec:
        images, own_data = self._params.images, self._params.own_data or {}
        if name in own_data:
            return self._create_own_dataset(name, own_data[name])
        if name == "gaussian":
            settings = self._params.gaussian.model_dump()
            return self._register_dataset(
                name, "gaussian", source_options=settings, options=settings
            )
        if self._params.stand_ins:
            return self._register_dataset("digits", "bundled", options={"pixels": name == "mnist"})
        if name == "mnist":
            return self._register_dataset(name, "idx", options={"pixels": True})
        if name == "fashion_mnist":
            options = {"validation": images.fashion_validation}
            return self._register_dataset(name, "idx", options=options)
        return self._register_dataset(
            name,
            "cifar",
            source_options={"origin": self._choose_cifar_origin(name)},
            options={"validation": images.cifar_validation},
        )

    def _register_dataset(
        self,
        name: str,
        reader: str,
        *,
        source_options: dict[str, Any] | None = None,
        options: dict[str, Any] | None = None,
    ) -> DatasetSpec:
        source = SourceSpec(name, reader, source_options or {}, code_hash.hash_data_code(reader))
        dataset = DatasetSpec(name, reader, hash_json(source.options), options or {}, source.code)
        self.sources[dataset.id] = source
        return dataset

    def _choose_cifar_origin(self, name: str) -> str:
        """Prefer a copy that is already imported, so that existing runs keep their IDs."""
        if self._params.data.cifar_source != "auto":
            return self._params.data.cifar_source
        origins = {options["origin"] for options in self._list_imported_options(name, "cifar")}
        if origins:
            return "archive" if "archive" in origins else "folders"
        if search.find_cifar_archives(name, self.search_directories):
            return "archive"
        return (
            "folders" if search.find_cifar_directories(name, self.search_directories) else "archive"
        )

    def _list_imported_options(self, name: str, reader: str) -> list[dict[str, Any]]:
        """Return the options of each source in data/raw/ that has this `name` and `reader`."""
        if not self._use_local_data:
            return []
        paths = sorted(RAW_DIRECTORY.glob(f"{name}-{'?' * 12}/source.json"))
        sources = map(files.read_json, paths)
        return [source["options"] for source in sources if source["reader"] == reader]

    def _create_own_dataset(self, name: str, entry: OwnData) -> DatasetSpec:
        root = Path(entry.table or entry.images or "").expanduser()
        if entry.table is not None:
            reader, paths = "table", [search.validate_table_path(root)]
        else:
            reader, paths = "images", search.list_dataset_images(root)
        options = entry.get_reader_options() | {"content": content_hash.hash_files(root, paths)}
        dataset = self._register_dataset(name, reader, source_options=options)
        # Only the source has the path, so that moving the files invalidates no run.
        self.sources[dataset.id] = dataclasses.replace(
            self.sources[dataset.id], options=options | {"path": str(root)}
        )
        return dataset

    @property
    def requested_tasks(self) -> list[str]:
        """The names of the UCI tasks that Table A1 is to have."""
        requested = self._params.uci.tasks
        if not self._params.stand_ins:
            return requested or list(uci_tasks.load_published_results())
        if unavailable := [task for task in requested or [] if task not in STAND_IN_TASKS]:
            raise DennError(
                f"uci.tasks: {unavailable[0]} has no stand-in; the stand-ins are "
                f"{', '.join(STAND_IN_TASKS)}"
            )
        return requested or list(STAND_IN_TASKS)

    @functools.cached_property
    def _uci_source(self) -> SourceSpec:
        """The most complete local archive, or else an imported one, or else the official one."""
        official = {name: row.checksum for name, row in uci_tasks.load_published_results().items()}
        archives = search.find_uci_archives(self.search_directories)
        candidates = [tasks for path in archives if (tasks := uci_tasks.identify_tasks(path))]
        if not candidates:
            candidates = [
                {task: official[task] or checksum for task, checksum in options["tasks"].items()}
                for options in self._list_imported_options("uci", "uci")
            ]
        tasks = max(candidates, key=len, default=official)
        return SourceSpec("uci", "uci", {"tasks": tasks}, code_hash.hash_data_code("uci"))

    def get_uci_task(self, name: str) -> DatasetSpec | None:
        """Return the spec of a UCI task, or None if the available archive lacks it."""
        if self._params.stand_ins:
            return self._register_dataset(name, "bundled")
        source = self._uci_source
        if name not in source.options["tasks"]:
            return None
        dataset = DatasetSpec(name, "uci", source.options["tasks"][name], {}, source.code)
        self.sources[dataset.id] = source
        return dataset


def create_file_resolver(params: Params) -> FileResolver:
    """Return the resolver for the directories and the offline setting in `params.data`."""
    return FileResolver(search.get_search_directories(params.data.folders), params.data.offline)

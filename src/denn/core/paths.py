"""The locations of a project's files, relative to the project directory."""

from pathlib import Path

RESULTS_DIRECTORY = Path("results")
RUNS_DIRECTORY = RESULTS_DIRECTORY / "runs"
CHECKPOINTS_DIRECTORY = RESULTS_DIRECTORY / "checkpoints"
REFERENCE_DIRECTORY = RESULTS_DIRECTORY / "reference"
RAW_DIRECTORY = Path("data/raw")
PREPARED_DIRECTORY = Path("data/prepared")
DOWNLOADS_DIRECTORY = Path("data/downloads")
LOGS_DIRECTORY = Path("logs")
STATE_DIRECTORY = Path(".snakemake/denn")  # locks, manifests and caches; never a result


def get_template_directory() -> Path:
    """Return the directory with the shipped project files: a wheel's copy, or the checkout."""
    package_directory = Path(__file__).parents[1]
    packaged = package_directory / "project"
    return packaged if packaged.is_dir() else package_directory.parents[1]


def list_reference_records() -> list[Path]:
    """Return the paths of the shipped records in the project directory."""
    return sorted(REFERENCE_DIRECTORY.glob("runs/*/*.json.gz"))

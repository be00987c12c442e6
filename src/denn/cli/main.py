"""The `denn` command. It uses argparse, so that training needs no library beyond the layer's."""

import argparse
import sys
from collections.abc import Sequence
from types import ModuleType

from denn.core import logging
from denn.core.errors import DennError

COMMANDS = {
    "plan": "list the finished and remaining runs, and estimate their time and disk usage",
    "inspect": "show how an entry of own_data is read, without training",
    "report": "write the report and verdicts from the runs that exist so far",
    "audit": "repeat a random sample of the shipped runs, and compare the results",
    "bench": "time training steps against plain PyTorch and other methods",
    "init": "create a project in a directory, without overwriting any file",
    "clean": "list the runs and prepared data that no output needs any more",
    "reference": "draw, adopt or extend the shipped records in results/reference",
    "job": "execute one job of the workflow; Snakemake calls this",
}
# The top-level modules that the `workflow` extra installs.
WORKFLOW_MODULES = {
    "PIL",
    "charset_normalizer",
    "jinja2",
    "matplotlib",
    "openpyxl",
    "pandas",
    "pyarrow",
    "pydantic",
    "requests",
    "ruamel",
    "scipy",
    "seaborn",
    "sklearn",
    "torchvision",
    "tqdm",
}


def _import_command(name: str) -> ModuleType:
    """Import only the module of command `name`, since others need torch or optional libraries."""
    match name:
        case "plan":
            from denn.cli import plan

            return plan
        case "inspect":
            from denn.cli import inspect

            return inspect
        case "report":
            from denn.cli import report

            return report
        case "audit":
            from denn.cli import audit

            return audit
        case "bench":
            from denn.cli import bench

            return bench
        case "init":
            from denn.cli import init

            return init
        case "clean":
            from denn.cli import clean

            return clean
        case "reference":
            from denn.cli import reference

            return reference
        case "job":
            from denn.cli import job

            return job
    raise ValueError(f"unknown command {name!r}")


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """Return the parser, with the arguments of `command` declared."""
    parser = argparse.ArgumentParser(
        prog="denn",
        description="Reproduce 'Improved Expressivity Through Dendritic Neural Networks'. "
        "Snakemake builds the results; these commands plan, verify and manage them.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = commands.add_parser(name, help=summary, description=description)
        if name == command:
            _import_command(name).add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    logging.configure_logging()
    try:
        args = build_parser(argv[0] if argv else None).parse_args(argv)
        logging.configure_logging(getattr(args, "log", None))
        return _import_command(args.command).run_command(args) or 0
    except (DennError, OSError) as error:
        logging.log.error("denn: %s", error)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        missing_module = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing_module and missing_module.partition(".")[0] in WORKFLOW_MODULES:
            logging.log.error(
                "denn: this command needs %s; install denn with its [workflow] extra",
                missing_module,
            )
        else:
            logging.log.exception("denn: unexpected error")
    return 1

"""`denn bench`."""

import csv
import io
import itertools
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import torch

from denn.bench.suites import SUITES
from denn.cli.arguments import parse_positive_integer
from denn.core import files, provenance
from denn.core.errors import DennError

FORMATS = {
    "ms": ".3f",
    "ms_min": ".3f",
    "ms_max": ".3f",
    "ratio": ".2f",
    "ratio_to_fastest_dense": ".2f",
    "seconds": ".1f",
    "projected_seconds": ".1f",
    "memory_mb": ".0f",
    "peak_share": ".0%",
}


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn bench`."""
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"{', '.join(SUITES)} (default: steps and transitions)",
    )
    parser.add_argument(
        "--threads", type=parse_positive_integer, default=1, help="CPU threads (default: 1)"
    )
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="default: a GPU if there is one",
    )
    parser.add_argument(
        "--inputs",
        type=parse_positive_integer,
        nargs="+",
        default=[784, 3072],
        help="input sizes (default: 784 3072)",
    )
    parser.add_argument(
        "--branches",
        type=parse_positive_integer,
        nargs="+",
        default=[2**k for k in range(1, 9)],
        help="values of d (default: 2 to 256)",
    )
    parser.add_argument(
        "--rounds",
        type=parse_positive_integer,
        default=9,
        help="timed rounds of each method (default: 9)",
    )
    parser.add_argument(
        "--skip",
        nargs="+",
        default=[],
        metavar="METHOD",
        help="methods to leave out, such as 'masked dense'",
    )
    parser.add_argument(
        "--epochs",
        type=parse_positive_integer,
        default=10,
        help="epochs that `runs` times (default: 10)",
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes of `shapes`")
    parser.add_argument("--csv", type=Path, help="also write the measurements here")


def run_command(args: Namespace) -> None:
    """Run the suites, and print their rows."""
    suites = args.suites or ["steps", "transitions"]
    if unknown := [name for name in suites if name not in SUITES]:
        raise DennError(f"unknown suite {unknown[0]!r}; the suites are {', '.join(SUITES)}")
    if not 2 <= args.epochs <= 100:
        raise DennError(f"--epochs must be from 2 to 100, but is {args.epochs}")
    if args.device == "cuda" and not torch.cuda.is_available():
        raise DennError("PyTorch finds no GPU")
    if max(args.branches) > 512:
        raise DennError("--branches may be at most 512, the width of the networks")
    if args.device == "auto":
        args.device = "cuda" if torch.cuda.is_available() else "cpu"
    warnings.filterwarnings("ignore", module="torch|denn.bench")  # notices about beta features
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    environment = provenance.get_environment()
    hardware = torch.cuda.get_device_name() if args.device == "cuda" else environment["cpu"]
    print(f"{hardware}, {args.threads} thread(s), torch {environment['versions']['torch']}")
    print("Medians over interleaved rounds; a ratio is to its group's first row.")
    rows: list[dict[str, Any]] = []
    for suite in suites:
        print(f"\n{suite}")
        for index, row in enumerate(SUITES[suite](args)):
            if index == 0:
                _print_row({key: key for key in row})
            _print_row({key: format(value, FORMATS.get(key, "")) for key, value in row.items()})
            rows.append({"suite": suite, "hardware": hardware, "threads": args.threads} | row)
            if args.csv:
                files.write_atomic(args.csv, _format_csv(rows))


def _print_row(cells: dict[str, str]) -> None:
    padded = (
        f"{text:<33}" if key == "method" else text.rjust(max(8, len(key)))
        for key, text in cells.items()
    )
    print(*padded, flush=True)


def _format_csv(rows: list[dict[str, Any]]) -> str:
    writer = csv.DictWriter(
        text := io.StringIO(), list(dict.fromkeys(itertools.chain(*rows))), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(
        {k: f"{v:.5g}" if isinstance(v, float) else v for k, v in row.items()} for row in rows
    )
    return text.getvalue()

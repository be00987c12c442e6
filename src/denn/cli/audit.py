"""`denn audit`: replay shipped runs from raw data, and print how they compare."""

import math
import random
import time
from argparse import ArgumentParser, Namespace

from denn.audit import reference, text
from denn.audit.reference import ReferenceRun, RunGroup
from denn.audit.schedule import Scheduler
from denn.cli.arguments import parse_positive_float, parse_positive_integer
from denn.core.errors import DennError
from denn.core.logging import format_duration, log
from denn.plan.claim_targets import list_claim_targets
from denn.plan.params import load_params

DEFAULT_MINUTES = 10


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn audit`."""
    selector = parser.add_mutually_exclusive_group()
    selector.add_argument(
        "--claim",
        action="append",
        metavar="ID",
        help="replay only the runs behind this claim, such as denn-fits-better, or behind one "
        "verdict, such as denn-fits-better.cifar10; may be repeated",
    )
    selector.add_argument(
        "--run",
        action="append",
        metavar="NAME",
        help="replay this run, such as fashion_mnist/denn-d32-seed1, or a run_id from a CSV file; "
        "may be repeated",
    )
    parser.add_argument(
        "--epochs",
        type=parse_positive_integer,
        metavar="N",
        help="replay the first N epochs of each image run, on its full learning-rate schedule "
        "(default: the whole run if there is time, otherwise one epoch)",
    )
    parser.add_argument(
        "--minutes",
        type=parse_positive_float,
        help=f"time to spend (default: {DEFAULT_MINUTES}; with --run, no limit)",
    )
    parser.add_argument("--seed", type=int, help="repeat an earlier audit's order of runs")


def run_command(args: Namespace) -> int:
    """Return 1 if a replay contradicts its record. Raise DennError if nothing was tested."""
    seconds = 60 * (args.minutes or (math.inf if args.run else DEFAULT_MINUTES))
    deadline, params = time.monotonic() + seconds, load_params()[None]
    references = reference.load_reference_runs()
    groups = _select_groups(args, references)
    seed = random.randrange(10**6) if args.seed is None else args.seed
    if not args.run:
        print(f"Auditing for up to {format_duration(seconds)}, with --seed {seed}.", flush=True)

    from denn.audit.replay import open_replayer  # imports torch, so after the arguments are checked

    comparisons = []
    with open_replayer(params, args.epochs) as replayer:
        for comparison in Scheduler(replayer, groups, seed, deadline).iterate_comparisons():
            print(text.format_comparison(comparison), flush=True)
            comparisons.append(comparison)
    for name, reason in replayer.data_errors.items():
        log.warning("Runs on %s were skipped: %s", name, reason)
    if not args.run or len(comparisons) < len(groups):
        print(f"\n{text.format_coverage(groups, comparisons)}")
    print(text.format_totals(comparisons, len(references)), flush=True)
    if any(comparison.is_mismatch for comparison in comparisons):
        return 1
    if not comparisons:
        raise DennError("no run was replayed; increase --minutes, or provide the data")
    if not any(comparison.has_power for comparison in comparisons):
        raise DennError("no replay had power; replay the whole run, or select another run")
    return 0


def _select_groups(args: Namespace, references: list[ReferenceRun]) -> list[RunGroup]:
    if args.run:
        runs = dict.fromkeys(reference.find_run(references, name) for name in args.run)
        groups = [RunGroup(item.display_name, item.run.data.name, [item]) for item in runs]
    elif args.claim:
        targets = [target for name in args.claim for target in reference.find_claim_targets(name)]
        groups = reference.group_by_claim(references, list(dict.fromkeys(targets)))
    else:
        groups = reference.group_by_claim(references, list(list_claim_targets()))
        groups.append(reference.group_remaining_runs(references, groups))
    if args.epochs and not any(item.is_single_fit for group in groups for item in group.runs):
        raise DennError("--epochs applies to image runs, and the selection has none")
    return groups

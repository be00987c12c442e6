"""`denn report`: the verdicts and the report, from the runs that have finished."""

from argparse import ArgumentParser, Namespace

from denn.analysis.results import Results
from denn.core.logging import log
from denn.plan.plan import load_plans, resolve_target
from denn.reporting import outputs


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn report`."""
    parser.add_argument("directory", nargs="?", default="results", help="results, or results/SCALE")


def run_command(args: Namespace) -> None:
    """Write claims.json and report.html, and print their paths."""
    plan, _ = resolve_target(load_plans(), args.directory)
    results = Results(plan)
    finished_count, run_count = len(results.list_finished("report")), len(plan.list_runs("report"))
    log.info("%d of %d runs are done", finished_count, run_count)
    if adoption := results.describe_adoption("report"):
        log.warning("%s", adoption)
    for output in ("claims", "report"):
        outputs.write_output(results, output)
        print(plan.list_files(output)[0])

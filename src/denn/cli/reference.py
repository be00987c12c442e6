"""`denn reference`: the run records that come with denn, and the outputs made from them."""

from argparse import ArgumentParser, Namespace

from denn.analysis.results import Results, is_adopted
from denn.core import files, records
from denn.core.errors import DennError
from denn.core.formatting import format_count
from denn.core.logging import ProgressLogger
from denn.core.paths import REFERENCE_DIRECTORY, list_reference_records
from denn.plan.plan import load_plans
from denn.reporting import outputs
from denn.reporting.docs import blocks


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn reference`."""
    parser.add_argument(
        "action",
        choices=["draw", "adopt", "ship"],
        help="draw: redraw the shipped outputs; adopt: copy the shipped runs into your results, "
        "to continue from them; ship: add your runs at the paper's protocol to the shipped ones",
    )
    parser.add_argument(
        "--any-code", action="store_true", help="adopt runs even if the code has changed since"
    )


def run_command(args: Namespace) -> None:
    """Run the action. `ship` also redraws the shipped outputs."""
    if args.action == "adopt":
        adopt_runs(args.any_code)
        return
    if args.action == "ship":
        ship_runs()
    draw_outputs()


def _require_shipped_records() -> None:
    if not list_reference_records():
        raise DennError(
            f"there are no records in {REFERENCE_DIRECTORY}; run this in a clone of denn"
        )


def draw_outputs() -> None:
    """Write every shipped output, and the generated blocks of the README and the docs."""
    _require_shipped_records()
    results, progress = Results.from_reference(), ProgressLogger("drawing", 5)
    for output in results.plan.list_default_outputs():
        progress.update(output.name)
        if output.name not in results.plan.figures or results.list_finished(output.name):
            outputs.write_output(results, output.name)
    blocks.update_documents(results)
    print(results.plan.list_files("report")[0])


def ship_runs() -> None:
    """Add the user's runs at the paper's protocol to the shipped records.

    A shipped record is never replaced, so that repeating a run cannot select a better outcome.
    """
    protocol_ids = {run.config_id for run in Results.from_reference().plan.list_runs("report")}
    added_count = kept_count = adopted_count = 0
    for run, record in Results(load_plans()[None]).list_finished("report"):
        if run.config_id not in protocol_ids:
            continue
        if is_adopted(record):
            adopted_count += 1
        elif run.reference_path.exists():
            kept_count += 1
        else:
            files.write_json(run.reference_path, record)
            added_count += 1
    print(f"added {format_count(added_count, 'run')} to {REFERENCE_DIRECTORY}")
    if kept_count:
        print(f"skipped {format_count(kept_count, 'run')} already shipped; the first record stays")
    if adopted_count:
        print(f"skipped {format_count(adopted_count, 'adopted run')}")


def adopt_runs(any_code: bool) -> None:
    """Copy the shipped record of each planned run that has none, and mark it as adopted."""
    _require_shipped_records()
    runs = {run.id: run for plan in load_plans().values() for run in plan.list_runs("report")}
    adopted_count = mismatch_count = 0
    for run in runs.values():
        if run.record_path.exists() or not run.reference_path.exists():
            continue
        record = records.read_record(run.reference_path)
        has_same_data = record["run"]["data"]["content"] == run.data.content
        if record["id"] == run.id or (any_code and has_same_data):
            record["provenance"]["adopted"] = True
            files.write_json(run.record_path, record)
            adopted_count += 1
        else:
            mismatch_count += 1
    print(
        f"adopted {format_count(adopted_count, 'shipped run')}; "
        "adopted runs verify nothing, and every output marks them"
    )
    if mismatch_count:
        hint = "" if any_code else " or with other code (which --any-code accepts)"
        skipped = format_count(mismatch_count, "run")
        print(f"skipped {skipped} made from another copy of the data{hint}")

"""Measures how often `denn audit` raises a false alarm, and how small a change it detects.

The script replays the first epoch of a random sample of shipped image runs whose records are
unmodified. It then multiplies each record's first-epoch loss, in memory, and compares again.
Run it in the project directory.
"""

import argparse
import copy
import dataclasses
import random
import sys

from denn.audit.agreement import compare_replay, has_first_epoch_power
from denn.audit.reference import load_reference_runs
from denn.audit.replay import open_replayer
from denn.plan.params import load_params

LOSS_FACTORS = (0.9, 0.75, 0.5)


def sample_runs(dataset, count, seed):
    """Return random runs of `dataset` that have a tolerance, whether or not it has power."""
    candidates = [
        reference
        for reference in load_reference_runs()
        if reference.run.data.name == dataset and len(reference.other_seeds) >= 2
    ]
    return random.Random(seed).sample(candidates, count)


def scale_first_loss(reference, factor):
    """Return a copy of `reference` with its first-epoch loss multiplied by `factor`."""
    record = copy.deepcopy(reference.record)
    record["result"]["fits"][0]["history"]["train_loss"][0] *= factor
    return dataclasses.replace(reference, record=record)


def main():
    """Print a CSV row for each replay, then the totals. Return 1 on a false alarm."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="+", metavar="DATASET=COUNT", help="fashion_mnist=30")
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default: 0)")
    args = parser.parse_args()
    references = []
    for sample in args.samples:
        dataset, count = sample.split("=")
        references += sample_runs(dataset, int(count), args.seed)

    alarm_count, detected_counts = 0, dict.fromkeys(LOSS_FACTORS, 0)
    print("run,recorded_on,other_seeds,shipped,replayed,tolerance_factor,has_power,alarm")
    with open_replayer(load_params()[None], epoch_limit=1) as replayer:
        for reference in references:
            if not replayer.prepare_data(reference):
                sys.exit(f"the data is unavailable: {replayer.data_errors}")
            replay = replayer.replay_run(reference)
            comparison = compare_replay(reference, replay)
            check, provenance = comparison.checks[0], reference.record["provenance"]
            print(
                f'{reference.display_name},"{provenance["gpu"] or provenance["cpu"]}",'
                f"{len(reference.other_seeds)},{check.shipped:.6g},{check.replayed:.6g},"
                f"{check.tolerance:.4g},{check.has_power},{comparison.is_mismatch}",
                flush=True,
            )
            alarm_count += comparison.is_mismatch
            for factor in LOSS_FACTORS if check.has_power else ():
                changed = scale_first_loss(reference, factor)
                detected_counts[factor] += compare_replay(changed, replay).is_mismatch
    power_count = sum(map(has_first_epoch_power, references))
    print(f"{alarm_count} alarms in {len(references)} replays; {power_count} have power")
    for factor, count in detected_counts.items():
        print(f"a loss multiplied by {factor} is detected in {count} of those {power_count}")
    return int(alarm_count > 0)


if __name__ == "__main__":
    sys.exit(main())

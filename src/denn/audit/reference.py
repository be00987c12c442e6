"""The shipped runs, indexed by name, by seed and by claim."""

import difflib
from collections import defaultdict
from dataclasses import dataclass, field

from denn.analysis.results import Results
from denn.core import records
from denn.core.errors import DennError
from denn.core.paths import REFERENCE_DIRECTORY, list_reference_records
from denn.core.records import Record
from denn.core.specs import RunSpec, hash_json
from denn.plan.claim_targets import ClaimTarget, list_claim_targets
from denn.plan.schema import Params


@dataclass(eq=False)
class ReferenceRun:
    """A shipped record, with the records that differ from it only in the seed."""

    run: RunSpec
    record: Record
    other_seeds: list[Record] = field(default_factory=list)

    @property
    def is_single_fit(self) -> bool:
        """Whether the run trains one network, so that its first epochs can be replayed."""
        return len(self.run.settings.get("fits", ())) == 1

    @property
    def is_grid(self) -> bool:
        """Whether the run trains several networks, and so has a result only at its end."""
        return self.run.kind == "train" and not self.is_single_fit

    @property
    def display_name(self) -> str:
        """The run's name, with its hash if the name alone would select another run."""
        has_other_lr = self.is_single_fit and self.run.fits[0].lr != Params().images.lr
        return self.run.config_id if has_other_lr else self.run.name


@dataclass(eq=False)
class RunGroup:
    """Runs that share one part of an audit's time, such as those behind one verdict."""

    name: str
    dataset: str
    runs: list[ReferenceRun]


def load_reference_runs() -> list[ReferenceRun]:
    """Read every shipped record. Raise DennError if one's settings contradict its file name."""
    references, by_settings = [], defaultdict(list)
    for path in list_reference_records():
        record = records.read_record(path)
        reference = ReferenceRun(run := RunSpec.parse(record["run"]), record)
        if run.reference_path != path:
            raise DennError(f"MISMATCH: the settings in {path} do not hash to its file name")
        references.append(reference)
        if reference.is_single_fit:
            settings = run.settings["fits"][0] | {"seed": None}
            by_settings[hash_json([run.data.name, run.data.options, settings])].append(reference)
    if not references:
        raise DennError(f"there are no records in {REFERENCE_DIRECTORY}")
    for seeds in by_settings.values():
        for reference in seeds:
            reference.other_seeds = [other.record for other in seeds if other is not reference]
    return references


def find_run(references: list[ReferenceRun], name: str) -> ReferenceRun:
    """Return the run with this name, `config_id`, or record `id` (a CSV file's `run_id`)."""
    for reference in references:
        run = reference.run
        if name in (run.config_id, reference.record["id"]) or (
            name == run.name == reference.display_name
        ):
            if run.parent:
                raise DennError(
                    f"{name} counts transitions in a trained network, and no weights are shipped; "
                    f"its training run is {run.parent.name}"
                )
            return reference
    names = [reference.display_name for reference in references if not reference.run.parent]
    closest = difflib.get_close_matches(name, names, cutoff=0)
    raise DennError(f"no shipped run is named {name!r}; the closest are {', '.join(closest)}")


def find_claim_targets(name: str) -> list[ClaimTarget]:
    """Return the targets of the claim `<id>`, or the one target `<id>.<data set>`."""
    targets = list_claim_targets()
    if matches := [target for target in targets if name in (target.claim_id, target.selector)]:
        return matches
    selectors = ", ".join(target.selector for target in targets)
    raise DennError(f"no claim is named {name!r}; give ID or ID.DATASET, from: {selectors}")


def group_by_claim(references: list[ReferenceRun], targets: list[ClaimTarget]) -> list[RunGroup]:
    """Return, for each of `targets`, the shipped runs that its verdict compares."""
    plan = Results.from_reference().plan
    by_config_id = {reference.run.config_id: reference for reference in references}
    groups = []
    for target in targets:
        config_ids = [run.config_id for run in target.iterate_runs(plan)]
        runs = [by_config_id[key] for key in config_ids if key in by_config_id]
        groups.append(RunGroup(target.selector, target.dataset, runs))
    return groups


def group_remaining_runs(references: list[ReferenceRun], groups: list[RunGroup]) -> RunGroup:
    """Return the replayable runs that are in none of `groups`."""
    grouped = {reference for group in groups for reference in group.runs}
    runs = [item for item in references if item not in grouped and not item.run.parent]
    return RunGroup("runs outside the claims", "other", runs)

"""The records behind a plan's outputs: the user's own, or the shipped ones."""

from collections.abc import Iterable

from denn.core import records
from denn.core.formatting import format_count, format_list
from denn.core.paths import REFERENCE_DIRECTORY
from denn.core.records import Record
from denn.core.specs import RunSpec
from denn.plan.params import Setting
from denn.plan.plan import Plan
from denn.plan.schema import Params

MAX_LISTED_ITEMS = 4


class Results:
    """A plan's records, each read at most once. Any record may be missing."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._records: dict[str, Record | None] = {}

    @classmethod
    def from_reference(cls) -> "Results":
        """Return the shipped records, under the paper's protocol."""
        return cls(Plan(Params(), None, REFERENCE_DIRECTORY, use_local_data=False))

    @property
    def is_shipped(self) -> bool:
        """Whether the records are the shipped ones."""
        return self.plan.directory == REFERENCE_DIRECTORY

    def get_record(self, run: RunSpec) -> Record | None:
        """Return the record of `run`, or None if it has not finished."""
        if run.id not in self._records:
            path = run.reference_path if self.is_shipped else run.record_path
            self._records[run.id] = records.read_record(path) if path.exists() else None
        return self._records[run.id]

    def list_finished(self, output: str) -> list[tuple[RunSpec, Record]]:
        """Return each run of `output` that has a record, with that record."""
        return [
            (run, record) for run in self.plan.list_runs(output) if (record := self.get_record(run))
        ]

    def list_missing(self, output: str) -> list[RunSpec]:
        """Return the runs of `output` that have no record."""
        return [run for run in self.plan.list_runs(output) if not self.get_record(run)]

    def list_adopted(self, runs: Iterable[RunSpec]) -> list[str]:
        """Return the run ids of those `runs` that `denn reference adopt` copied."""
        found = filter(None, map(self.get_record, runs))
        return [record["id"] for record in found if is_adopted(record)]

    def list_warnings(self, output: str) -> list[str]:
        """Return the reasons why `output` does not test the paper independently, if any."""
        warnings = [self.describe_deviations(output), self.describe_adoption(output)]
        return [warning for warning in warnings if warning]

    def describe_adoption(self, output: str) -> str | None:
        """Return a warning if any run of `output` is adopted, else None."""
        if not (adopted := self.list_adopted(self.plan.list_runs(output))):
            return None
        run_count = len(self.list_finished(output))
        warning = f"{len(adopted):,} of {format_count(run_count, 'run')} adopted from the shipped "
        warning += "records and not run here; adopted runs verify nothing."
        if len(adopted) < run_count:
            warning += " The run_note column of each CSV file marks them."
        return warning

    def describe_deviations(self, output: str) -> str | None:
        """Return the settings of `output` that differ from the paper's protocol, if any."""
        deviations = self.plan.get_protocol_deviations(output)
        if not deviations:
            return None
        deviations = sorted(deviations, key=lambda setting: setting.key != "stand_ins")
        changes = format_list(map(_describe_setting, deviations), MAX_LISTED_ITEMS)
        return f"Not the paper's protocol ({changes})."


def is_adopted(record: Record) -> bool:
    """Return whether `record` is a copy of a shipped record."""
    return bool(record["provenance"].get("adopted"))


def _describe_setting(setting: Setting) -> str:
    if setting.key == "stand_ins":
        return "small stand-ins for the paper's data sets"
    if isinstance(setting.value, list) and len(setting.value) > MAX_LISTED_ITEMS:
        return f"{setting.key} = {len(setting.value)} values"
    return f"{setting.key} = {setting.value}"

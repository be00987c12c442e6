"""Applies the claims' rules to the records, and builds the entries of claims.json."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from denn.analysis import rules, tidy, uci
from denn.analysis.claims import CLAIMS, Check, Claim
from denn.analysis.results import Results
from denn.analysis.statistics import Evidence
from denn.core.errors import DennError
from denn.core.formatting import format_count
from denn.core.specs import RunSpec
from denn.plan.catalogue import FIGURES, TITLES
from denn.plan.models import format_model_label
from denn.plan.outputs import TableOutput

OUTCOMES = {
    rules.REPRODUCED: "holds",
    rules.CONTRADICTED: "fails",
    rules.INCONCLUSIVE: "not shown",
    rules.NOT_RUN: "not run",
}
DATASET_TITLES = TITLES | {"uci": "UCI"}


def list_claim_keys() -> dict[tuple[str, str], tuple[Claim, str]]:
    """Return the claim and the output behind each verdict, by claim id and data set."""
    return {
        (claim.id, FIGURES[output].datasets[0] if output in FIGURES else "uci"): (claim, output)
        for claim in CLAIMS
        for output in claim.outputs
    }


@functools.lru_cache(maxsize=8)
def evaluate_claims(results: Results) -> list[Evidence]:
    """Return every entry of claims.json. The result is cached, so do not modify it."""
    return [evaluate_claim(results, *key) for key in list_claim_keys()]


def evaluate_claim(
    results: Results, claim_id: str, dataset: str, runs: Sequence[RunSpec] | None = None
) -> Evidence:
    """Return one entry of claims.json, whose keys docs/protocol.md lists.

    If `runs` is given, only those runs are used, and no sensitivity check is made.
    """
    if (claim_id, dataset) not in (keys := list_claim_keys()):
        known = ", ".join(".".join(key) for key in keys)
        raise DennError(f"there is no claim {claim_id}.{dataset}; there are {known}")
    claim, output = keys[claim_id, dataset]
    checks = claim.checks if runs is None else ()
    runs = _list_runs(results, output, dataset) if runs is None else runs
    evidence = _apply_rule(results, claim, output, runs)
    has_test = evidence["test"] is not None
    is_judged = has_test and not (evidence.get("too_few_samples") or evidence.get("off_protocol"))
    compared_runs = _select_compared_runs(results, claim, evidence, runs)
    sensitivity = [_evaluate_check(results, check, output, dataset) for check in checks]
    for result in sensitivity:
        is_comparable = is_judged and result["verdict"] != rules.NOT_RUN
        result["agrees"] = result["verdict"] == evidence["verdict"] if is_comparable else None
    adopted_runs = results.list_adopted(compared_runs)
    at_chance = _list_networks_at_chance(results, compared_runs)
    entry = {
        "id": claim.id,
        "dataset": dataset,
        "verdict": evidence["verdict"],
        "claim": claim.text,
        "output": output,
        "source": claim.source,
        "rule": claim.rule,
        "explanation": claim.explain(evidence) if is_judged else evidence["reason"],
        "checks": _summarize_checks(sensitivity) if is_judged else "",
        "caveats": _list_caveats(claim, at_chance, len(adopted_runs), len(compared_runs)),
        **evidence,
        "sensitivity": sensitivity,
        "at_chance": at_chance,
        "runs": [run.config_id for run in compared_runs],
        "adopted_runs": adopted_runs,
    }
    return _to_json_value(entry)


def _list_runs(results: Results, output: str, dataset: str) -> list[RunSpec]:
    runs = results.plan.list_runs(output)
    if _is_table(results, output):
        return runs
    name = results.plan.datasets.get_dataset(dataset).name
    return [run for run in runs if run.data.name == name]


def _is_table(results: Results, output: str) -> bool:
    return isinstance(results.plan.outputs[output], TableOutput)


def _apply_rule(
    results: Results, test: Claim | Check, output: str, runs: Sequence[RunSpec]
) -> Evidence:
    """Apply `test.evaluate` to the part of `output`'s table that comes from `runs`."""
    run_ids = {record["id"] for record in map(results.get_record, runs) if record}
    if _is_table(results, output):
        table = uci.add_published_networks(uci.build_table(results))
        for model, column in uci.MODEL_COLUMNS.items():
            table[column] = table[column].where(table[uci.RUN_ID_COLUMNS[model]].isin(run_ids))
    elif reason := _describe_missing_runs(results, runs):
        return rules.make_empty_verdict(rules.NOT_RUN, reason)
    else:
        table = tidy.build_table(results, output)
        table = table[table.run_id.isin(run_ids)]
    evidence = test.evaluate(table)
    deviations = results.describe_deviations(output)
    if deviations and evidence["verdict"] != rules.NOT_RUN:
        reason = f"{deviations} It judges nothing of the paper."
        evidence |= {"verdict": rules.INCONCLUSIVE, "reason": reason, "off_protocol": True}
    return evidence


def _describe_missing_runs(results: Results, runs: Sequence[RunSpec]) -> str | None:
    """A figure's rule needs every run of the first seed."""
    first_seed = min(run.seed for run in runs)
    required_runs = [run for run in runs if run.seed == first_seed]
    finished_count = sum(results.get_record(run) is not None for run in required_runs)
    if finished_count == len(required_runs):
        return None
    return f"{finished_count} of the first seed's {len(required_runs)} runs are done."


def _evaluate_check(results: Results, check: Check, output: str, dataset: str) -> Evidence:
    output = check.output or output
    if check.is_published:
        evidence = check.evaluate(uci.add_published_networks(uci.load_published_table()))
    elif results.plan.get_protocol_deviations(output):
        reason = f"{results.describe_deviations(output)} It would judge nothing of the paper."
        evidence = rules.make_empty_verdict(rules.NOT_RUN, reason)
    else:
        evidence = _apply_rule(results, check, output, _list_runs(results, output, dataset))
    if evidence.pop("too_few_samples", False):
        evidence["verdict"] = rules.NOT_RUN
    finding = check.finding.format(OUTCOMES[evidence["verdict"]])
    return {"id": check.id, "finding": finding, "agrees": None} | evidence


def _summarize_checks(sensitivity: list[Evidence]) -> str:
    """Return how many checks agree with the verdict, and what the others found."""
    completed = [check for check in sensitivity if check["agrees"] is not None]
    parts = []
    if completed:
        verb = "agrees" if len(completed) == 1 else "agree"
        agreeing_count = sum(check["agrees"] for check in completed)
        parts.append(f"{agreeing_count} of {format_count(len(completed), 'check')} {verb}")
    parts += [check["finding"] for check in completed if not check["agrees"]]
    if len(completed) < len(sensitivity):
        parts.append(f"{format_count(len(sensitivity) - len(completed), 'check')} not run")
    return "; ".join(parts)


def _select_compared_runs(
    results: Results, claim: Claim, evidence: Evidence, runs: Sequence[RunSpec]
) -> list[RunSpec]:
    if evidence["test"] is None:
        return []
    runs = [run for run in runs if run.model in claim.models and results.get_record(run)]
    if "networks" in evidence:
        networks = {(network["model"], network["d"]) for network in evidence["networks"]}
        return [
            run for run in runs if (run.model, run.d) in networks and run.seed in evidence["seeds"]
        ]
    if _is_table(results, claim.outputs[0]):
        columns = [uci.MODEL_COLUMNS[model] for model in claim.models]
        tasks = uci.select_comparable_tasks(uci.build_table(results), columns).index
        return [run for run in runs if run.data.name in tasks]
    return runs


def _list_networks_at_chance(results: Results, runs: Sequence[RunSpec]) -> list[str]:
    """Return a phrase for each network that stayed at chance on any of its seeds."""
    flags: dict[str, list[bool]] = {}
    for run in runs:
        # A UCI run is the best of a grid, on one of many tasks, and so is not one network.
        if len(run.settings.get("fits", [])) == 1 and (record := results.get_record(run)):
            label = format_model_label(run.model, run.d)
            flags.setdefault(label, []).append(tidy.is_at_chance(record))
    return [
        f"{label} stays at chance on {sum(seeds)} of {format_count(len(seeds), 'seed')}"
        for label, seeds in flags.items()
        if any(seeds)
    ]


def _list_caveats(
    claim: Claim, at_chance: list[str], adopted_count: int, run_count: int
) -> list[str]:
    caveats = [f"{phrase}, so that comparison says little." for phrase in at_chance]
    if adopted_count:
        caveats.append(
            f"{adopted_count} of its {format_count(run_count, 'run')} adopted from the shipped "
            "records; adopted runs verify nothing."
        )
    return [*caveats, claim.caveat] if claim.caveat else caveats


def _to_json_value(value: Any) -> Any:
    """Return `value` as JSON holds it, without the last digits, which vary between processors."""
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.8g}") if math.isfinite(value) else None
    return None if value is pd.NA else value

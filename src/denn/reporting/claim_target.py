"""One verdict from the user's runs, beside the shipped one."""

from denn.analysis import rules, verdicts
from denn.analysis.results import Results
from denn.analysis.statistics import Evidence
from denn.core.formatting import format_estimate
from denn.core.logging import log
from denn.plan.claim_targets import ClaimTarget

SHIPPED_KEYS = ("verdict", "effect", "effect_is", "interval", "n", "checks")


def compare_with_shipped(target: ClaimTarget, results: Results) -> Evidence:
    """Return the user's entry as in claims.json, with `shipped` and `agrees_with_shipped` added.

    `agrees_with_shipped` is None if either side has no verdict on the paper. The comparison is
    also logged, so that it appears in the output of `snakemake`.
    """
    key = target.claim_id, target.dataset
    entry = verdicts.evaluate_claim(results, *key, results.plan.list_runs(target.name))
    shipped = verdicts.evaluate_claim(Results.from_reference(), *key)
    is_comparable = _is_judged(entry) and _is_judged(shipped)
    comparison = entry | {
        "shipped": {name: shipped.get(name) for name in SHIPPED_KEYS},
        "agrees_with_shipped": entry["verdict"] == shipped["verdict"] if is_comparable else None,
    }
    log.info("%s", _format_comparison(target, comparison))
    return comparison


def _is_judged(entry: Evidence) -> bool:
    return entry["verdict"] != rules.NOT_RUN and not (
        entry.get("off_protocol") or entry.get("too_few_samples")
    )


def _format_verdict(entry: Evidence) -> str:
    if entry["effect"] is None:
        return entry["verdict"]
    estimate = format_estimate(entry["effect"], entry["interval"])
    return f"{entry['verdict']}; effect {estimate}, n = {entry['n']}: {entry['effect_is']}"


def _format_comparison(target: ClaimTarget, comparison: Evidence) -> str:
    shipped = comparison["shipped"]
    conclusion = {
        True: "The verdicts agree.",
        False: "The verdicts DIFFER.",
        None: f"The verdicts cannot be compared. {comparison['reason']}",
    }[comparison["agrees_with_shipped"]]
    lines = [
        f"{target.selector}: {comparison['claim']}",
        f"  yours:   {_format_verdict(comparison)}",
        f"  shipped: {_format_verdict(shipped)}",
    ]
    if shipped["checks"]:
        lines.append(f"           {shipped['checks']}")
    return "\n".join(lines + [f"  {text}" for text in (conclusion, *comparison["caveats"])])

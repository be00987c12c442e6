"""The verdicts, their evidence and their rules, as Markdown."""

from denn.analysis import rules, tidy, verdicts
from denn.analysis.claims import CLAIMS, Claim
from denn.analysis.explanations import format_ratio
from denn.analysis.results import Results
from denn.analysis.statistics import Evidence
from denn.core.formatting import format_estimate, format_list, format_number
from denn.plan.models import format_model_label
from denn.reporting.docs.markdown import format_table


def render_verdict_table(results: Results) -> str:
    """Return a table with a row for each verdict, beside its checks and caveats."""
    rows = [
        (
            entry["claim"],
            verdicts.DATASET_TITLES[entry["dataset"]],
            _emphasize_verdict(entry["verdict"]),
            entry["n"] or "",
            " ".join(_list_qualifications(entry)),
        )
        for entry in verdicts.evaluate_claims(results)
    ]
    return format_table(["Claim", "Data", "Verdict", "n", "Sensitivity checks and caveats"], rows)


def _emphasize_verdict(verdict: str) -> str:
    return f"**{verdict}**" if verdict in (rules.REPRODUCED, rules.CONTRADICTED) else verdict


def _list_qualifications(entry: Evidence) -> list[str]:
    return [f"{entry['checks']}.", *entry["caveats"]] if entry["checks"] else entry["caveats"]


def render_rule_table() -> str:
    """Return a table of each claim's source and rule, and the ids of its checks."""
    rows = [
        (
            f"`{claim.id}`",
            claim.source,
            claim.rule,
            "; ".join(f"`{check.id}`" for check in claim.checks),
        )
        for claim in CLAIMS
    ]
    return format_table(["Claim", "In the paper", "Rule", "Sensitivity checks"], rows)


def render_claim(results: Results, claim: Claim) -> str:
    """Return the verdict, numbers and checks of `claim`, for each of its data sets."""
    paragraphs = []
    for entry in verdicts.evaluate_claims(results):
        if entry["id"] != claim.id:
            continue
        if len(claim.outputs) > 1:
            paragraphs.append(f"### {verdicts.DATASET_TITLES[entry['dataset']]}")
        qualifications = " ".join(_list_qualifications(entry))
        paragraphs += [f"**Verdict: {entry['verdict']}.** {qualifications}", entry["explanation"]]
        if "networks" in entry:
            paragraphs.append(_render_networks(results, entry))
        elif "mean_ranks" in entry:
            paragraphs.append(_render_rivals(entry))
        if "furthest" in entry:
            tasks = (
                f"`{task}` ({format_number(difference, 2)})"
                for task, difference in entry["furthest"].items()
            )
            paragraphs.append(f"The largest differences are in {format_list(tasks)}.")
        paragraphs.append(_render_checks(entry))
    return "\n\n".join(paragraphs)


def _render_networks(results: Results, entry: Evidence) -> str:
    """Return the five compared networks, beside the fairness check's best rate for each model."""
    table = tidy.build_table(results, entry["output"])
    table = table[(table.metric == "test_accuracy") & table.seed.isin(entry["seeds"])]
    best_rates = {
        row["model"]: row
        for check in entry["sensitivity"]
        for row in check.get("learning_rates", [])
    }
    rows = []
    for network, comparison in zip(entry["networks"], [None, *entry["comparisons"]], strict=True):
        model, d = network["model"], network["d"]
        label = format_model_label(model, d)
        accuracies = table.value[(table.model == model) & (table.d.fillna(0) == (d or 0))]
        rows.append(
            (
                label,
                format_number(entry["train_loss"][label], 2),
                format_ratio(comparison) if comparison else "",
                format_number(comparison["p_holm"], 2) if comparison else "",
                f"{accuracies.mean():.4f}" if len(accuracies) else "",
                _describe_best_rate(best_rates[model]) if model in best_rates else "",
            )
        )
    headings = ["Network", "Training loss", "Multiple of DENN's", "p (Holm)", "Test accuracy"]
    return format_table([*headings, "Loss at the best learning rate"], rows)


def _describe_best_rate(row: Evidence) -> str:
    text = f"{format_number(row['train_loss'], 2)} from {row['lr_by_loss']:g}"
    return f"{text}, at d = {row['d']}" if row["d"] else text


def _render_rivals(entry: Evidence) -> str:
    rows = [
        (
            row["comparison"],
            format_estimate(row["effect"], row["interval"], 2),
            f"{row['wins']} / {row['ties']} / {row['losses']}",
            format_number(row["p_holm"], 2),
        )
        for row in entry["comparisons"]
    ]
    return format_table(["Test accuracy", "Mean", "Wins / ties / losses", "p (Holm)"], rows)


def _render_checks(entry: Evidence) -> str:
    rows = []
    for check in entry["sensitivity"]:
        evidence, sample_count = check["reason"], ""
        if check["test"] and check["verdict"] != rules.NOT_RUN:
            effect = format_estimate(check["effect"], check["interval"])
            evidence, sample_count = f"{check['effect_is']}: {effect}", check["n"]
        agreement = {True: "yes", False: "**no**", None: ""}[check["agrees"]]
        rows.append((check["finding"], agreement, evidence, sample_count))
    return format_table(["Check", "Agrees", "Least favourable comparison", "n"], rows)

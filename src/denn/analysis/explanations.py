"""Two plain sentences on why a rule gave its verdict, written from the evidence."""

from denn.analysis import uci
from denn.analysis.rules import CONTRADICTED, EQUIVALENCE_MARGIN, REPRODUCED
from denn.analysis.statistics import Evidence
from denn.core.formatting import format_count, format_estimate, format_list, format_number


def explain_growth(evidence: Evidence, cause_of_fall: str = "") -> str:
    """Explain `rules.evaluate_growth`. `cause_of_fall` is a clause, used if the count falls."""
    counts = evidence["mean_counts"]
    first, last, peak = next(iter(counts)), next(reversed(counts)), max(counts, key=counts.get)
    text = f"The mean count goes from {counts[first]:,.0f} at d = {first} "
    text += f"to {counts[last]:,.0f} at d = {last}"
    if peak not in (first, last):
        text += f", with a peak of {counts[peak]:,.0f} at d = {peak}"
    steps = evidence["comparisons"][1:] or evidence["comparisons"]
    fall_count = sum(row["direction"] < 0 for row in steps)
    if evidence["verdict"] == REPRODUCED:
        return f"{text}. That rise is significant, and no step in d lowers the count significantly."
    if evidence["verdict"] != CONTRADICTED:
        return f"{text}. The two ends do not differ significantly, and no step shows a clear fall."
    if not fall_count:
        return f"{text}. It ends significantly below where it starts{cause_of_fall}."
    return (
        f"{text}. It falls significantly at {fall_count} of {len(steps)} steps in d{cause_of_fall}."
    )


def explain_dominance(evidence: Evidence) -> str:
    """Explain `rules.evaluate_dominance`."""
    rows = evidence["comparisons"]
    above, below = (sum(row["direction"] == sign for row in rows) for sign in (1, -1))
    weakest = min(rows, key=lambda row: row["effect"])
    text = f"DENN's count is significantly higher at {above} of {len(rows)} values of d, "
    text += f"and significantly lower at {below or 'none'}. "
    text += f"The smallest difference is {weakest['comparison']}, "
    text += f"{format_estimate(weakest['effect'], weakest['interval'])} transitions"
    return text + ("." if weakest["direction"] else ", which is a tie and so no win.")


def explain_fit(evidence: Evidence) -> str:
    """Explain `rules.evaluate_fit`."""
    (denn, denn_loss), *rivals = (
        (label.replace(", ", " at "), loss) for label, loss in evidence["train_loss"].items()
    )
    rows = dict(zip(rivals, evidence["comparisons"], strict=True))
    (rival, rival_loss), closest = min(rows.items(), key=lambda item: item[1]["effect"])
    text = f"Over {format_count(evidence['n'], 'seed')}, {denn} reaches a training loss of "
    text += f"{format_number(denn_loss, 2)}, and its best rival, {rival}, reaches "
    text += f"{format_number(rival_loss, 2)}, which is {format_ratio(closest)} times that. "
    if evidence["verdict"] == REPRODUCED:
        return text + "DENN's lead over every rival is larger than the seeds' variation explains."
    direction = -1 if evidence["verdict"] == CONTRADICTED else 0
    names = format_list(name for (name, _), row in rows.items() if row["direction"] == direction)
    if direction:
        return text + f"DENN's loss is significantly higher than that of {names}."
    return text + f"The seeds vary too much to separate DENN from {names}."


def format_ratio(row: Evidence) -> str:
    """Return a comparison in decades of loss as a ratio of losses, with its interval."""
    interval = row["interval"] and [10 ** min(bound, 30) for bound in row["interval"]]
    return format_estimate(10 ** row["effect"], interval)


def explain_equivalence(evidence: Evidence) -> str:
    """Explain `rules.evaluate_equivalence`."""
    margin = f"±{EQUIVALENCE_MARGIN}"
    conclusion = {
        REPRODUCED: f"That is precise enough to place the true difference within {margin}.",
        CONTRADICTED: f"That places the true difference outside {margin}.",
    }.get(evidence["verdict"], f"That leaves open whether the true difference is within {margin}.")
    return f"{_describe_mean_difference(evidence)} {conclusion}"


def explain_difference(evidence: Evidence) -> str:
    """Explain `rules.evaluate_difference`."""
    (row,) = evidence["comparisons"]
    text = f"{_describe_mean_difference(evidence)} Ours is higher on {row['wins']} tasks and lower "
    text += f"on {row['losses']}, and the difference is "
    p_value = f"(p = {format_number(row['p'], 2)})"
    if row["direction"]:
        return text + f"significant {p_value}."
    return text + f"not significant {p_value}, which is weaker than showing that the two are equal."


def _describe_mean_difference(evidence: Evidence) -> str:
    difference = format_estimate(evidence["effect"], evidence["interval"], 2)
    tasks = format_count(evidence["n"], "task")
    return f"Over {tasks}, our accuracy minus the printed one is {difference} on average."


def explain_ranking(evidence: Evidence) -> str:
    """Explain `rules.evaluate_ranking`."""
    (column, rank), *rivals = evidence["mean_ranks"].items()
    best_rival, rival_rank = min(rivals, key=lambda item: item[1])
    text = f"Over {format_count(evidence['n'], 'task')}, {uci.LABELS[column]} has a mean rank of "
    text += f"{rank:.2f} among {len(rivals) + 1} networks (1 is best), and its best rival, "
    text += f"{uci.LABELS[best_rival]}, has {rival_rank:.2f}. "
    if evidence["verdict"] == REPRODUCED:
        return text + "Task by task, it is significantly above every rival."
    direction = -1 if evidence["verdict"] == CONTRADICTED else 0
    names = format_list(
        f"{uci.LABELS[rival]} ({row['wins']} wins to {row['losses']}, "
        f"p = {format_number(row['p_holm'], 2)})"
        for (rival, _), row in zip(rivals, evidence["comparisons"], strict=True)
        if row["direction"] == direction
    )
    relation = "is significantly below" if direction else "does not differ significantly from"
    return text + f"Task by task, it {relation} {names}."

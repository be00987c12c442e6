"""How each claim is judged. docs/protocol.md states these rules; results never change them."""

import itertools
from collections.abc import Sequence

import pandas as pd

from denn.analysis import statistics, summary, uci
from denn.analysis.statistics import ALPHA, Evidence
from denn.plan.models import BASELINES, format_model_label

REPRODUCED = "reproduced"
CONTRADICTED = "contradicted"
INCONCLUSIVE = "inconclusive"
NOT_RUN = "not run"
MIN_SEEDS, MIN_TASKS, EQUIVALENCE_MARGIN = 3, 100, 0.015
ACCURACY_DIFFERENCE_BOUNDS = (-1.0, 1.0)
WILCOXON_TEST = "two-sided Wilcoxon signed-rank, Holm-corrected"
Network = tuple[str, int]  # A model and its d, which is 0 for a model without branches.


def make_empty_verdict(verdict: str, reason: str) -> Evidence:
    """Return a verdict for which no test could be run."""
    return {
        "verdict": verdict,
        "reason": reason,
        "effect": None,
        "interval": None,
        "test": None,
        "n": 0,
    }


def _make_verdict(verdict: str, reason: str, row: Evidence, unit: str, test: str) -> Evidence:
    """Return a verdict whose headline effect is that of the comparison `row`."""
    return {
        "verdict": verdict,
        "reason": reason,
        **{key: row[key] for key in ("effect", "interval", "n")},
        "effect_is": f"{row['comparison']}, in {unit}",
        "test": test,
    }


def _judge_comparisons(
    rows: list[Evidence], required_rows: list[Evidence], unit: str, test: str
) -> Evidence:
    """Reproduced if all `required_rows` are significantly positive, and no row is negative."""
    negative_rows = [row for row in rows if row["direction"] < 0]
    undecided_rows = [row for row in required_rows if not row["direction"]]
    names = "; ".join(row["comparison"] for row in negative_rows or undecided_rows)
    if negative_rows:
        verdict, reason = CONTRADICTED, f"Significantly against the claim: {names}."
    elif undecided_rows:
        verdict, reason = INCONCLUSIVE, f"No significant difference: {names}."
    else:
        verdict = REPRODUCED
        reason = "Every comparison that the claim needs is significantly in its favour."
    weakest_row = min(negative_rows or required_rows, key=lambda row: row["effect"])
    return _make_verdict(verdict, reason, weakest_row, unit, test) | {"comparisons": rows}


def _require_samples(evidence: Evidence, minimum: int, unit: str) -> Evidence:
    if evidence["n"] >= minimum:
        return evidence
    reason = f"Too few {unit}: {evidence['n']}, where the rule needs {minimum}."
    return evidence | {"verdict": INCONCLUSIVE, "reason": reason, "too_few_samples": True}


def _pivot_by_d(table: pd.DataFrame, model: str, metric: str) -> pd.DataFrame:
    """Return a row for each seed or trajectory, and a column for each d (0 if there is none)."""
    rows = table[(table.model == model) & (table.metric == metric)]
    return rows.fillna({"d": 0}).pivot(index="seed", columns="d", values="value")


def evaluate_growth(table: pd.DataFrame, model: str, metric: str = "transitions") -> Evidence:
    """Test that `model`'s count rises from the smallest d to the largest, and never falls."""
    counts = _pivot_by_d(table, model, metric)
    if len(branches := list(counts)) < 2:
        return make_empty_verdict(INCONCLUSIVE, "There is only one d.")
    pairs = [(branches[0], branches[-1]), *itertools.pairwise(branches)]
    differences = {f"d = {high} minus d = {low}": counts[high] - counts[low] for low, high in pairs}
    rows = statistics.run_paired_tests(differences, "wilcoxon")
    evidence = _judge_comparisons(rows, rows[:1], "transitions", WILCOXON_TEST)
    return evidence | {"mean_counts": {str(d): mean for d, mean in counts.mean().items()}}


def evaluate_dominance(table: pd.DataFrame, rival: str, min_d: int = 1) -> Evidence:
    """Test that DENN's count is above `rival`'s at every d from `min_d`."""
    denn_counts = _pivot_by_d(table, "denn", "transitions")
    rival_counts = _pivot_by_d(table, rival, "transitions")
    differences = {
        f"DENN minus {format_model_label(rival)} at d = {d}": denn_counts[d]
        - rival_counts[d if d in rival_counts else 0]
        for d in denn_counts
        if d >= min_d
    }
    if not differences:
        return make_empty_verdict(NOT_RUN, f"There is no d of {min_d} or more.")
    rows = statistics.run_paired_tests(differences, "wilcoxon")
    return _judge_comparisons(rows, rows, "transitions", WILCOXON_TEST)


def evaluate_fit(
    table: pd.DataFrame, select_on_all_seeds: bool = False, exclude_first_seed: bool = False
) -> Evidence:
    """Test that the best DENN's training loss is below the best Maxout's and each ReLU network's.

    The best d is selected on the first seed, so that further seeds need only five networks.
    """
    first_seed, losses = table.seed.min(), {}
    for model in ("denn", "maxout", *BASELINES):
        by_d = _pivot_by_d(table, model, "train_loss")
        if by_d.loc[first_seed].isna().all():
            return make_empty_verdict(INCONCLUSIVE, f"{format_model_label(model)} diverged.")
        d = int(by_d.loc[first_seed].idxmin())
        if select_on_all_seeds:
            d = _select_d_by_mean(table, model) or d
        if _has_diverged(table, (model, d)):
            reason = f"{format_model_label(model, d)} diverged on some seeds."
            return make_empty_verdict(INCONCLUSIVE, reason)
        losses[model, d] = by_d[d].drop(first_seed) if exclude_first_seed else by_d[d]
    shared_seeds = pd.concat(losses.values(), axis=1).dropna().index
    if shared_seeds.empty:
        return make_empty_verdict(NOT_RUN, "No further seed has all five networks.")
    evidence = _compare_losses({network: loss[shared_seeds] for network, loss in losses.items()})
    return _require_samples(evidence, MIN_SEEDS, "seeds") | {
        "networks": [{"model": model, "d": d or None} for model, d in losses],
        "seeds": shared_seeds.tolist(),
    }


def _has_diverged(table: pd.DataFrame, network: Network) -> bool:
    diverged = table[table.metric == "diverged"]
    return network in zip(diverged.model, diverged.d.fillna(0), strict=True)


def _get_non_diverged_losses(table: pd.DataFrame, model: str) -> pd.DataFrame:
    """Return the losses by seed and d, without any d that diverged on some seed."""
    losses = _pivot_by_d(table, model, "train_loss")
    return losses.loc[:, [not _has_diverged(table, (model, d)) for d in losses.columns]]


def _select_d_by_mean(table: pd.DataFrame, model: str) -> int | None:
    """Select among the d with MIN_SEEDS seeds, if any, so that a single run cannot decide."""
    candidates = _get_non_diverged_losses(table, model).dropna(axis=1, thresh=MIN_SEEDS)
    if candidates.empty:
        return None
    return int(candidates.apply(summary.compute_log_loss).mean().idxmin())


def _compare_losses(losses: dict[Network, pd.Series]) -> Evidence:
    """Test the first network's losses, paired by seed, against each other network's."""
    log_losses = {
        format_model_label(*network): summary.compute_log_loss(loss.dropna())
        for network, loss in losses.items()
    }
    denn, *rivals = log_losses
    differences = {
        f"{rival} minus {denn}": log_losses[rival] - log_losses[denn] for rival in rivals
    }
    rows = statistics.run_paired_tests(differences, "t")
    test = "two-sided paired t, Holm-corrected"
    evidence = _judge_comparisons(rows, rows, "decades of training loss", test)
    return evidence | {"train_loss": {name: 10 ** loss.mean() for name, loss in log_losses.items()}}


def evaluate_fit_with_d_from_all_seeds(table: pd.DataFrame) -> Evidence:
    """Repeat `evaluate_fit` with each d selected by its mean loss.

    A d with too few seeds is no candidate, so the result cannot then be `reproduced`.
    """
    evidence = evaluate_fit(table, select_on_all_seeds=True)
    if evidence["verdict"] == REPRODUCED:
        for model in ("denn", "maxout"):
            seed_counts = _get_non_diverged_losses(table, model).count()
            untested = ", ".join(str(int(d)) for d in seed_counts.index[seed_counts < MIN_SEEDS])
            if untested:
                reason = f"{format_model_label(model)} has fewer than {MIN_SEEDS} seeds"
                return make_empty_verdict(NOT_RUN, f"{reason} at d = {untested}.")
    return evidence


def evaluate_fit_against_every_maxout(table: pd.DataFrame) -> Evidence:
    """Repeat `evaluate_fit` with Maxout at every d in place of the best one.

    A d with too few seeds, or a diverged one, is not tested, so the result cannot be `reproduced`.
    """
    main = evaluate_fit(table)
    if not main["test"] or main.get("too_few_samples"):
        return main
    denn, _, *baselines = [(network["model"], network["d"] or 0) for network in main["networks"]]
    maxouts = [("maxout", int(d)) for d in _pivot_by_d(table, "maxout", "train_loss")]
    losses = {
        (model, d): _pivot_by_d(table, model, "train_loss")[d].reindex(main["seeds"])
        for model, d in [denn, *maxouts, *baselines]
    }
    tested = {
        network: loss
        for network, loss in losses.items()
        if loss.count() >= MIN_SEEDS and not _has_diverged(table, network)
    }
    evidence = _compare_losses(tested)
    if evidence["verdict"] == REPRODUCED and len(tested) < len(losses):
        untested = ", ".join(str(d) for model, d in losses if (model, d) not in tested)
        reason = f"Maxout diverged, or has fewer than {MIN_SEEDS} seeds, at d = {untested}."
        return make_empty_verdict(NOT_RUN, reason)
    return evidence


def compare_best_learning_rates(table: pd.DataFrame) -> Evidence:
    """Compare the networks of the fairness check, each at the rate that gives its lowest loss."""
    best = summary.select_learning_rates(summary.compute_means(table), table.lr.nunique())
    if len(best) < table.model.nunique():
        return make_empty_verdict(NOT_RUN, "A network diverged at every learning rate.")
    rows = best.to_dict("records")
    losses = {format_model_label(row["model"], row["d"]): row["train_loss"] for row in rows}
    log_losses = summary.compute_log_loss(pd.Series(losses))
    denn = log_losses.index[(best.model == "denn").argmax()]
    rival = log_losses.drop(denn).idxmin()
    effect = log_losses[rival] - log_losses[denn]
    verdict = REPRODUCED if effect > 0 else CONTRADICTED if effect < 0 else INCONCLUSIVE
    row = {"comparison": f"{rival} minus {denn}", "effect": effect, "interval": None}
    reason = f"The lowest loss is that of {log_losses.idxmin()}."
    evidence = _make_verdict(
        verdict, reason, row | {"n": table.seed.nunique()}, "decades of training loss", "none"
    )
    return evidence | {"train_loss": losses, "learning_rates": rows}


def _compute_differences(
    table: pd.DataFrame, column: str, rivals: Sequence[str]
) -> dict[str, pd.Series]:
    scores = uci.select_comparable_tasks(table, [column, *rivals])
    return {
        f"{uci.LABELS[column]} minus {uci.LABELS[rival]}": scores[column] - scores[rival]
        for rival in rivals
        if not scores.empty
    }


def _make_no_tasks_verdict() -> Evidence:
    return make_empty_verdict(NOT_RUN, "No task has every column that is compared.")


def evaluate_equivalence(
    table: pd.DataFrame, column: str, reference: str, min_tasks: int = MIN_TASKS
) -> Evidence:
    """Test that `column` is within EQUIVALENCE_MARGIN of `reference`, on average over tasks."""
    if not (named_differences := _compute_differences(table, column, [reference])):
        return _make_no_tasks_verdict()
    (row,) = statistics.run_paired_tests(named_differences, "t", ACCURACY_DIFFERENCE_BOUNDS)
    (differences,) = named_differences.values()

    def compute_p_value(sign: int, alternative: str) -> float:
        return statistics.compute_t_p_value(differences, sign * EQUIVALENCE_MARGIN, alternative)

    p_within = max(compute_p_value(-1, "greater"), compute_p_value(1, "less"))
    p_beyond = min(compute_p_value(-1, "less"), compute_p_value(1, "greater"))
    if p_within < ALPHA:
        verdict, relation = REPRODUCED, "significantly within"
    elif p_beyond < ALPHA:
        verdict, relation = CONTRADICTED, "significantly beyond"
    else:
        verdict, relation = INCONCLUSIVE, "neither significantly within nor beyond"
    reason = f"The mean difference is {relation} ±{EQUIVALENCE_MARGIN}."
    evidence = _make_verdict(verdict, reason, row, "test accuracy", "two one-sided paired t")
    evidence |= {"p": p_within, "furthest": select_largest(differences, 5).to_dict()}
    return _require_samples(evidence, min_tasks, "tasks")


def select_largest(differences: pd.Series, count: int) -> pd.Series:
    """Return the `count` differences of the largest absolute value, largest first."""
    return differences.sort_values(key=abs, ascending=False, kind="stable").head(count)


def evaluate_difference(table: pd.DataFrame, column: str, reference: str) -> Evidence:
    """Test that `column` does not differ significantly from `reference`."""
    if not (differences := _compute_differences(table, column, [reference])):
        return _make_no_tasks_verdict()
    (row,) = statistics.run_paired_tests(differences, "wilcoxon", ACCURACY_DIFFERENCE_BOUNDS)
    verdict, article = (CONTRADICTED, "A") if row["direction"] else (REPRODUCED, "No")
    reason = f"{article} significant difference (p = {row['p']:.2g})."
    test = "two-sided Wilcoxon signed-rank"
    evidence = _make_verdict(verdict, reason, row, "test accuracy", test) | {"comparisons": [row]}
    return _require_samples(evidence, MIN_TASKS, "tasks")


def evaluate_ranking(table: pd.DataFrame, column: str, rivals: Sequence[str]) -> Evidence:
    """Test that `column` is above each of `rivals`, and rank them all."""
    if not (differences := _compute_differences(table, column, rivals)):
        return _make_no_tasks_verdict()
    rows = statistics.run_paired_tests(differences, "wilcoxon", ACCURACY_DIFFERENCE_BOUNDS)
    evidence = _judge_comparisons(rows, rows, "test accuracy", WILCOXON_TEST)
    scores = uci.select_comparable_tasks(table, [column, *rivals])
    evidence |= statistics.rank_models(scores) | {"means": scores.mean().to_dict()}
    return _require_samples(evidence, MIN_TASKS, "tasks")

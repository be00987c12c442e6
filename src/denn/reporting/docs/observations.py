"""Measurements that no claim's verdict covers, as Markdown."""

import pandas as pd

from denn.analysis import rules, tidy, uci
from denn.analysis.results import Results
from denn.core.formatting import format_count, format_estimate, format_list, format_number
from denn.core.logging import format_duration
from denn.plan.catalogue import DENDRITE_TITLES, FIGURES, TITLES
from denn.plan.models import BASELINES, format_model_label
from denn.plan.runs import list_default_variants
from denn.reporting.docs.markdown import format_table


def render_printed_table() -> str:
    """Return what the claims' tests find in the paper's own Table A1."""
    table = uci.load_published_table()
    ranking = rules.evaluate_ranking(table, "paper_denn", uci.PRINTED_COLUMNS[1:])
    means = format_list(
        f"{mean:.4f} for the {uci.LABELS[column]}" for column, mean in ranking["means"].items()
    )
    against_snn = ranking["comparisons"][0]
    (between_snns,) = rules.evaluate_difference(table, "paper_snn_our", "paper_snn")["comparisons"]
    return (
        f"Over the {ranking['n']} printed rows, the mean accuracy is {means}. The printed DENN "
        f"beats the printed SNN on {against_snn['wins']} tasks and loses on "
        f"{against_snn['losses']}; Wilcoxon's uncorrected p is {against_snn['p']:.2f}, and "
        f"Friedman's p over the three columns is {ranking['friedman_p']:.2f}. Between the two "
        f"printed SNN columns, Wilcoxon's p is {between_snns['p']:.2f}."
    )


def render_rectified_dendrites(results: Results) -> str:
    """Return the best test accuracy and lowest loss of each dendrite and ReLU network."""
    rows = []
    for dataset in ("fashion_mnist", "cifar10"):
        points = pd.concat(
            tidy.build_points(results, output)
            for output, figure in FIGURES.items()
            if figure.layout == "sweep" and figure.datasets == (dataset,)
        ).drop_duplicates(["model", "d", "metric"])
        for model in ("denn", *DENDRITE_TITLES, *BASELINES):
            selected = points[points.model == model].dropna(subset="mean").sort_values("mean")
            if selected.empty:
                continue
            best = selected[selected.metric == "test_accuracy"].to_dict("records")[-1]
            lowest = selected[selected.metric == "train_loss"].to_dict("records")[0]
            interval = [best["low"], best["high"]] if best["n"] > 1 else None
            rows.append(
                (
                    TITLES[dataset],
                    format_model_label(model, best["d"]),
                    format_estimate(best["mean"], interval),
                    best["n"],
                    format_number(lowest["mean"], 2),
                    format_list(sorted(selected.d[selected.at_chance > 0].dropna().unique())),
                )
            )
    headings = ["Data", "Network with the best test accuracy", "Test accuracy", "Seeds"]
    return format_table([*headings, "Lowest loss at any d", "d at chance on any seed"], rows)


def render_trained_transitions(results: Results) -> str:
    """Return each layer's mean count before and after training, for Figure A6's networks."""
    table = tidy.build_table(results, "transitions_trained").fillna({"d": 0})
    rows = []
    for dataset in FIGURES["transitions_trained"].datasets:
        for model, d in list_default_variants(results.plan.params):
            selected = table[
                (table.dataset == dataset) & (table.model == model) & (table.d == (d or 0))
            ]
            means = selected.groupby(["metric", "stage"]).value.mean()
            if "transitions_layer1" not in means:
                continue
            changes = [
                f"{means[metric, 'untrained']:,.0f} → {means[metric, 'trained']:,.0f}"
                for metric in ("transitions_layer1", "transitions_layer2")
            ]
            label = format_model_label(model, d)
            rows.append((TITLES[dataset], label, *changes, selected.seed.nunique()))
    return format_table(["Data", "Network", "Layer 1", "Layer 2", "Seeds"], rows)


def render_coverage(results: Results) -> str:
    """Return what the shipped runs cost, and which runs of the protocol they lack."""
    plan, finished = results.plan, results.list_finished("report")
    provenances = [record["provenance"] for _, record in finished]
    cpu_seconds = [item["cpu_seconds"] for item in provenances if not item["gpu"]]
    gpu_seconds = [item["seconds"] for item in provenances if item["gpu"]]
    gpus = format_list(sorted({item["gpu"] for item in provenances if item["gpu"]}))
    diverged_counts = {True: 0, False: 0}  # By whether the run is a grid search.
    for _, record in finished:
        fits = record["result"].get("fits", [])
        diverged_counts[len(fits) > 1] += sum(fit["diverged"] for fit in fits)
    text = (
        f"The shipped records hold {len(finished):,} of the protocol's "
        f"{len(plan.list_runs('report')):,} runs. The {len(cpu_seconds):,} made on CPUs took "
        f"{format_duration(sum(cpu_seconds))} of one core."
    )
    if gpu_seconds:
        text += (
            f" The {len(gpu_seconds):,} made on GPUs ({gpus}) took "
            f"{format_duration(sum(gpu_seconds))}, each counted in full although they shared one."
        )
    text += (
        f" Divergence ended {format_count(diverged_counts[False], 'run')} on images or noise, and "
        f"{format_count(diverged_counts[True], 'setting')} in the UCI grids."
    )
    table = uci.build_table(results)
    if missing_tasks := [f"`{task}`" for task in table.dataset[table.note.str.contains("not run")]]:
        text += f" Table A1 lacks runs on {format_list(missing_tasks)}."
    rows = [
        (plan.get_title(output), len(results.list_finished(output)), len(plan.list_runs(output)))
        for output in plan.figures
        if results.list_missing(output)
    ]
    if not rows:
        return text
    return f"{text}\n\n{format_table(['Incomplete figure', 'Runs shipped', 'Runs planned'], rows)}"

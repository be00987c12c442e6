"""Draws docs/performance.png from the files in docs/benchmarks/."""

from pathlib import Path

import pandas as pd
import seaborn as sns

from denn.reporting.figures import style

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
COLOURS = ["#000000", "#0072B2", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"]

paths = [
    DOCS_DIRECTORY / "benchmarks/one-core.csv",
    *sorted(DOCS_DIRECTORY.glob("benchmarks/peers-*.csv")),
]
rows = pd.concat(map(pd.read_csv, paths))
rows = rows[~rows.method.str.contains("pipeline|relu_")].drop_duplicates(["inputs", "d", "method"])
palette = dict(zip(rows.method.unique(), COLOURS, strict=True))

figure, axes = style.create_figure(1, 2, 3.8)
for ax, (inputs, panel_rows) in zip(axes.flat, rows.groupby("inputs"), strict=True):
    sns.lineplot(panel_rows, x="d", y="ratio", hue="method", palette=palette, marker="o", ax=ax)
    ax.set_xscale("log", base=2)
    ax.set_xticks(panel_rows.d.unique(), panel_rows.d.unique())
    ax.set(yscale="log", ylabel="Step time over PyTorch ReLU's", title=f"{inputs:,} inputs")
    ax.get_legend().remove()
figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
style.add_heading(figure, "A training step on one Intel Skylake core", [])
(DOCS_DIRECTORY / "performance.png").write_bytes(style.render_png(figure))

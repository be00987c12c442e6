"""The theme and page layout of every figure. The same numbers always give the same bytes."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, Transform

AXIS_LABELS = {
    "train_loss": "Training loss",
    "train_accuracy": "Training accuracy",
    "val_accuracy": "Validation accuracy",
    "test_accuracy": "Test accuracy",
    "transitions": "Transitions",
    "epoch": "Epoch",
    "d": "d (branches, or Maxout kernels)",
    "lr": "Initial learning rate",
}
WARNING_COLOUR = "#A00000"
# Paul Tol's muted palette, in order of hue.
SERIES_COLOURS = [
    "#332288",
    "#88CCEE",
    "#44AA99",
    "#117733",
    "#999933",
    "#DDCC77",
    "#CC6677",
    "#882255",
    "#AA4499",
]
# Embedding a font takes a third of a second for each PDF, so all text is in one regular face.
THEME = {
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.size": 3,
    "ytick.major.size": 3,
}
# Inches around each panel of a fixed layout, for its title, ticks and axis labels.
LEFT_MARGIN, RIGHT_MARGIN, TOP_MARGIN, BOTTOM_MARGIN = 0.76, 0.1, 0.3, 0.48
NOTE_CHARACTERS_PER_INCH = 15.5


def apply_theme(parse_math: bool = False) -> None:
    """Reset matplotlib's settings, so that a user's matplotlibrc cannot change a figure."""
    matplotlib.rcdefaults()
    sns.set_theme("paper", "ticks", font="DejaVu Sans", rc=THEME | {"text.parse_math": parse_math})


def create_figure(rows: int, columns: int, height: float = 3.0) -> tuple[Figure, np.ndarray]:
    """Return a figure and its axes, laid out to fit any labels. `height` is inches for each row."""
    apply_theme(parse_math=True)  # Matplotlib's own logarithmic tick labels need it.
    figure = Figure((_get_width(columns), rows * height + 1.2), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def create_fixed_figure(rows: int, columns: int, height: float) -> tuple[Figure, np.ndarray]:
    """Return a figure and its axes, with fixed margins that fit short tick labels.

    It renders in about half the time of `create_figure`'s, which measures every label repeatedly.
    """
    apply_theme()
    width = _get_width(columns)
    panel_width = width / columns - LEFT_MARGIN - RIGHT_MARGIN
    figure = Figure((width, rows * height))
    figure.subplots_adjust(
        left=LEFT_MARGIN / width,
        right=1 - RIGHT_MARGIN / width,
        top=1 - TOP_MARGIN / (rows * height),
        bottom=BOTTOM_MARGIN / (rows * height),
        wspace=(LEFT_MARGIN + RIGHT_MARGIN) / panel_width,
        hspace=(TOP_MARGIN + BOTTOM_MARGIN) / (height - TOP_MARGIN - BOTTOM_MARGIN),
    )
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.xaxis.set_label_coords(0.5, 0, _translate_transform(ax.transAxes, figure, 0, -0.25))
        ax.yaxis.set_label_coords(0, 0.5, _translate_transform(ax.transAxes, figure, -0.54, 0))
    return figure, axes


def _translate_transform(transform: Transform, figure: Figure, x: float, y: float) -> Transform:
    """Return `transform`, moved by (`x`, `y`) inches at any resolution."""
    return transform + ScaledTranslation(x, y, figure.dpi_scale_trans)


def _get_width(columns: int) -> float:
    return max(7.4, 3.4 * columns)


def _extend_page(figure: Figure, top: float = 0.0, bottom: float = 0.0) -> None:
    """Add inches above and below the panels of a fixed layout, which keep their size."""
    old_height, margins = figure.get_figheight(), figure.subplotpars
    height = old_height + top + bottom
    figure.set_figheight(height, forward=False)
    figure.subplots_adjust(
        top=(margins.top * old_height + bottom) / height,
        bottom=(margins.bottom * old_height + bottom) / height,
    )


def list_series_colours(count: int) -> list[str]:
    """Return `count` distinct colours, in order of hue."""
    if count > len(SERIES_COLOURS):
        return sns.color_palette("husl", count).as_hex()
    return SERIES_COLOURS[:count]


def add_legend(figure: Figure, handles: Sequence[Line2D]) -> None:
    """Add a legend below the panels of a fixed layout."""
    if not handles:
        return
    entry_width = 0.65 + 0.06 * max(len(str(handle.get_label())) for handle in handles)
    row_count = math.ceil(len(handles) / (figure.get_figwidth() // entry_width))
    _extend_page(figure, bottom=0.14 + 0.19 * row_count)
    figure.legend(
        handles=handles,
        loc="lower center",
        ncols=math.ceil(len(handles) / row_count),
        handlelength=2.8,
        columnspacing=1.2,
    )


def add_heading(
    figure: Figure, title: str, notes: Iterable[str | None], warning: bool = False
) -> float:
    """Add `title` and `notes` above the panels, and return their height in inches."""
    line_length = int(figure.get_figwidth() * NOTE_CHARACTERS_PER_INCH)
    lines = [line for note in filter(None, notes) for line in textwrap.wrap(note, line_length)]
    height = 0.38 + 0.135 * len(lines)
    engine = figure.get_layout_engine()
    if isinstance(engine, ConstrainedLayoutEngine):
        engine.set(rect=(0, 0, 1, 1 - height / figure.get_figheight()))
    elif figure.axes:
        _extend_page(figure, top=height)
    colour = WARNING_COLOUR if warning else "0.25"
    for text, offset, size, text_colour in [
        (title, 0.1, 12, "black"),
        ("\n".join(lines), 0.34, 8, colour),
    ]:
        transform = _translate_transform(figure.transFigure, figure, 0.1, -offset)
        figure.text(
            0,
            1,
            text,
            size=size,
            color=text_colour,
            va="top",
            transform=transform,
            parse_math=False,
        )
    return height


def render_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG file."""
    figure.savefig(file := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    figure.set_layout_engine(None)  # The PDF reuses this layout, which is slow to compute.
    return file.getvalue()


def render_pdf(pages: Sequence[Figure]) -> bytes:
    """Return a PDF file with a page for each figure."""
    with PdfPages(file := io.BytesIO(), metadata={"CreationDate": None}) as document:
        for page in pages:
            document.savefig(page)
    return file.getvalue()

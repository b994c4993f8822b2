"""The side-by-side comparison as a figure and a table."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from napari_stainseg.errors import OptionError
from napari_stainseg.files import PathLike, atomic_write, check_writable
from napari_stainseg.io.tables import write_table
from napari_stainseg.normalization.sampling import sample_colors
from napari_stainseg.region import Region
from napari_stainseg.workflows.comparison import SCORE_TITLES, Comparison, Scores, score_cells

_FIGURE_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
_PANEL_PIXELS = 640
_PANEL_INCHES = 4


def check_figure_path(path: PathLike, *, overwrite: bool) -> None:
    """Refuse a name that `save_comparison` would."""
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise OptionError(f"{path}: end a figure's name with {', '.join(_FIGURE_SUFFIXES)}.")
    for output in (path, Path(path).with_suffix(".csv")):
        check_writable(output, overwrite=overwrite)


def save_comparison(
    comparison: Comparison, path: PathLike, region: Region | None = None, *, overwrite: bool = False
) -> list[Scores]:
    """Write a region's figure, and beside it its scores as CSV. Neither names the slide."""
    check_figure_path(path, overwrite=overwrite)
    slide = comparison.slide
    region = slide.clip(region)
    images = comparison.preview(region, max(region.shape) / _PANEL_PIXELS).images
    scores = comparison.scores(sample_colors(slide, region, count_distinct=False))

    columns = math.ceil(math.sqrt(len(images) + 1))
    rows = math.ceil((len(images) + 1) / columns)
    aspect = min(max(region.shape[0] / region.shape[1], 0.5), 2)
    size = columns * _PANEL_INCHES, rows * (_PANEL_INCHES * aspect + 0.3)
    figure = Figure(size, dpi=_PANEL_PIXELS / _PANEL_INCHES, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in panels:
        panel.set_axis_off()
    for panel, (name, pixels) in zip(panels, images.items(), strict=False):
        panel.imshow(pixels)
        panel.set_title(name.capitalize())
    table = panels[len(images)].table(
        [score_cells(row) for row in scores],
        colLabels=SCORE_TITLES,
        loc="center",
        edges="horizontal",
    )
    table.scale(0.95, 1.6)
    table.auto_set_font_size(False)
    for cell in table.get_celld().values():
        cell.set(linewidth=0.5, edgecolor="0.6", fontsize=10)
        cell.set_text_props(horizontalalignment="right")

    with atomic_write(path, overwrite=overwrite) as temporary:
        figure.savefig(temporary)
        write_table(Path(path).with_suffix(".csv"), Scores._fields, scores, overwrite=overwrite)
    return scores

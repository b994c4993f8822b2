"""`stainseg normalize`, `compare` and `methods`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from napari_stainseg.cli import options as shared
from napari_stainseg.cli.console import print_table, progress_bar
from napari_stainseg.errors import OptionError

_NO_TISSUE = "No stained tissue was found, so the colors are unchanged."


def normalize(
    source: shared.Input,
    out: Annotated[Path, Option("--out", "-o", help="A PNG, TIFF or JPEG to write.")],
    references: shared.References = None,
    method: Annotated[str | None, Option("--method", "-m", help="See 'stainseg methods'.")] = None,
    options: shared.MethodOptions = None,
    region: shared.RegionText = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Give an image the references' colors. The fit is on the whole image, even for a region."""
    from napari_stainseg.io.opening import open_slide
    from napari_stainseg.io.pictures import check_picture_path, write_picture
    from napari_stainseg.normalization.registry import DEFAULT_METHOD
    from napari_stainseg.workflows.recipe import Recipe

    shared.check_not_an_input(out, source, *(references or []))
    check_picture_path(out, overwrite=overwrite)
    recipe = Recipe(
        references or None, method or DEFAULT_METHOD, options=shared.parse_options(options)
    )
    slide = open_slide(source)
    pixels = slide.read(shared.parse_region(region))
    with progress_bar("Fitting") as progress:
        transform = recipe.fit(slide, progress=progress)
    if not transform.stages:
        print(_NO_TISSUE)
    write_picture(out, transform(pixels), mpp=slide.mpp, overwrite=overwrite)
    print(f"Wrote {out}")


def compare(
    source: shared.Input,
    out: Annotated[
        Path,
        Option("--out", "-o", help="The figure (PNG, JPEG, PDF, SVG). Scores go beside it as CSV."),
    ],
    references: shared.References = None,
    methods: Annotated[
        list[str] | None, Option("--method", "-m", help="Repeat for several.", show_default="all")
    ] = None,
    options: shared.MethodOptions = None,
    region: shared.RegionText = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Draw an image under each normalizer, side by side, with NMH and AMCE scores."""
    from napari_stainseg.io.opening import open_slide
    from napari_stainseg.normalization.reference import as_reference
    from napari_stainseg.normalization.registry import METHODS, method_name
    from napari_stainseg.workflows.comparison import SCORE_TITLES, Comparison, score_cells
    from napari_stainseg.workflows.figure import check_figure_path, save_comparison

    shared.check_not_an_input(out, source, *(references or []))
    check_figure_path(out, overwrite=overwrite)
    box, given = shared.parse_region(region), shared.parse_options(options)
    chosen = {name: METHODS[name] for name in map(method_name, methods or METHODS)}
    if unknown := set(given).difference(*(method.model_fields for method in chosen.values())):
        raise OptionError(f"No compared method has the option '{min(unknown)}'.")
    normalizers = {
        name: method(**{key: given[key] for key in given.keys() & method.model_fields})
        for name, method in chosen.items()
    }
    slide, reference = open_slide(source), as_reference(references or None)
    with progress_bar("Fitting") as progress:
        comparison = Comparison.fit(slide, reference, normalizers, progress)
    if not comparison.sample.has_tissue:
        print(_NO_TISSUE)
    scores = save_comparison(comparison, out, box, overwrite=overwrite)
    print_table(SCORE_TITLES, map(score_cells, scores))
    print(f"Wrote {out} and {out.with_suffix('.csv')}")


def methods() -> None:
    """List the normalizers and their options."""
    from napari_stainseg.normalization.registry import DEFAULT_METHOD, METHODS

    rows = []
    for name, method in METHODS.items():
        rows.append([name + " (default)" * (name == DEFAULT_METHOD), method.summary()])
        rows += [
            [f"  {option}={field.default}", field.description or ""]
            for option, field in method.model_fields.items()
        ]
    print_table(["Method and options", "What it does"], rows, figures=False)

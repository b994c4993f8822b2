"""`stainseg segment`, `evaluate` and `run`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from napari_stainseg.cli import options as shared
from napari_stainseg.cli.console import print_table, progress_bar
from napari_stainseg.errors import OptionError
from napari_stainseg.files import check_not_an_input
from napari_stainseg.progress import track


def segment(
    source: shared.Input,
    out: Annotated[Path, Option("--out", "-o", help="A PNG, TIFF or GeoJSON mask to write.")],
    mpp: shared.Mpp = None,
    model: shared.ModelName = "default",
    threshold: shared.Threshold = "model",
    region: shared.RegionText = None,
    device: shared.Device = "auto",
    chunk: shared.Chunk = None,
    details: Annotated[
        Path | None,
        Option(help="A folder for the probabilities, and an ensemble's members and disagreement."),
    ] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Find the nuclei in an image."""
    from napari_stainseg.io.labels import check_labels_path
    from napari_stainseg.io.opening import open_slide
    from napari_stainseg.workflows.recipe import Recipe

    check_not_an_input(out, source)
    check_labels_path(out, overwrite=overwrite)
    slide, box = open_slide(source), shared.parse_region(region)
    with progress_bar("Segmenting") as progress:
        result = Recipe(model=model, threshold=threshold).segment(
            slide,
            box,
            mpp=mpp,
            device=device,
            chunk=chunk,
            keep_maps=bool(details),
            progress=progress,
        )
    result.save(out, overwrite=overwrite)
    if details:
        result.save_details(details, overwrite=overwrite)
    print(f"{result.summary()}\nWrote {out}")


def evaluate(
    truth: Annotated[Path, Argument(help="A mask or an annotation file, or a folder of them.")],
    prediction: Annotated[
        Path | None, Argument(help="The mask to score, or a folder paired with TRUTH by name.")
    ] = None,
    images: Annotated[
        Path | None, Option(help="Instead of PREDICTION: an image or a folder to segment first.")
    ] = None,
    mpp: shared.Mpp = None,
    model: shared.ModelName = "default",
    threshold: shared.Threshold = "model",
    device: shared.Device = "auto",
    out: Annotated[Path | None, Option("--out", "-o", help="Also write the table as CSV.")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Score masks, or a model, against the truth, by pixel and by nucleus."""
    from napari_stainseg.files import check_writable
    from napari_stainseg.io.labels import READABLE_SUFFIXES
    from napari_stainseg.io.opening import SLIDE_SUFFIXES
    from napari_stainseg.io.pairing import pair_files
    from napari_stainseg.workflows import evaluation
    from napari_stainseg.workflows.recipe import Recipe
    from napari_stainseg.workflows.scores import figure_text

    if prediction and not images:
        pairs = pair_files(truth, prediction, READABLE_SUFFIXES)
        score = partial(evaluation.evaluate_mask)
    elif images and not prediction:
        pairs = pair_files(truth, images, SLIDE_SUFFIXES)
        run_model = partial(
            Recipe(model=model, threshold=threshold).segment, mpp=mpp, device=device
        )
        score = partial(evaluation.evaluate_model, segment=run_model)
    else:
        raise OptionError("Give either PREDICTION, masks to score, or --images to segment.")
    if out:
        check_not_an_input(out, *(path for pair in pairs for path in pair))
        check_writable(out, overwrite=overwrite)
    with progress_bar("Scoring") as progress:
        rows = [score(*pair) for pair in track(pairs, progress)]
    if len(rows) > 1:
        rows.append(evaluation.mean_evaluation(rows))
    cells = ([row.image, *map(figure_text, row.scores)] for row in rows)
    print_table(
        ["Image", "Dice", "Jaccard", "Extra", "Precision", "Recall", "AJI", "PQ", "F1"], cells
    )
    if out:
        evaluation.write_evaluations(out, rows, overwrite=overwrite)
        print(f"Wrote {out}")


def run(
    recipe: Annotated[Path, Argument(help="A saved recipe.")],
    inputs: shared.Inputs,
    out: Annotated[Path, Option("--out", "-o", help="The folder for the results.")],
    mpp: shared.Mpp = None,
    device: shared.Device = "auto",
    chunk: shared.Chunk = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Segment many images with one recipe. One that fails does not stop the rest."""
    from napari_stainseg.workflows import batch

    with progress_bar("Segmenting") as progress:
        outcomes = batch.run(
            recipe,
            inputs,
            out,
            mpp=mpp,
            device=device,
            chunk=chunk,
            overwrite=overwrite,
            progress=progress,
        )
    cells = ([each.slide, each.error or f"{each.nuclei:,} nuclei"] for each in outcomes)
    print_table(["Slide", "Result"], cells, figures=False)
    if any(each.error for each in outcomes):
        raise Exit(1)

"""One recipe over many slides."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from napari_stainseg.errors import FileError, StainSegError
from napari_stainseg.files import PathLike, check_writable
from napari_stainseg.io.opening import find_files
from napari_stainseg.io.tables import write_table
from napari_stainseg.progress import Progress, portion, silent
from napari_stainseg.workflows.recipe import Recipe

_RESULT_SUFFIXES = (".labels.tif", ".geojson")


class Outcome(NamedTuple):
    """What became of one slide. `error` is empty where it succeeded."""

    slide: str
    nuclei: int | None
    nuclei_per_mm2: float | None
    error: str


def run(
    recipe: Recipe | PathLike,
    inputs: Iterable[PathLike] | PathLike,
    out: PathLike,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> list[Outcome]:
    """Segment files and folders into `out`. One bad slide does not stop the rest.

    Each slide gives `<name>.labels.tif` and `<name>.geojson`, and `status.csv` lists them
    all. Each is segmented in memory, within that limit. `settings` go to `Recipe.segment`.
    """
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    slides = find_files([inputs] if isinstance(inputs, str | Path) else inputs)  # type: ignore[arg-type]
    slides = [slide for slide in slides if not slide.name.endswith(_RESULT_SUFFIXES)]
    names = Counter(slide.stem.casefold() for slide in slides)
    if twins := [str(slide) for slide in slides if names[slide.stem.casefold()] > 1]:
        raise FileError(f"{' and '.join(twins)} would give results of the same name. Rename one.")
    status = Path(out, "status.csv")
    check_writable(status, overwrite=overwrite)

    outcomes = []
    for done, slide in enumerate(slides):
        outputs = [Path(out, slide.stem + suffix) for suffix in _RESULT_SUFFIXES]
        share = portion(progress, done / len(slides), (done + 1) / len(slides))
        try:
            for output in outputs:
                check_writable(output, overwrite=overwrite)
            result = recipe.segment(slide, progress=share, **settings)
            for output in outputs:
                result.save(output, overwrite=overwrite)
            outcomes.append(Outcome(slide.name, result.count, result.density, ""))
        except StainSegError as error:
            outcomes.append(Outcome(slide.name, None, None, str(error)))
    write_table(status, Outcome._fields, outcomes, overwrite=overwrite)
    return outcomes

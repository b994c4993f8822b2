"""One recipe over many slides. Run again, it does only what is left."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from napari_stainseg.core.errors import ClusterError, FileError, OptionError, StainSegError
from napari_stainseg.core.files import PathLike, atomic_write, check_writable, remove
from napari_stainseg.core.progress import Progress, portion, silent
from napari_stainseg.core.tables import read_table, write_table
from napari_stainseg.core.tasks import Scheduler
from napari_stainseg.exchange.labels import open_labels
from napari_stainseg.nuclei.label_image import WRITABLE_SUFFIXES
from napari_stainseg.slides.opening import find_files, open_slide, slide_name
from napari_stainseg.slides.pyramids import IMAGE_SUFFIXES
from napari_stainseg.workflows.recipe import Recipe

DEFAULT_EXPORTS = ("geojson", "csv")
_NUCLEI, _NORMALIZED = ".nuclei.", ".normalized."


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
    exports: Sequence[str] = DEFAULT_EXPORTS,
    normalized: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    announce: Callable[[str], None] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> list[Outcome]:
    """Segment files and folders into `out`. One bad slide does not stop the rest.

    Each slide gives `<name>.nuclei.ome.zarr`, and `status.csv` lists them all.

    Parameters
    ----------
    exports
        Further formats for the nuclei, by suffix: `geojson.gz`, `xml`, `parquet`, `ome.tif`, ...
    normalized
        A suffix, such as `ome.tif`, under which to write `<name>.normalized` too.
    scheduler, workers
        The address of a dask scheduler; or the number of local threads.
    announce
        Is told each slide's estimate of time and disk before its work starts.
    **settings
        `region`, `mpp`, `device` and `chunk`, as for `Recipe.plan`.
    """
    if unknown := settings.keys() - {"region", "mpp", "device", "chunk"}:
        raise OptionError(
            f"There is no setting '{min(unknown)}'. Give region, mpp, device or chunk."
        )
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    endings = [_NUCLEI + _suffix(each, WRITABLE_SUFFIXES) for each in ("ome.zarr", *exports)]
    endings += [_NORMALIZED + _suffix(normalized, IMAGE_SUFFIXES)] if normalized else []
    slides = _slides([inputs] if isinstance(inputs, str | Path) else inputs, Path(out))  # type: ignore[arg-type]
    status = Path(out, "status.csv")
    check_writable(status, overwrite=overwrite or _is_status_table(status))
    batch = _Batch(recipe, Scheduler(scheduler, workers), overwrite, announce, settings)

    earlier = read_table(status, ["slide"]) if _is_status_table(status) else []
    rows: dict[str, Any] = {row["slide"].lstrip("'"): list(row.values()) for row in earlier}
    outcomes = []
    for done, slide in enumerate(slides):
        outputs = [Path(out, slide_name(slide) + ending) for ending in dict.fromkeys(endings)]
        try:
            share = portion(progress, done / len(slides), (done + 1) / len(slides))
            outcomes.append(batch.process(slide, outputs, share))
        except ClusterError:
            raise
        except Exception as error:  # whatever one slide does, the night's other slides go on
            reason = str(error) if isinstance(error, StainSegError) else f"Unexpected: {error!r}"
            outcomes.append(Outcome(slide.name, None, None, reason))
        rows[slide.name.lstrip("'")] = outcomes[-1]
        write_table(status, Outcome._fields, rows.values(), overwrite=True)
    return outcomes


def run_command(recipe: Path, slide: Path | None, mpp: float | None) -> str:
    """Return the shell line that runs a saved recipe on a slide, into a folder beside it."""
    recipe = recipe.absolute()
    words = ["stainseg", "run", recipe, slide or "SLIDES", "--out", recipe.with_name("results")]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(map(str, words + (["--mpp", mpp] if mpp else [])))


@dataclass(frozen=True)
class _Batch:
    recipe: Recipe
    scheduler: Scheduler
    overwrite: bool
    announce: Callable[[str], None] | None
    settings: dict[str, Any]

    def process(self, path: Path, outputs: list[Path], progress: Progress) -> Outcome:
        from napari_stainseg.segmentation.pipeline import pixel_size
        from napari_stainseg.workflows.whole_slide.job import job_identity

        slide, (store, *others), area = open_slide(path), outputs, self.settings.get("region")
        mpp = pixel_size(slide, self.settings.get("mpp"))
        is_done = not self.overwrite and _job_of(store) == job_identity(
            self.recipe, slide, area, mpp
        )
        # The store lists the exports that were made from it.
        listing = store / ".exports"
        made = listing.read_text().split() if is_done and listing.exists() else []
        ending = {output: output.name.removeprefix(slide_name(path)) for output in others}
        others = [each for each in others if not each.exists() or ending[each] not in made]
        for output in others:
            check_writable(output, overwrite=self.overwrite)
        where: Any = {"scheduler": self.scheduler.address, "workers": self.scheduler.workers}
        if not is_done:
            job = self.recipe.plan(slide, store, overwrite=self.overwrite, **self.settings)
            if self.announce:
                self.announce(f"{path.name}: {job.estimate()}")
            job.run(**where, progress=portion(progress, 0, 0.9))
        labels = replace(open_labels(store), slide=slide)
        for output in others:  # what is left of an overwritten run must not pass for this one's
            remove(output)
        with atomic_write(listing, overwrite=True) as temporary:
            temporary.write_text("\n".join(sorted({*made, *ending.values()})))
        for index, output in enumerate(others):
            share = portion(progress, *(0.9 + 0.1 * (index + end) / len(others) for end in (0, 1)))
            writing: Any = {"overwrite": self.overwrite, "progress": share}
            if ending[output].startswith(_NORMALIZED):
                self.recipe.normalize_slide(
                    slide, output, labels.region, mpp=mpp, **where, **writing
                )
            else:
                labels.save(output, scheduler=self.scheduler, **writing)
        count = labels.provenance["count"]
        return Outcome(path.name, count, count / labels.provenance["area_mm2"], "")


def _suffix(given: str, known: tuple[str, ...]) -> str:
    if "." + (suffix := given.strip().lower().lstrip(".")) not in known:
        names = ", ".join(each[1:] for each in known)
        raise OptionError(f"There is no format '{given}'. Choose from {names}.")
    return suffix


def _slides(inputs: Iterable[PathLike], out: Path) -> list[Path]:
    def is_result(path: Path) -> bool:
        named_so = _NUCLEI in path.name or _NORMALIZED in path.name
        return named_so and path.resolve().parent == out.resolve()

    named = list(map(Path, inputs))
    slides = [path for path in find_files(named) if path in named or not is_result(path)]
    names = Counter(slide_name(slide).casefold() for slide in slides)
    if twins := [str(slide) for slide in slides if names[slide_name(slide).casefold()] > 1]:
        raise FileError(f"{' and '.join(twins)} would give results of the same name. Rename one.")
    return slides


def _is_status_table(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.readline(99).strip() == ",".join(Outcome._fields).encode()
    return False


def _job_of(store: Path) -> str | None:
    with suppress(StainSegError):
        return open_labels(store).provenance.get("job")
    return None

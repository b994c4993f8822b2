"""Segmenting a whole slide, or any part of one, in chunks on dask. It resumes after a kill."""

import dataclasses
import hashlib
import json
import shutil
import time
from dataclasses import astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from napari_stainseg.core.errors import FileError, OutputExistsError
from napari_stainseg.core.files import PathLike, atomic_write, writing
from napari_stainseg.core.progress import Progress, portion, silent
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import Scheduler, core_count
from napari_stainseg.exchange.areas import as_area
from napari_stainseg.nuclei.label_image import LabelImage, check_labels_path
from napari_stainseg.segmentation.pipeline import checked_chunk, pixel_size
from napari_stainseg.segmentation.segmenter import NUCLEUS_MARGIN, Segmenter
from napari_stainseg.slides.opening import as_slide
from napari_stainseg.slides.profile import slide_key
from napari_stainseg.slides.sampling import read_patches
from napari_stainseg.slides.slide import Slide
from napari_stainseg.version import __version__
from napari_stainseg.workflows.recipe import Recipe
from napari_stainseg.workflows.whole_slide.chunks import Chunk, ChunkWorker, find_chunks
from napari_stainseg.workflows.whole_slide.stitching import StitchedPlane

_CHUNK = 1792
"""In model pixels. Larger ones waste less on margins, and hold more in memory."""
_PROBE = 768
_NUCLEUS_MICRONS = 32
_MAX_HASHED_PIXELS = 64_000_000
_BYTES_PER_PIXEL = 0.5
"""Of dense tissue: the chunks' files while the job runs, and the labels."""


class Estimate(NamedTuple):
    """What is left of a job: its area with tissue, its time on this computer, and its disk."""

    tissue_mm2: float
    seconds: float
    disk_bytes: int

    def __str__(self) -> str:
        minutes = self.seconds / 60
        long = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{minutes:.0f} minutes"
        duration = f"{max(self.seconds, 1):.0f} s" if minutes < 1.5 else long
        megabytes = max(self.disk_bytes / 1e6, 1)
        needs = f"about {duration}, and {megabytes:,.0f} MB of disk"
        return f"{self.tissue_mm2:,.1f} mm² to segment: {needs}"


class SlideResult(NamedTuple):
    """A finished job's file, its nuclei, and the area that was looked at, glass included."""

    path: Path
    count: int  # type: ignore[assignment]
    area_mm2: float


def job_identity(recipe: Recipe, slide: Slide, area: Any, mpp: float) -> str:
    """Digest all that decides a result. The slide goes by its pixels, never by its name."""
    region, outline = as_area(area, slide)
    facts = recipe.shareable(), slide.shape, astuple(region), outline and outline.wkb_hex, mpp
    digest = hashlib.sha256(json.dumps(facts).encode())
    coarsest = slide.planes[slide.stored_levels - 1]
    is_cheap = slide.in_memory or Region.covering(coarsest.shape).area <= _MAX_HASHED_PIXELS
    overview = map(coarsest.read, coarsest.blocks(2048) if is_cheap else [])
    for pixels in chain(read_patches(slide).pixels.values(), overview):
        digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class SlideJob:
    """A planned job, which has written nothing yet. `Recipe.plan` makes one.

    Finished chunks are kept in a hidden folder beside `out` until the result is complete.
    """

    worker: ChunkWorker
    chunks: list[Chunk]
    out: Path
    provenance: dict[str, Any]
    layout: str
    overwrite: bool

    @classmethod
    def plan(
        cls,
        recipe: Recipe,
        source: Any,
        out: PathLike,
        region: Any = None,
        *,
        mpp: float | None = None,
        device: str = "auto",
        chunk: int | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> Self:
        """Check all that can be checked, fit the recipe to the slide, and find its tissue."""
        check_labels_path(out := Path(out).absolute(), overwrite=overwrite)
        slide = as_slide(source)
        box, outline = as_area(region, slide)
        mpp, chunk = pixel_size(slide, mpp), checked_chunk(chunk)
        if outline is not None:  # nuclei centered inside it are kept whole
            box = slide.clip(box.grown(round(_NUCLEUS_MICRONS / mpp)))
        recipe.check_model()
        read_patches(slide, progress=portion(progress, 0, 0.4))
        segmenter = Segmenter.fit(
            slide,
            mpp,
            recipe.model,
            threshold=recipe.threshold,
            fit=recipe.seen_through(slide, box, silent),
            device=device,
            progress=portion(progress, 0.4, 0.6),
        )
        side = chunk or int(_CHUNK / max(float(segmenter.zoom), 0.5))
        window = int(min(side * float(segmenter.zoom), 4096)) + 3 * NUCLEUS_MARGIN
        segmenter = dataclasses.replace(segmenter, window=window)
        chunks = find_chunks(slide, box, outline, side, mpp, portion(progress, 0.6, 1))
        provenance = {
            "recipe": recipe.shareable(),
            "transform": segmenter.transform and segmenter.transform.model_dump(mode="json"),
            "slide": slide_key(slide),
            "job": job_identity(recipe, slide, box if outline is None else outline, mpp),
        }
        worker = ChunkWorker(slide, segmenter, box, outline, out, None)
        layout = f"{provenance['job']} {side} {__version__}"
        return cls(worker, chunks, out, provenance, layout, overwrite).into(out)

    def into(self, out: Path) -> Self:
        """Return the same job with another file to write."""
        check_labels_path(out := out.absolute(), overwrite=self.overwrite)
        worker = dataclasses.replace(self.worker, folder=out.with_name(f".{out.name}.chunks"))
        job = dataclasses.replace(self, worker=worker, out=out)
        if job._holds_other_work and not self.overwrite:
            raise OutputExistsError(
                f"{out} was begun with another slide, recipe, region or chunk. Repeat those to go "
                "on with it, choose another name, or ask to overwrite it."
            )
        return job

    @property
    def _stamp(self) -> Path:
        return self.worker.folder / "job.txt"

    @property
    def _holds_other_work(self) -> bool:
        return self._stamp.exists() and self._stamp.read_text() != self.layout

    def _remaining(self) -> list[Region]:
        afresh = self._holds_other_work
        return [
            each.tissue
            for each in self.chunks
            if afresh or not self.worker.path(each.cell).exists()
        ]

    def estimate(self) -> Estimate:
        """Time the model on a small piece of this slide, and scale that up."""
        segmenter, boxes = self.worker.segmenter, self._remaining()
        if not boxes:
            return Estimate(0, 0, 0)
        side, margin = int(_PROBE / segmenter.zoom), int(1.5 * NUCLEUS_MARGIN / segmenter.zoom)
        probe, bounds = (
            max(boxes, key=lambda box: box.area).tiles(side)[0],
            self.worker.slide.bounds,
        )
        for _ in range(2):  # the first run sets the network up
            started = time.perf_counter()
            segmenter.segment_around(self.worker.slide, probe, NUCLEUS_MARGIN)
        rate = (probe.grown(margin) & bounds).area / (time.perf_counter() - started)
        pixels = sum(box.area for box in boxes)
        seconds = sum((box.grown(margin) & bounds).area for box in boxes) / rate
        disk = pixels * float(segmenter.zoom) * _BYTES_PER_PIXEL
        return Estimate(pixels * (segmenter.mpp / 1000) ** 2, seconds, int(disk))

    def run(
        self,
        *,
        scheduler: str | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> SlideResult:
        """Segment the chunks that are left, and write the result.

        `scheduler` is a dask scheduler's address; without one, `workers` local threads run it.
        Raising from `progress` cancels it, and keeps the finished chunks.
        """
        where = Scheduler(scheduler, workers)
        self._prepare_folder()
        worker, threads_before = self.worker, torch.get_num_threads()
        if not where.address:
            busy = max(min(where.threads, len(self.chunks)), 1)
            worker = dataclasses.replace(worker, torch_threads=max(core_count() // busy, 1))
        try:
            found = where.map(worker, self.chunks, portion(progress, 0, 0.92))
        finally:
            torch.set_num_threads(threads_before)
        if not all(worker.path(chunk.cell).exists() for chunk in self.chunks):
            raise FileError(f"The workers must share {self.out.parent} with this computer.")
        plane, slide, mpp = (
            StitchedPlane(worker, self.chunks, found),
            worker.slide,
            worker.segmenter.mpp,
        )
        pixels = worker.region.area if worker.outline is None else worker.outline.area
        result = SlideResult(self.out, plane.count, pixels * (mpp / 1000) ** 2)
        provenance = self.provenance | {"count": result.count, "area_mm2": result.area_mm2}
        provenance["highest_id"] = result.count
        LabelImage([plane], worker.region, mpp, slide.scan_origin, provenance, slide).save(
            self.out,
            overwrite=self.overwrite,
            scheduler=where,
            progress=portion(progress, 0.92, 1),
        )
        shutil.rmtree(worker.folder, ignore_errors=True)
        return result

    def _prepare_folder(self) -> None:
        with writing(self.out):
            if self._holds_other_work or not self._stamp.exists():
                shutil.rmtree(self.worker.folder, ignore_errors=True)
                with atomic_write(self._stamp) as temporary:
                    temporary.write_text(self.layout)

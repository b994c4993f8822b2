"""Several normalizers fitted on one slide, to be shown and scored side by side."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import NoTissueError, StainError, TooLargeError
from napari_stainseg.io.planes import ReducedPlane
from napari_stainseg.io.slide import Slide
from napari_stainseg.normalization.normalizer import Normalizer, notice
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.registry import make_normalizers
from napari_stainseg.normalization.sampling import read_patches, sample_colors
from napari_stainseg.pixels import Rgb
from napari_stainseg.progress import Progress, portion, silent, track
from napari_stainseg.region import Region
from napari_stainseg.workflows.scores import ORIGINAL, Scores, Tissue, score_table

_MAX_PIXELS_READ = 400_000_000


@dataclass(frozen=True, eq=False)
class Preview:
    """One tile under every method.

    Attributes
    ----------
    images
        (H, W, 3) pixels by method, the original first.
    corner, step
        The level-0 row and column of the tile's top left corner, and those one pixel spans.
    visible
        The original's pixels without the margin.
    """

    images: dict[str, Rgb]
    corner: tuple[float, float]
    step: tuple[float, float]
    visible: Rgb


@dataclass(frozen=True, eq=False)
class Comparison:
    """Every method's transform for one slide and one reference. Views only apply them.

    `refusals` says, for each method that has no transform, why it does not suit these images.
    """

    slide: Slide
    sample: ColorSample
    reference: Reference
    transforms: dict[str, ColorTransform]
    refusals: dict[str, str]

    @classmethod
    def fit(
        cls,
        slide: Slide,
        reference: Reference,
        normalizers: Mapping[str, Normalizer],
        progress: Progress = silent,
    ) -> Self:
        """Fit each normalizer on one sample of the whole slide."""
        distinct = any(normalizer.needs_distinct for normalizer in normalizers.values())
        sample = sample_colors(slide, count_distinct=distinct, progress=portion(progress, 0, 0.6))
        transforms, refusals = {ORIGINAL: ColorTransform()}, {}
        for name in track(list(normalizers), portion(progress, 0.6, 1)):
            try:
                transforms[name] = normalizers[name].fit(normalizers[name].sample(slide), reference)
            except (StainError, NoTissueError) as error:
                refusals[name] = str(error)
        return cls(slide, sample, reference, transforms, refusals)

    def notes(self) -> list[str]:
        """Say what the user should know about this comparison; usually nothing."""
        notes = [notice(self.sample, self.reference)]
        for reason in dict.fromkeys(self.refusals.values()):
            refused = [name for name in self.refusals if self.refusals[name] == reason]
            notes.append(f"Left out: {', '.join(refused)}. {reason}")
        return list(filter(None, notes))

    def scores(self, region: Region | None = None) -> list[Scores]:
        """Score every method on full-resolution samples of a region, by default the slide."""
        sample = sample_colors(self.slide, region, count_distinct=False)
        patches = read_patches(self.slide, region).pixels.values()
        tissue = Tissue.of(sample.colors, patches, self.sample.white)
        return score_table(tissue, self.transforms, self.reference)

    def view_scores(self, preview: Preview) -> list[Scores]:
        """Score every method on what a preview shows."""
        tissue = Tissue.in_view(preview.visible, self.sample.white)
        return score_table(tissue, self.transforms, self.reference)

    def preview(
        self,
        visible: Region,
        downsample: float = 1,
        margin: int = 0,
        hidden: Collection[str] = (),
    ) -> Preview:
        """Recolor a level-0 region and a margin, reduced by no more than `downsample`.

        Reduced pixels lie on a grid fixed to the slide, so a pan does not change them.
        """
        slide = self.slide
        slide.check_rgb()
        region = slide.clip(visible.grown(margin))
        level = min(slide.level_for(downsample), slide.stored_levels - 1)
        if slide.on_level(region, level).area > _MAX_PIXELS_READ:
            raise TooLargeError("This slide has no coarse level for so wide a view. Zoom in.")
        factor = 1 << max(int(downsample / max(slide.downsample(level))).bit_length() - 1, 0)
        plane = slide.planes[level] if factor == 1 else ReducedPlane(slide.planes[level], factor)
        box, seen = (slide.on_level(part, level).scaled(1 / factor) for part in (region, visible))
        pixels = plane.read(box)
        rows, columns = (factor * side for side in slide.downsample(level))
        shown = (name for name in self.transforms if name not in hidden)
        return Preview(
            {name: self.transforms[name].recolor(pixels) for name in shown},
            (box.top * rows, box.left * columns),
            (rows, columns),
            pixels[seen.within(box)],
        )


def warm_up(progress: Progress = silent) -> None:
    """Load every method's libraries and compiled loops, which takes seconds the first time."""
    reference = Reference.builtin()
    sample = reference.samples[0]
    ColorSample.of(sample.colors[None])
    for normalizer in track(list(make_normalizers().values()), progress):
        normalizer.fit(sample, reference).recolor(sample.colors)

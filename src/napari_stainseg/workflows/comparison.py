"""Several normalizers fitted on one slide, to be shown and scored side by side."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import TooLargeError
from napari_stainseg.io.planes import ReducedPlane
from napari_stainseg.io.slide import Slide
from napari_stainseg.metrics.color import colors_amce, colors_nmh
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.sampling import sample_colors
from napari_stainseg.pixels import Rgb
from napari_stainseg.progress import Progress, portion, silent, track
from napari_stainseg.region import Region

ORIGINAL = "original"
REFERENCE = "reference"
_MAX_PIXELS_READ = 400_000_000


class Scores(NamedTuple):
    """One row of the score table. NaN means that there was no tissue to score."""

    method: str
    nmh: float
    amce_alpha: float
    amce_beta: float


SCORE_TITLES = ("Method", "NMH", "AMCE α", "AMCE β")


def score_cells(row: Scores) -> list[str]:
    """Format a row for people."""
    figures = zip(row[1:], (3, 2, 2), strict=True)
    return [row.method.capitalize(), *(figure_text(value, digits) for value, digits in figures)]


def figure_text(value: float, digits: int = 3) -> str:
    """Format a score; an undefined one is n/a."""
    return "n/a" if math.isnan(value) else f"{value:.{digits}f}"


@dataclass(frozen=True, eq=False)
class Preview:
    """One tile under every method.

    Attributes
    ----------
    images
        (H, W, 3) pixels by method, the original first.
    corner, step
        The level-0 row and column of the tile's top left corner, and those one pixel spans.
    scores
        The table for the visible part of the tile.
    """

    images: dict[str, Rgb]
    corner: tuple[float, float]
    step: tuple[float, float]
    scores: list[Scores]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Every method's transform for one slide and one reference. Views only apply them."""

    slide: Slide
    sample: ColorSample
    reference: Reference
    transforms: dict[str, ColorTransform]

    @classmethod
    def fit(
        cls,
        slide: Slide,
        reference: Reference,
        normalizers: Mapping[str, Normalizer],
        progress: Progress = silent,
    ) -> Self:
        """Fit each normalizer on one sample of the whole slide."""
        sample = sample_colors(slide, count_distinct=False, progress=portion(progress, 0, 0.7))
        transforms = {ORIGINAL: ColorTransform()}
        for name in track(list(normalizers), portion(progress, 0.7, 1)):
            transforms[name] = normalizers[name].fit(sample, reference)
        return cls(slide, sample, reference, transforms)

    def scores(self, sample: ColorSample | None = None) -> list[Scores]:
        """Score every method on the same tissue colors, by default the slide's.

        The last row is the reference's own, since NMH has no best value to compare with.
        """
        colors, wanted = (sample or self.sample).colors, self.reference.pooled.colors
        results = {name: transform.recolor(colors) for name, transform in self.transforms.items()}
        return [
            Scores(name, colors_nmh(result), *colors_amce(result, wanted))
            for name, result in (results | {REFERENCE: wanted}).items()
        ]

    def preview(self, visible: Region, downsample: float = 1, margin: int = 0) -> Preview:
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
        in_view = ColorSample.of(
            pixels[seen.within(box)], white=self.sample.white, count_distinct=False
        )
        return Preview(
            {name: transform.recolor(pixels) for name, transform in self.transforms.items()},
            (box.top * rows, box.left * columns),
            (rows, columns),
            self.scores(in_view),
        )

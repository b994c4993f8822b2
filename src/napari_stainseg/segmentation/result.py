"""The result of segmenting a region."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.core.files import PathLike, atomic_write
from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.labels import label_image, write_labels
from napari_stainseg.nuclei.label_image import LabelImage
from napari_stainseg.slides.slide import Slide


def count_summary(count: int, area_mm2: float | None) -> str:
    """State a count for people, and on a second line its density, if the area is known."""
    nuclei = "1 nucleus" if count == 1 else f"{count:,} nuclei"
    if not area_mm2:
        return nuclei
    area = f"{area_mm2:.3g}" if area_mm2 < 100 else f"{area_mm2:,.0f}"
    return f"{nuclei} in {area} mm²\n{count / area_mm2:,.0f} per mm²"


class Recorded(Protocol):
    """What a result needs of its recipe."""

    def shareable(self) -> dict[str, Any]:
        """Return JSON values that hold no file name."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Nuclei on the slide's level-0 grid.

    Attributes
    ----------
    labels : (H, W) int32
        Ids from 1; 0 is background. A nucleus that crosses the region's edge is cut there.
    region
        Where the labels lie on the slide.
    mpp
        Microns per pixel.
    maps : dict of (H, W) uint8
        If they were asked for, in 0..255: the `nucleus` and `boundary` probabilities, the
        `distance` inward, and an ensemble's `disagreement`, where 255 is a split down the middle.
    members : dict of (H, W) int32
        With the maps, the labels that each member of an ensemble gives alone.
    recipe, transform
        What made this, and the color transform that the model saw the slide through, if any.
    scan_origin
        The slide's `scan_origin`.
    slide
        The image itself, in which a saved table's intensities are measured.
    """

    labels: Labels = field(repr=False)
    region: Region
    mpp: float
    maps: dict[str, NDArray[np.uint8]] = field(default_factory=dict, repr=False)
    members: dict[str, Labels] = field(default_factory=dict, repr=False)
    recipe: Recorded | None = None
    transform: ColorTransform | None = None
    scan_origin: tuple[int, int] = (0, 0)
    slide: Slide | None = field(default=None, repr=False)

    @cached_property
    def count(self) -> int:
        """The number of nuclei, whole or cut."""
        row_starts = np.diff(self.labels, axis=1, prepend=0) != 0
        return int(np.count_nonzero(np.unique(self.labels[row_starts])))

    @property
    def area_mm2(self) -> float:
        """The region's area, glass included."""
        return self.region.area * (self.mpp / 1000) ** 2

    @property
    def density(self) -> float:
        """Nuclei per square millimeter of the region."""
        return self.count / self.area_mm2

    def summary(self) -> str:
        """State the count and the density for people."""
        return count_summary(self.count, self.area_mm2)

    def as_label_image(self) -> LabelImage:
        """Return the labels with their place and their recipe, as files hold them."""
        provenance = {
            "recipe": self.recipe and self.recipe.shareable(),
            "transform": self.transform and self.transform.model_dump(mode="json"),
        }
        placed = label_image(self.labels, self.mpp, self.region, self.scan_origin, provenance)
        return replace(placed, slide=self.slide)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a mask, outlines or a table, by suffix, with the region and the recipe."""
        self.as_label_image().save(path, overwrite=overwrite)

    def save_details(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write each of the maps, and each member's labels, as a TIFF in a folder."""
        from napari_stainseg.slides.formats.tiff import write_tiff

        for name, values in self.maps.items():
            with atomic_write(Path(folder, f"{name}.tif"), overwrite=overwrite) as temporary:
                write_tiff(temporary, values, mpp=self.mpp)
        for name, labels in self.members.items():
            path = Path(folder, f"member-{re.sub(r'[^a-z0-9]+', '-', name.lower())}.tif")
            write_labels(path, labels, self.mpp, region=self.region, overwrite=overwrite)

"""Hoffman's color segmentation (2014): hematoxylin, eosin, erythrocyte or unstained.

Every step is a function of color, so all four are fitted once, on a sample of the slide. The
result is one linear rule, which has no seams and costs the same for any number of references.
"""

import os
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator, model_validator

from napari_stainseg.color.sample import ColorSample, thin
from napari_stainseg.color.spaces import Floats, to_density
from napari_stainseg.core.errors import ImageError
from napari_stainseg.core.files import PathLike
from napari_stainseg.core.pixels import Rgb, as_labels, as_rgb
from napari_stainseg.core.progress import Progress, portion, silent, track
from napari_stainseg.core.records import AS_LISTS, Document, Record, frozen_array
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import map_ahead
from napari_stainseg.exchange.labels import read_classes
from napari_stainseg.metrics import variation
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.registry import make_normalizer
from napari_stainseg.nuclei.classes import Classification
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.slides.opening import as_slide
from napari_stainseg.slides.planes import Plane
from napari_stainseg.slides.sampling import sample_colors
from napari_stainseg.slides.slide import Slide

TISSUE_CLASSES = ("hematoxylin", "eosin", "erythrocyte", "unstained")
"""Numbered from 1. In scribbles, 0 is unmarked."""
TISSUE_COLORS = dict(
    zip(TISSUE_CLASSES, [(0, 114, 178), (240, 228, 66), (213, 94, 0), (0, 158, 115)], strict=True)
)
TISSUE_METHOD = "cvd-kmeans"

Classes = NDArray[np.uint8]

_FITTED_COLORS, _MAX_SEEDS, _MIN_CLASS_COLORS = 16384, 4096, 8
_EOSIN, _BLOOD = 2, 3
_LEAST_BLOOD_ANGLE = 0.5
"""As a share of the angle in the references."""


class Scribbles(NamedTuple):
    """The (N, 3) colors that a person marked, and their classes."""

    colors: Rgb
    classes: Classes

    @classmethod
    def on(cls, pixels: Rgb, marks: Any) -> "Scribbles":
        """Take (H, W) marks on an image: 1 to 4 for the `TISSUE_CLASSES`, and 0 elsewhere."""
        marks = as_labels(marks)
        if marks.shape != pixels.shape[:2] or marks.max(initial=0) > len(TISSUE_CLASSES):
            raise ImageError(
                "Scribbles have their image's size, and hold 1 for hematoxylin, 2 for eosin, "
                "3 for erythrocytes, 4 for unstained, and 0 elsewhere."
            )
        colors = [pixels[marks == number] for number in (1, 2, 3, 4)]
        if sum(map(bool, map(len, colors))) < 2:
            raise ImageError("Scribble on at least two classes: usually all but erythrocytes.")
        colors = [thin(each, min(len(each), _MAX_SEEDS)) if len(each) else each for each in colors]
        return cls(
            np.vstack(colors), np.arange(1, 5, dtype=np.uint8).repeat(list(map(len, colors)))
        )

    def label(self, pixels: Rgb) -> Classes:
        """Give each of (..., 3) pixels the class of the nearest marked color."""
        from scipy.spatial import KDTree

        packed = pixels.reshape(-1, 3).astype(np.int32) @ (1 << 16, 1 << 8, 1)
        _, first, where = np.unique(packed, return_index=True, return_inverse=True)
        _, nearest = KDTree(self.colors).query(pixels.reshape(-1, 3)[first])
        return self.classes[nearest][where].reshape(pixels.shape[:-1])


class ColorRule(NamedTuple):
    """A linear discriminant: the classes that it knows, and their (K, 4) affine scores."""

    classes: Classes
    weights: Floats

    @classmethod
    def fit(cls, colors: Rgb, classes: Classes) -> "ColorRule":
        """Fit on (N, 3) colors, with the classes' own shares as priors. Absent ones stay absent."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        counts = np.bincount(classes)
        present = np.flatnonzero(counts >= min(_MIN_CLASS_COLORS, counts.max())).astype(np.uint8)
        if len(present) == 1:
            return cls(present, np.zeros((1, 4)))
        kept = np.isin(classes, present)
        # Undoing the rounding to bytes keeps the covariance of flat colors invertible.
        dithered = colors[kept] + np.random.default_rng(0).uniform(-0.5, 0.5, (kept.sum(), 3))
        fitted = LinearDiscriminantAnalysis().fit(dithered, classes[kept])
        weights = np.column_stack([fitted.coef_, fitted.intercept_])
        return cls(present, np.vstack([0 * weights, weights]) if len(present) == 2 else weights)

    def __call__(self, pixels: Rgb) -> Classes:
        """Label (..., 3) uint8 pixels."""
        rows = np.ascontiguousarray(pixels, np.float32).reshape(1, -1, 3)
        found = np.full(rows.shape[1], self.classes[0])
        if len(self.classes) > 1 and found.size:
            best, *others = (each[0] for each in cv2.split(cv2.transform(rows, self.weights)))
            for number, score in zip(self.classes[1:], others, strict=True):
                np.putmask(found, score > best, number)
                best = np.maximum(best, score)
        return found.reshape(pixels.shape[:-1])


class TissueReference(Record):
    """A labelled image: its color sample, and the class of each of the sample's `_probes`."""

    sample: ColorSample
    classes: Annotated[Classes, PlainValidator(frozen_array(np.uint8, None)), AS_LISTS]

    @model_validator(mode="after")
    def _check(self) -> Self:
        in_range = self.classes.min(initial=1) >= 1 and self.classes.max(initial=1) <= 4
        if not in_range or len(self.classes) != len(_probes(Reference(self.sample).pooled)):
            raise ValueError("the classes do not match the colors")
        return self

    @classmethod
    def of(cls, image: Any, scribbles: Scribbles) -> Self:
        """Label an array, a slide or a path by the nearest of some marked colors."""
        sample = sample_colors(image)
        return cls(sample=sample, classes=scribbles.label(_probes(Reference(sample).pooled)))

    def vote(self, source: ColorSample, method: str) -> Classes:
        """Normalize a source's probes to this reference, and classify them: steps 1 and 2."""
        rule, reference = self.derived(_rule_and_reference)
        return rule(make_normalizer(method).fit(source, reference).recolor(_probes(source)))


def _rule_and_reference(labelled: TissueReference) -> tuple[ColorRule, Reference]:
    return ColorRule.fit(_probes(labelled.sample), labelled.classes), Reference(labelled.sample)


def _probes(sample: ColorSample) -> Rgb:
    """Return a sample of all pixels, with a little glass, which a slide's patches may lack."""
    colors = thin(sample.everything, min(len(sample.everything), _FITTED_COLORS))
    return np.vstack([colors, np.tile(sample.white, (len(colors) // 200, 1))])


def _blood_angle(sample: ColorSample, classes: Classes) -> float:
    """Return the angle between blood's and eosin's mean densities; NaN if one is absent."""
    if not np.isin((_BLOOD, _EOSIN), classes).all():
        return np.nan
    densities = to_density(_probes(sample), sample.white)
    blood, eosin = (densities[classes == each].mean(0) for each in (_BLOOD, _EOSIN))
    return float(np.arctan2(np.linalg.norm(np.cross(blood, eosin)), blood @ eosin))


class TissueClassifier(Document):
    """Labelled references, best first, and the method that normalizes an image to each.

    References
    ----------
    .. [1] R. A. Hoffman et al., "Comparison of normalization algorithms for cross-batch color
           segmentation of histopathological images", 2014.
    """

    kind: ClassVar[str] = "a tissue classifier"
    format: Literal["napari-stainseg-tissue-classifier"] = "napari-stainseg-tissue-classifier"
    version: Literal[1] = 1
    method: str = TISSUE_METHOD
    references: tuple[TissueReference, ...] = Field(min_length=1)

    @classmethod
    def train(
        cls,
        images: Sequence[Any],
        scribbles: Sequence[Any],
        *,
        keep: int = 10,
        method: str = TISSUE_METHOD,
        progress: Progress = silent,
    ) -> Self:
        """Learn the tissue classes from a few scribbles on each of some images.

        Parameters
        ----------
        images
            RGB arrays, slides or paths.
        scribbles
            For each, (H, W) marks or their path: 1 to 4 for the `TISSUE_CLASSES`, and 0 elsewhere.
        keep
            How many of the best references vote.
        method
            The normalizer that takes an image to each reference.
        progress
            Receives the finished fraction.

        Returns
        -------
        TissueClassifier
            Ready to classify any slide.

        Raises
        ------
        ImageError
            If scribbles do not fit their image, or mark fewer than two classes.
        """
        if len(images) != len(scribbles) or not len(images):
            raise ImageError("Give scribbles for each image, and at least one of each.")
        batch = []
        for image, marks in track(
            list(zip(images, scribbles, strict=True)), portion(progress, 0, 0.3)
        ):
            slide = as_slide(image)
            marks = read_classes(marks) if isinstance(marks, str | os.PathLike) else marks
            batch.append(TissueReference.of(slide, Scribbles.on(slide.read(), marks)))
        return cls.best_of(batch, keep=keep, method=method, progress=portion(progress, 0.3, 1))

    @classmethod
    def best_of(
        cls,
        batch: Sequence[TissueReference],
        *,
        keep: int = 10,
        method: str = TISSUE_METHOD,
        progress: Progress = silent,
    ) -> Self:
        """Keep the references that, each used alone, label the rest of the batch best."""
        if keep < 1 or not batch:
            raise ImageError("Keep at least one labelled reference.")
        make_normalizer(method).stages(batch[0].sample, Reference(batch[0].sample))
        hits = [
            sum(
                (own.vote(other.sample, method) == other.classes).mean()
                for other in batch
                if other is not own
            )
            for own in track(batch, progress)
        ]
        order = np.argsort(np.negative(hits), kind="stable")[:keep]
        return cls(method=method, references=[batch[index] for index in order])

    def fit(self, source: Any) -> ColorRule:
        """Take the four steps on an array, a slide or a path, and return its own rule."""
        sample = make_normalizer(self.method).sample(source)
        probes = _probes(sample)
        tally = np.zeros((len(TISSUE_CLASSES) + 1, len(probes)))
        for rank, reference in enumerate(self.references):
            # A tie goes to the class of the better references.
            weight = 1 + 0.5 ** (rank + 2)
            tally[reference.vote(sample, self.method), np.arange(len(probes))] += weight
        classes = tally.argmax(0).astype(np.uint8)
        # Normalizing turns a bloodless image's strongest eosin into the references' blood. Real
        # blood is another hue than eosin, and not only more of it.
        usual = [_blood_angle(each.sample, each.classes) for each in self.references]
        if _blood_angle(sample, classes) < _LEAST_BLOOD_ANGLE * variation(usual).mean:
            classes[classes == _BLOOD] = _EOSIN
        return ColorRule.fit(probes, classes)

    def classify(self, image: Any) -> Classes:
        """Label an image's pixels. For a slide of any size, use `lazily`.

        Parameters
        ----------
        image
            An RGB array, a `Slide` or a path.

        Returns
        -------
        (H, W) uint8
            The `TISSUE_CLASSES`, numbered from 1.

        Raises
        ------
        TooLargeError
            If it does not fit in memory.
        """
        is_array = hasattr(image, "dtype")
        return self.fit(image)(as_rgb(image) if is_array else as_slide(image).read())

    def lazily(self, slide: Any) -> Slide:
        """Return a slide's classes as a grey pyramid, which is computed where it is read."""
        slide = as_slide(slide)
        return slide.mapped(self.fit(slide), ())


class TissueClassMap(NamedTuple):
    """A class for each pixel of a region, numbered from 1 as in `TISSUE_CLASSES`."""

    plane: Plane
    region: Region
    mpp: float | None = None
    scan_origin: tuple[int, int] = (0, 0)

    def save(self, path: PathLike, *, overwrite: bool = False, progress: Progress = silent) -> None:
        """Write it in any format of nuclei, with all of a class's pixels as one object."""
        names = dict(enumerate(TISSUE_CLASSES, start=1))
        objects = Nuclei(
            [self.plane],
            self.region,
            self.mpp,
            self.scan_origin,
            classification=Classification.of(names, TISSUE_COLORS),
        )
        objects.save(path, overwrite=overwrite, progress=progress)


def area_fractions(classes: Classes | Plane, progress: Progress = silent) -> dict[str, float]:
    """Return each tissue class's share of the area.

    Parameters
    ----------
    classes : (H, W) uint8
        What `TissueClassifier.classify` gives, or a lazy level of any size.
    progress
        Receives the finished fraction.

    Returns
    -------
    dict
        The shares by name, which add up to 1.
    """

    def count(box: Region) -> NDArray[np.intp]:
        return np.bincount(classes[box.slices].ravel(), minlength=5)[1:]

    boxes = Region.covering(classes.shape).tiles(2048)
    counts = np.sum(list(map_ahead(count, track(boxes, progress))), axis=0)
    return dict(zip(TISSUE_CLASSES, (counts / counts.sum()).tolist(), strict=True))

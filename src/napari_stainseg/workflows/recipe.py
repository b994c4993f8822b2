"""All that the user chose, as one immutable, versioned object."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, SerializeAsAny, model_validator

from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import FileError
from napari_stainseg.files import PathLike
from napari_stainseg.io.opening import as_slide
from napari_stainseg.normalization.normalization import built_fields
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.registry import DEFAULT_METHOD
from napari_stainseg.normalization.sampling import DEFAULT_SAMPLING, Sampling, sample_colors
from napari_stainseg.progress import Progress, portion, silent
from napari_stainseg.records import Document
from napari_stainseg.region import Region
from napari_stainseg.segmentation.catalog import (
    SHIPPED_MODELS,
    Threshold,
    checked_threshold,
    model_hash,
    model_path,
)
from napari_stainseg.segmentation.result import Segmentation


class Recipe(Document):
    """How to normalize and segment. It holds the reference's side only: slides are fitted anew.

    Attributes
    ----------
    reference
        A `Reference` or whatever makes one; the built-in one by default.
    method, options
        A normalizer's name, and its options, given as a dict.
    sampling
        How a slide's colors are sampled for the fit.
    model, model_sha256
        A shipped model's name, or a model file and its hash, which is filled in.
        The file's path is saved relative to the recipe's.
    threshold
        The least probability inside a nucleus: the `model`'s own, `otsu`'s, or a number.
    segment_on
        Whether the model sees the `original` or the `normalized` pixels. One that has its own
        normalizers, as the ensemble does, always gets the original ones.
    """

    kind: ClassVar[str] = "a recipe"
    format: Literal["napari-stainseg-recipe"] = "napari-stainseg-recipe"
    version: Literal[1] = 1
    method: str
    options: SerializeAsAny[Normalizer]
    sampling: Sampling = DEFAULT_SAMPLING
    model: str
    model_sha256: str | None = None
    threshold: Annotated[Threshold, BeforeValidator(checked_threshold)] = "model"
    segment_on: Literal["original", "normalized"] = "original"
    reference: Reference

    def __init__(
        self,
        reference: Any = None,
        method: str = DEFAULT_METHOD,
        model: PathLike = "default",
        *,
        options: Any = None,
        **fields: Any,
    ) -> None:
        fields |= built_fields(method, options, reference)
        super().__init__(model=os.fspath(model), **fields)

    @model_validator(mode="before")
    @classmethod
    def _pin_custom_model(cls, fields: dict[str, Any]) -> dict[str, Any]:
        model = fields.get("model", "default")
        if model in SHIPPED_MODELS or fields.get("model_sha256"):
            return fields
        path = model_path(model).resolve()
        return fields | {"model": str(path), "model_sha256": model_hash(path)}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed. Options and hash go with method and model."""
        stale = {"options": "method", "model_sha256": "model"}
        dropped = {
            field: None
            for field, owner in stale.items()
            if changes.get(owner, getattr(self, owner)) != getattr(self, owner)
        }
        return super().replace(**(dropped | changes))

    def fit(
        self, slide: Any, region: Region | None = None, *, progress: Progress = silent
    ) -> ColorTransform:
        """Fit the normalizer on a slide; on `region` only if the sampling's scope says so."""
        box = region if self.sampling.scope == "region" else None
        sample = sample_colors(
            slide, box, self.sampling, count_distinct=self.options.needs_distinct, progress=progress
        )
        return self.options.fit(sample, self.reference)

    def segment(
        self,
        slide: Any,
        region: Region | None = None,
        *,
        progress: Progress = silent,
        **settings: Any,
    ) -> Segmentation:
        """Segment a region, by default all, of a `Slide`, a path or an RGB array.

        `settings` are what belongs to a slide or a machine and not to a recipe: `mpp`,
        `device` and `chunk` as in `segment`, and `keep_maps` for the maps and the members.
        """
        from napari_stainseg.segmentation.pipeline import segment_region

        if self.model_sha256 and self.model_sha256 != model_hash(self.model):
            raise FileError(
                f"{self.model} is not the model that this recipe was made with. "
                "Restore that file, or make a new recipe."
            )
        slide = as_slide(slide)
        fitting = 0.2 if self.segment_on == "normalized" else 0

        def fit() -> ColorTransform:
            return self.fit(slide, region, progress=portion(progress, 0, fitting))

        result = segment_region(
            slide,
            region,
            model=self.model,
            threshold=self.threshold,
            fit=fit if fitting else None,
            progress=portion(progress, fitting, 1),
            **settings,
        )
        return dataclasses.replace(result, recipe=self)

    def shareable(self) -> dict[str, Any]:
        """Return the JSON that a result records: its model goes by hash, never by path."""
        name = self.model if self.model in SHIPPED_MODELS else "custom.safetensors"
        pinned = {"model": name, "model_sha256": self.model_sha256 or model_hash(self.model)}
        return self.model_dump(mode="json") | pinned

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write as JSON, atomically. An existing file is replaced only with `overwrite`."""
        stored = self
        if self.model not in SHIPPED_MODELS:
            folder, model = Path(path).resolve().parent, Path(self.model)
            # Windows has no relative path from one drive to another.
            relative = os.path.relpath(model, folder) if model.drive == folder.drive else model.name
            stored = self.replace(model=Path(relative).as_posix(), model_sha256=self.model_sha256)
        Document.save(stored, path, overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file written by `save`."""
        recipe = super().load(path)
        if recipe.model in SHIPPED_MODELS:
            return recipe
        model = (Path(path).resolve().parent / recipe.model).resolve()
        return recipe.replace(model=model, model_sha256=recipe.model_sha256)

"""The class of each nucleus, and the color of each class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, TypeAdapter

from napari_stainseg.color.palette import Color, class_colors
from napari_stainseg.core.records import pack_bytes, unpack_bytes
from napari_stainseg.nuclei.runs import NO_IDS, Ids

NO_CLASS = -1

_MAX_PACKED_BYTES = 1 << 30
_Level = Annotated[int, Field(ge=0, le=255)]


@dataclass(frozen=True, eq=False)
class Classification:
    """Which class each nucleus is in. It is false where there are no classes.

    It is held as arrays, since a slide has a million nuclei.

    Attributes
    ----------
    colors
        Each class's color, by name.
    ids : (N,) int32
        The nuclei that have a class, in rising order.
    codes : (N,) int32
        Each one's class, as a position in `colors`.
    """

    colors: dict[str, Color]
    ids: Ids = field(repr=False)
    codes: NDArray[np.int32] = field(repr=False)

    @classmethod
    def of(cls, names: Mapping[int, str], colors: Mapping[str, Color] | None = None) -> Self:
        """Take a class's name by id. A blank is no class, and a class with no color gets one."""
        colors = class_colors(filter(None, names.values()), colors)
        positions = {name: position for position, name in enumerate(colors)}
        codes = [positions.get(name, NO_CLASS) for name in names.values()]
        return cls.from_codes(list(names), codes, colors)

    @classmethod
    def from_codes(cls, ids: ArrayLike, codes: ArrayLike, colors: Mapping[str, Color]) -> Self:
        """Take (N,) distinct ids, and each one's position in `colors` or `NO_CLASS`."""
        ids, codes = np.asarray(ids, np.int32), np.asarray(codes, np.int32)
        order = np.argsort(ids, kind="stable")
        order = order[codes[order] != NO_CLASS]
        return cls(dict(colors), ids[order], codes[order])

    def __bool__(self) -> bool:
        return bool(self.colors)

    def codes_of(self, ids: ArrayLike) -> NDArray[np.int32]:
        """Return each id's position in `colors`, or `NO_CLASS`."""
        ids = np.asarray(ids)
        if not len(self.ids):
            return np.full(ids.shape, NO_CLASS, np.int32)
        nearest = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[nearest] == ids, self.codes[nearest], np.int32(NO_CLASS))

    def names_of(self, ids: ArrayLike) -> NDArray[np.str_]:
        """Return each id's class, which is blank where it has none."""
        return np.array([*self.colors, ""])[self.codes_of(ids)]

    def renumbered(self, old_ids: ArrayLike) -> Self:
        """Keep the classes of some ids, which become 1, 2, 3 and so on."""
        codes = self.codes_of(old_ids)
        return self.from_codes(np.arange(1, len(codes) + 1), codes, self.colors)

    def updated(self, names: Mapping[int, str]) -> Self:
        """Return a copy in which some ids have other classes, or with a blank name none."""
        kept = ~np.isin(self.ids, list(names))
        others = self.from_codes(self.ids[kept], self.codes[kept], self.colors)
        return others.overlaid(self.of(names, self.colors))

    def overlaid(self, other: "Classification") -> Self:
        """Return a copy in which another's classes and colors go before this one's."""
        colors = self.colors | other.colors
        positions = np.array([list(colors).index(name) for name in other.colors], np.int32)
        kept = ~np.isin(self.ids, other.ids)
        return self.from_codes(
            np.concatenate([self.ids[kept], other.ids]),
            np.concatenate([self.codes[kept], positions[other.codes]]),
            colors,
        )

    def as_json(self) -> dict[str, Any]:
        """Return plain values. Ids go by their steps, which pack to almost nothing."""
        steps = np.diff(self.ids, prepend=0)
        return {
            "colors": list(self.colors.items()),
            "id_steps": pack_bytes(steps.astype("<i4").tobytes()),
            "codes": pack_bytes(self.codes.astype("<i4").tobytes()),
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """Invert `as_json`."""
        named_colors = TypeAdapter(list[tuple[str, tuple[_Level, _Level, _Level]]])
        colors = dict(named_colors.validate_python(values["colors"]))
        steps, codes = (
            np.frombuffer(unpack_bytes(values[name], _MAX_PACKED_BYTES), "<i4")
            for name in ("id_steps", "codes")
        )
        if len(steps) != len(codes) or not np.isin(codes, range(len(colors))).all():
            raise ValueError("the classes do not match the nuclei")
        return cls.from_codes(steps.cumsum(), codes, colors)


UNCLASSIFIED = Classification({}, NO_IDS, NO_IDS)

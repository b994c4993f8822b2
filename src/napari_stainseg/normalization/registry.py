"""The methods by name. A new one needs only its file and a line here."""

from collections.abc import Iterable, Mapping
from typing import Any

from napari_stainseg.errors import OptionError
from napari_stainseg.normalization.barycenter import Barycenter
from napari_stainseg.normalization.cvd import CvdEm, CvdKmeans, CvdVb
from napari_stainseg.normalization.histogram import Histogram, UniqueColors
from napari_stainseg.normalization.khan import Khan
from napari_stainseg.normalization.macenko import Macenko
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reinhard import Reinhard
from napari_stainseg.normalization.ruifrok import Ruifrok
from napari_stainseg.normalization.vahadane import Vahadane

METHODS: dict[str, type[Normalizer]] = {
    "histogram": Histogram,
    "unique-colors": UniqueColors,
    "reinhard": Reinhard,
    "ruifrok": Ruifrok,
    "macenko": Macenko,
    "vahadane": Vahadane,
    "khan": Khan,
    "cvd-kmeans": CvdKmeans,
    "cvd-em": CvdEm,
    "cvd-vb": CvdVb,
    "barycenter": Barycenter,
}

DEFAULT_METHOD = "vahadane"


def method_name(method: str) -> str:
    """Return a method's registered name, whatever its letter case."""
    name = str(method).strip().lower().replace("_", "-")
    if name not in METHODS:
        raise OptionError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
    return name


def make_normalizer(method: str, /, **options: Any) -> Normalizer:
    """Return the named method with its options checked."""
    return METHODS[method_name(method)](**options)


def make_normalizers(
    methods: Iterable[str] | None = None, options: Mapping[str, Any] | None = None
) -> dict[str, Normalizer]:
    """Return several methods, by default all. Each takes those of the options that it has."""
    chosen = {name: METHODS[name] for name in map(method_name, methods or METHODS)}
    given = dict(options or {})
    if unknown := set(given).difference(*(method.model_fields for method in chosen.values())):
        raise OptionError(f"No chosen method has the option '{min(unknown)}'.")
    return {
        name: method(**{key: given[key] for key in given.keys() & method.model_fields})
        for name, method in chosen.items()
    }

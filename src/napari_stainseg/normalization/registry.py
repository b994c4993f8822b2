"""The methods by name. A new one needs only its file and a line here."""

from collections.abc import Iterable, Mapping
from typing import Any

from napari_stainseg.core.errors import OptionError
from napari_stainseg.normalization.methods.barycenter import Barycenter
from napari_stainseg.normalization.methods.cvd import CvdEm, CvdKmeans, CvdVb
from napari_stainseg.normalization.methods.cyclegan import CycleGan
from napari_stainseg.normalization.methods.histogram import Histogram, UniqueColors
from napari_stainseg.normalization.methods.khan import Khan
from napari_stainseg.normalization.methods.macenko import Macenko
from napari_stainseg.normalization.methods.reinhard import Reinhard
from napari_stainseg.normalization.methods.ruifrok import Ruifrok
from napari_stainseg.normalization.methods.vahadane import Vahadane
from napari_stainseg.normalization.normalizer import Normalizer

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
    "cyclegan": CycleGan,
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
    """Return several methods, by default all that can be used.

    An option goes to every method that has it, or as `method.option` to one.
    """
    chosen = {name: METHODS[name] for name in map(method_name, methods or METHODS)}
    taken: dict[str, dict[str, Any]] = {name: {} for name in chosen}
    for key, value in (options or {}).items():
        owner, _, option = key.rpartition(".")
        owners = [method_name(owner)] if owner else chosen
        if not (able := [n for n in owners if n in chosen and option in chosen[n].model_fields]):
            raise OptionError(f"No chosen method has the option '{key}'.")
        for name in able:
            taken[name][option] = value
    made = {name: method(**taken[name]) for name, method in chosen.items()}
    return {name: each for name, each in made.items() if methods or not each.lacks}

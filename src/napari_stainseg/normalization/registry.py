"""The methods by name. A new one needs only its file and a line here."""

from typing import Any

from napari_stainseg.errors import OptionError
from napari_stainseg.normalization.barycenter import Barycenter
from napari_stainseg.normalization.histogram import Histogram
from napari_stainseg.normalization.macenko import Macenko
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reinhard import Reinhard

METHODS: dict[str, type[Normalizer]] = {
    "histogram": Histogram,
    "reinhard": Reinhard,
    "macenko": Macenko,
    "barycenter": Barycenter,
}

DEFAULT_METHOD = "macenko"


def method_name(method: str) -> str:
    """Return a method's registered name, whatever its letter case."""
    name = str(method).strip().lower()
    if name not in METHODS:
        raise OptionError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
    return name


def make_normalizer(method: str, /, **options: Any) -> Normalizer:
    """Return the named method with its options checked."""
    return METHODS[method_name(method)](**options)

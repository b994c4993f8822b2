"""A classifier from the few nuclei that a person has marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_stainseg.analysis.classifier import Classifier
from napari_stainseg.analysis.features import Features
from napari_stainseg.analysis.learning import LabelledRows, Learning, train_classifier

if TYPE_CHECKING:
    import pandas

_FEATURES_KEPT = 20
_SAME_PLACE = 1.0
"""In microns, or in pixels where their size is unknown."""


@dataclass(eq=False)
class Mark:
    """A class's name, the image that the nucleus is on, and its row of features."""

    name: str
    image: object
    row: Any


def rows_marked(
    marks: Sequence[Mark], frame: "pandas.DataFrame", image: object
) -> list[tuple[Mark, int]]:
    """Find marks in an image's table by their places, since ids differ from view to view."""
    columns = ["x_um", "y_um"] if "x_um" in frame else ["x_px", "y_px"]
    places, found = frame[columns].to_numpy(), []
    for mark in marks:
        if mark.image == image and columns[0] in mark.row:
            distances = np.hypot(*(places - mark.row[columns].to_numpy(float)).T)
            if distances.min() <= _SAME_PLACE:
                found.append((mark, int(distances.argmin())))
    return found


def learn_marks(
    marks: Sequence[Mark], frame: "pandas.DataFrame", features: Features
) -> Classifier | None:
    """Train on the marks that were measured as a table was; None until they have two classes."""
    import pandas

    usable = [mark for mark in marks if mark.row.index.equals(frame.columns)]
    if len({mark.name for mark in usable}) < 2:
        return None
    table, names = pandas.DataFrame([mark.row for mark in usable]), [mark.name for mark in usable]
    # A handful of rows is too few to choose a setting by.
    learning = Learning(variance=0) if features.kind == "deep" else Learning(count=_FEATURES_KEPT)
    return train_classifier(LabelledRows.of(table, names, range(len(names)), features), learning)

"""A model's networks, readied for one slide."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import StainError
from napari_stainseg.io.slide import Slide
from napari_stainseg.progress import Progress
from napari_stainseg.segmentation.architectures import Network
from napari_stainseg.segmentation.model import Model


class Member(NamedTuple):
    """A network on its device, with the colors and the mirror that it sees the slide through."""

    name: str
    network: Network
    transform: ColorTransform | None
    mirror: tuple[int, ...]


def ready_members(
    model: Model,
    slide: Slide,
    device: torch.device,
    fit: Callable[[], ColorTransform] | None,
    progress: Progress,
) -> list[Member]:
    """Fit each member's normalizer, once per slide. `fit` serves a model that has none.

    A member whose normalizer cannot take the slide's stain sits out, unless all would.
    """
    outer = fit() if fit and not model.normalizes else None
    members, refusal = [], None
    for spec, network in zip(model.spec.members, model.prepared_for(device), strict=True):
        key = model, spec.name
        try:
            if spec.normalization and key not in slide.memo:
                slide.memo[key] = spec.normalization.fit(slide, progress)
        except StainError as error:
            refusal = error
            continue
        members.append(Member(spec.name, network, slide.memo.get(key, outer), spec.mirror))
    if refusal and not members:
        raise refusal
    return members

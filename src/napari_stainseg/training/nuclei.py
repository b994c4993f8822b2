"""From folders of labelled images to a model file."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from napari_stainseg.core.errors import ImageError, OptionError
from napari_stainseg.core.files import PathLike
from napari_stainseg.core.progress import Progress, portion, silent, track
from napari_stainseg.normalization.normalization import Normalization
from napari_stainseg.segmentation.catalog import check_model_path
from napari_stainseg.segmentation.devices import choose_device
from napari_stainseg.segmentation.instances import Thresholds
from napari_stainseg.segmentation.model import MemberSpec, Model, ModelSpec, load_model
from napari_stainseg.segmentation.networks.registry import build_network
from napari_stainseg.slides.slide import Slide
from napari_stainseg.training.augmentation import DEFAULT_AUGMENTATIONS, Cropper
from napari_stainseg.training.calibration import choose_thresholds, validation_score
from napari_stainseg.training.checkpoints import Run, fingerprint
from napari_stainseg.training.datasets import Folders, find_labelled, split
from napari_stainseg.training.examples import Example
from napari_stainseg.training.loop import Schedule, train_network
from napari_stainseg.version import __version__

MODEL_MPP = 0.25
_FROM_SCRATCH = {"steps": 24000}
_FINE_TUNING = {"steps": 1000, "rate": 1e-3}


class Trained(NamedTuple):
    """A finished run: its files, its split, and the mean of AJI and PQ on the validation images."""

    path: Path
    plot: Path
    training: list[Path]
    validation: list[Path]
    score: float


def train(
    images: Folders,
    labels: Folders,
    out: PathLike,
    *,
    mpp: float | None = None,
    table: PathLike | None = None,
    validation: float = 0.2,
    progress: Progress = silent,
    **settings: Any,
) -> Trained:
    """Train a nuclei model. Called again after a kill, it goes on from its checkpoint.

    Parameters
    ----------
    images, labels
        Folders, or equally long lists of them, whose files are paired by name. Labels are masks
        or annotation files, and must outline every nucleus of their image.
    out
        The `.safetensors` file to write. Its loss plot and its checkpoint lie beside it.
    mpp
        Microns per pixel, where neither the table nor the files give it.
    table
        A CSV with an `image` column and any of `patient`, `mpp` and `role`. Without one, the
        start of a file's name is its patient.
    validation
        The share of patients on whom the checkpoint and the thresholds are chosen.
    architecture, widths, network_options
        `nucleus-net`, `unet3`, `cnn3` or `darc`; its layers' widths, by default its paper's; and
        `dropout` for `cnn3` or `variant` for `darc`.
    start_from
        A model to fine-tune, whose architecture is kept, and by default its normalizer.
    normalizer, normalizer_options, reference
        What the model sees every image through, in training and ever after.
    augmentations
        Names from `AUGMENTATIONS`.
    thresholds
        Fields of `Thresholds` to store, in place of choosing them on the validation images.
    credit
        Whose data it is, and its license, for the model's provenance.
    steps, batch, crop, rate, seed
        The schedule: by default 24,000 steps, or 1,000 to fine-tune.
    device, overwrite
        As in the other functions.
    """
    plan = Plan.of(out, **settings)
    files = split(find_labelled(images, labels, table, mpp), validation, plan.schedule.seed)
    read = [each.read() for each in track([*files[0], *files[1]], portion(progress, 0, 0.01))]
    taught, held_out = read[: len(files[0])], read[len(files[0]) :]
    score = train_on(plan, taught, held_out, portion(progress, 0.01, 1))
    training, validating = ([each.image for each in side] for side in files)
    return Trained(plan.out, Run(plan.out, "").plot, training, validating, score)


@dataclass(frozen=True)
class Plan:
    """All of a run but its images, checked before any is read."""

    out: Path
    start: Model
    schedule: Schedule
    cropper: Cropper
    thresholds: Thresholds | None
    credit: str
    device: str
    overwrite: bool

    @classmethod
    def of(
        cls,
        out: PathLike,
        *,
        architecture: str = "nucleus-net",
        widths: Sequence[int] | None = None,
        network_options: Mapping[str, Any] | None = None,
        start_from: PathLike | None = None,
        normalizer: str | None = None,
        normalizer_options: Mapping[str, Any] | None = None,
        reference: Any = None,
        augmentations: Sequence[str] = DEFAULT_AUGMENTATIONS,
        thresholds: Mapping[str, Any] | None = None,
        credit: str = "",
        device: str = "auto",
        overwrite: bool = False,
        **schedule: Any,
    ) -> "Plan":
        """Take the settings of `train`."""
        check_model_path(out)
        Run.check_writable(out, overwrite=overwrite)
        choose_device(device)
        defaults = _FINE_TUNING if start_from else _FROM_SCRATCH
        seed = Schedule(**defaults | schedule).seed
        if start_from:
            start = _tunable(start_from)
        else:
            start = _untrained(architecture, widths, dict(network_options or {}), seed)
        steps = Schedule(**start.networks[0].schedule | defaults | schedule)
        if steps.crop % (stride := start.networks[0].stride):
            raise OptionError(f"This network takes crops that are a multiple of {stride} pixels.")
        member = start.spec.members[0].replace(mirror=())
        if normalizer == "none":
            member = member.replace(name="none", normalization=None)
        elif normalizer is not None:
            seen = Normalization(method=normalizer, options=normalizer_options, reference=reference)
            member = member.replace(name=seen.method, normalization=seen)
        fixed = start.spec.thresholds.replace(**thresholds) if thresholds else None
        start = Model(start.spec.replace(members=[member]), start.networks)
        cropper = Cropper(tuple(augmentations), reference)
        return cls(Path(out), start, steps, cropper, fixed, credit, device, overwrite)


def train_on(
    plan: Plan, taught: Sequence[Example], held_out: Sequence[Example], progress: Progress
) -> float:
    """Train, write the model, and return its mean of AJI and PQ on the held-out examples."""
    if not all(any(each.labels.any() for each in side) for side in (taught, held_out)):
        raise ImageError("The training or the validation images have no labelled nuclei. Add some.")
    spec, (member,), device = plan.start.spec, plan.start.spec.members, plan.device
    arrays = [part for each in (*taught, *held_out) for part in (each.image, each.labels, each.mpp)]
    weights = [each.numpy() for each in plan.start.networks[0].state_dict().values()]
    settings = plan.schedule, member.model_dump_json(), plan.cropper.fingerprint, len(taught)
    run = Run(plan.out, fingerprint(settings, arrays + weights))
    best = train_network(
        copy.deepcopy(plan.start.networks[0]),
        [_normalized(each, member.normalization) for each in taught],
        plan.schedule,
        mpp=spec.mpp,
        cropper=plan.cropper,
        validate=lambda network: validation_score(Model(spec, (network,)), held_out, device),
        run=run,
        device=choose_device(device),
        progress=portion(progress, 0, 0.98),
    )
    thresholds = plan.thresholds or choose_thresholds(Model(spec, (best,)), held_out, device)
    spec = spec.replace(thresholds=thresholds)
    score = validation_score(Model(spec, (best,)), held_out, device)
    provenance = {
        "version": __version__,
        "credit": plan.credit,
        "training_images": len(taught),
        "validation_images": len(held_out),
        "validation_mean_of_aji_and_pq": round(score, 4),
        "schedule": plan.schedule.model_dump(),
        "augmentations": list(plan.cropper.names),
        "started_from": member.provenance or None,
    }
    spec = spec.replace(members=[member.replace(provenance=provenance)])
    Model(spec, (best,)).save(plan.out, overwrite=plan.overwrite)
    run.checkpoint.unlink()
    progress(1.0)
    return score


def _untrained(
    architecture: str, widths: Sequence[int] | None, options: dict[str, Any], seed: int
) -> Model:
    widths = widths or build_network(architecture).widths
    member = MemberSpec(architecture=architecture, widths=widths, options=options)
    network = member.build(seed)
    spec = ModelSpec(mpp=MODEL_MPP, members=[member], thresholds=network.thresholds)
    return Model(spec, (network,))


def _tunable(start_from: PathLike) -> Model:
    model = load_model(start_from)
    if len(model.networks) > 1:
        raise OptionError("An ensemble cannot be fine-tuned whole. Start from a single model.")
    return model


def _normalized(example: Example, normalization: Normalization | None) -> Example:
    if normalization is None:
        return example
    transform = normalization.fit(Slide.from_arrays(example.image))
    return replace(example, image=transform.recolor(example.image))

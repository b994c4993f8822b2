"""From folders of labelled images to a model file."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from napari_stainseg.errors import ImageError, OptionError
from napari_stainseg.files import PathLike
from napari_stainseg.io.slide import Slide
from napari_stainseg.normalization.normalization import Normalization
from napari_stainseg.progress import Progress, portion, silent, track
from napari_stainseg.segmentation.architectures import Network, build_network
from napari_stainseg.segmentation.catalog import check_model_path
from napari_stainseg.segmentation.devices import choose_device
from napari_stainseg.segmentation.model import MemberSpec, Model, ModelSpec, load_model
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
    architecture: str = "nucleus-net",
    start_from: PathLike | None = None,
    normalizer: str | None = None,
    normalizer_options: Mapping[str, Any] | None = None,
    reference: Any = None,
    augmentations: Sequence[str] = DEFAULT_AUGMENTATIONS,
    thresholds: Mapping[str, Any] | None = None,
    credit: str = "",
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    **schedule: Any,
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
    **schedule
        `steps` (24,000, or 1,000 to fine-tune), `batch`, `crop`, `rate` and `seed`.
    """
    check_model_path(out)
    Run.check_writable(out, overwrite=overwrite)
    processor = choose_device(device)
    plan = Schedule(**(_FINE_TUNING if start_from else _FROM_SCRATCH) | schedule)
    start = _starting_model(start_from, architecture, plan.seed)
    member = start.spec.members[0].replace(mirror=())
    if normalizer is not None:
        chosen = None
        if normalizer != "none":
            chosen = Normalization(
                method=normalizer, options=normalizer_options, reference=reference
            )
        member = member.replace(name=chosen.method if chosen else "none", normalization=chosen)
    fixed = start.spec.thresholds.replace(**thresholds) if thresholds else None
    cropper = Cropper(tuple(augmentations), reference)

    files = split(find_labelled(images, labels, table, mpp), validation, plan.seed)
    read = [each.read() for each in track([*files[0], *files[1]], portion(progress, 0, 0.01))]
    taught, held_out = read[: len(files[0])], read[len(files[0]) :]
    if not all(any(each.labels.any() for each in side) for side in (taught, held_out)):
        raise ImageError("The training or the validation images have no labelled nuclei. Add some.")

    def as_model(network: Network) -> Model:
        return Model(start.spec.replace(members=[member]), (network,))

    arrays = [array for each in read for array in (each.image, each.labels, each.mpp)]
    weights = [each.numpy() for each in start.networks[0].state_dict().values()]
    settings = plan, member.model_dump_json(), cropper.fingerprint, len(taught)
    run = Run(Path(out), fingerprint(settings, arrays + weights))
    best = train_network(
        copy.deepcopy(start.networks[0]),
        [_normalized(each, member.normalization) for each in taught],
        plan,
        mpp=start.spec.mpp,
        cropper=cropper,
        validate=lambda network: validation_score(as_model(network), held_out, device),
        run=run,
        device=processor,
        progress=portion(progress, 0.01, 0.98),
    )
    fixed = fixed or choose_thresholds(as_model(best), held_out, device)
    score = validation_score(
        Model(as_model(best).spec.replace(thresholds=fixed), (best,)), held_out, device
    )
    provenance = {
        "version": __version__,
        "credit": credit,
        "training_images": len(taught),
        "validation_images": len(held_out),
        "validation_mean_of_aji_and_pq": round(score, 4),
        "schedule": plan.model_dump(),
        "augmentations": list(cropper.names),
        "started_from": member.provenance or None,
    }
    spec = start.spec.replace(thresholds=fixed, members=[member.replace(provenance=provenance)])
    Model(spec, (best,)).save(out, overwrite=overwrite)
    run.checkpoint.unlink()
    progress(1.0)
    training, validating = ([each.image for each in side] for side in files)
    return Trained(run.out, run.plot, training, validating, score)


def _starting_model(start_from: PathLike | None, architecture: str, seed: int) -> Model:
    if start_from is None:
        network = build_network(architecture, seed)
        member = MemberSpec(architecture=architecture, widths=network.widths)
        return Model(ModelSpec(mpp=MODEL_MPP, members=[member]), (network,))
    model = load_model(start_from)
    if len(model.networks) > 1:
        raise OptionError("An ensemble cannot be fine-tuned whole. Start from a single model.")
    return model


def _normalized(example: Example, normalization: Normalization | None) -> Example:
    if normalization is None:
        return example
    transform = normalization.fit(Slide.from_arrays(example.image))
    return dataclasses.replace(example, image=transform.recolor(example.image))

import numpy as np
import pytest
from PIL import Image

import napari_stainseg as ss
from napari_stainseg.core.pixels import as_rgb

FORMS = {
    "float 0-1": lambda rgb: rgb / 255,
    "float32 0-255": lambda rgb: rgb.astype(np.float32),
    "uint16": lambda rgb: rgb.astype(np.uint16) * 257,
    "12 bits in uint16": lambda rgb: np.rint(rgb * (4095 / 255)).astype(np.uint16),
    "10 bits": lambda rgb: np.rint(rgb * (1023 / 255)).astype(np.uint16),
    "14 bits": lambda rgb: np.rint(rgb * (16383 / 255)).astype(np.uint16),
    "float 0-255, alpha 1": lambda rgb: np.dstack([rgb, np.ones(rgb.shape[:2])]),
    "int64": lambda rgb: rgb.astype(np.int64),
    "RGBA": lambda rgb: np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]),
    "channels first": lambda rgb: rgb.transpose(2, 0, 1).copy(),
    "strided": lambda rgb: rgb.repeat(2, axis=1)[:, ::2],
    "column-major": np.asfortranarray,
    "Pillow": Image.fromarray,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_normalizes_alike(sample, form):
    assert np.array_equal(ss.normalize(FORMS[form](sample.image)), ss.normalize(sample.image))


def test_transparent_areas_are_glass_not_black_tissue():
    assert as_rgb(np.uint8([[[0, 0, 0, 0], [55, 55, 55, 128]]])).tolist() == [
        [[255] * 3, [155] * 3]
    ]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((9, 9), np.uint8), "grey"),
        (np.zeros((9, 9, 1), np.uint8), "grey"),
        (np.zeros((9, 9, 5), np.uint8), "not an RGB image"),
        (np.zeros((2, 9, 9, 3), np.uint8), "not an RGB image"),
        (np.full((9, 9, 3), np.nan), "NaN"),
        (np.full((9, 9, 3), -2.0), "run from -2"),
        (np.zeros((0, 9, 3), np.uint8), "no pixels"),
        (None, "Expected an RGB image"),
    ],
)
def test_an_ambiguous_array_is_refused_by_its_cause(image, cause):
    with pytest.raises(ss.StainSegError, match=cause):
        ss.normalize(image)

"""Zhang's feature similarity (FSIM, 2011), which weighs an image by its phase congruency."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_stainseg.color.spaces import Floats
from napari_stainseg.metrics.selection import aligned

_RGB_TO_YIQ = np.array(
    [[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]]
)
_WAVELENGTHS = 6 * 2 ** np.arange(4)
_ORIENTATIONS = np.arange(4) * np.pi / 4
_BANDWIDTH, _ANGULAR_RATIO, _NOISE_DEVIATIONS = 0.55, 1.2, 2
_TINY = 1e-7


def fsim(
    original: ArrayLike,
    image: ArrayLike,
    *,
    color: bool = True,
    mask: ArrayLike | None = None,
    literal: bool = False,
) -> float:
    """Return FSIMc, or without `color` plain FSIM; 1 means identical.

    `original` is the unnormalized image or the truth, and gives the mask.

    Parameters
    ----------
    original, image : (H, W, 3) array
        Two RGB pictures of the same pixels.
    color
        Whether chroma counts too.
    mask : (H, W) array of bool, optional
        The pixels to score; by default the first image's tissue.
    literal
        Whether to score all pixels, as the papers do.

    Returns
    -------
    float
        From 0 to 1; NaN if the scored pixels have no features.

    Raises
    ------
    ImageError
        If an image is not RGB, or the shapes do not match.

    References
    ----------
    .. [1] L. Zhang et al., "FSIM: a feature similarity index for image quality assessment", 2011.
    """
    original, image, chosen = aligned(original, image, mask, literal)
    factor = max(1, round(min(chosen.shape) / 256))
    rows, columns = (side // factor for side in chosen.shape)
    if min(rows, columns) < 3:
        return math.nan

    def reduced(values: Floats) -> Floats:
        whole = values[: rows * factor, : columns * factor].astype(np.float32)
        return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)

    first, second = (np.moveaxis(reduced(rgb) @ _RGB_TO_YIQ.T, 2, 0) for rgb in (original, image))
    congruencies = _congruency(first[0]), _congruency(second[0])
    similarity = _alike(*congruencies, 0.85) * _alike(_edges(first[0]), _edges(second[0]), 160)
    if color:
        similarity *= np.abs(_alike(first[1:], second[1:], 200).prod(axis=0)) ** 0.03
    weights = np.maximum(*congruencies) * reduced(chosen)
    return float(np.average(similarity, weights=weights)) if weights.any() else math.nan


def _alike(first: Floats, second: Floats, steadying: float) -> Floats:
    return (2 * first * second + steadying) / (first**2 + second**2 + steadying)


def _edges(luminance: Floats) -> Floats:
    slopes = (
        cv2.Scharr(luminance.copy(), -1, *order, scale=1 / 16, borderType=cv2.BORDER_CONSTANT)
        for order in ((1, 0), (0, 1))
    )
    return np.hypot(*slopes)


def _congruency(luminance: Floats) -> Floats:
    """Return Kovesi's phase congruency: near 1 where all scales agree on an edge or a line."""
    from scipy import fft

    spectrum = fft.fft2(luminance.astype(np.float32))
    energy, amplitude = np.zeros((2, *luminance.shape))
    for bank in _log_gabor_banks(luminance.shape):
        responses = fft.ifft2(spectrum * bank)
        total = responses.sum(axis=0)
        turned = responses * np.conj(total) / (np.abs(total) + _TINY)
        agreement = (turned.real - np.abs(turned.imag)).sum(axis=0)
        # The finest scale is mostly noise, whose amplitude follows a Rayleigh distribution.
        power = np.median(np.abs(responses[0]) ** 2) / np.log(2) / (bank[0] ** 2).sum()
        kernel_energy = (fft.ifft2(bank.sum(axis=0)).real ** 2).sum() * luminance.size
        rayleigh = np.sqrt(power * kernel_energy)
        noise = rayleigh * (np.sqrt(np.pi / 2) + _NOISE_DEVIATIONS * np.sqrt(2 - np.pi / 2))
        energy += np.maximum(agreement - noise / 1.7, 0)  # Kovesi's empirical correction
        amplitude += np.abs(responses).sum(axis=0)
    return (energy + _TINY) / (amplitude + _TINY)


@lru_cache(maxsize=2)
def _log_gabor_banks(shape: tuple[int, ...]) -> Floats:
    """Return the (orientations, scales, H, W) filters, in the frequency domain."""
    down, across = (np.fft.fftfreq(side) * side / (side - side % 2) for side in shape)
    radius, angle = np.hypot(down[:, None], across), np.arctan2(-across, down[:, None])
    radius[0, 0] = 1
    octaves = np.log(radius * _WAVELENGTHS[:, None, None])
    radial = np.exp(-(octaves**2) / (2 * np.log(_BANDWIDTH) ** 2)) / (1 + (radius / 0.45) ** 30)
    radial[:, 0, 0] = 0
    turn = (angle - _ORIENTATIONS[:, None, None] + np.pi) % (2 * np.pi) - np.pi
    width = np.pi / len(_ORIENTATIONS) / _ANGULAR_RATIO
    return (np.exp(-(turn**2) / (2 * width**2))[:, None] * radial).astype(np.float32)

"""Run pyradiomics on an image and its labels, saved as .npz: `python THIS IN.npz OUT.npz`.

It runs in an environment of its own, which `make .venv-radiomics/installed` builds.
"""

import logging
import sys
import time
import warnings

import numpy as np
import SimpleITK
from radiomics.featureextractor import RadiomicsFeatureExtractor

FILTERS = "Original Wavelet Square SquareRoot Logarithm Exponential Gradient LBP2D"


def main(source: str, out: str) -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    given = np.load(source)
    extractor = RadiomicsFeatureExtractor(additionalInfo=False)
    extractor.enableImageTypes(**{name: {} for name in FILTERS.split()})
    extractor.enableAllFeatures()
    # In 8 bits, its bin edges overflow under numpy 2.
    image, labels = (
        SimpleITK.GetImageFromArray(given[name].astype(np.int32)) for name in ("image", "labels")
    )
    started = time.perf_counter()
    rows = [extractor.execute(image, labels, int(label)) for label in given["ids"]]
    seconds = (time.perf_counter() - started) / len(rows)
    values = [[float(value) for value in row.values()] for row in rows]
    np.savez(out, names=list(rows[0]), values=values, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The entries of File > Open Sample."""

from concurrent.futures import ThreadPoolExecutor

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QProgressDialog

from napari_stainseg.core.errors import FileError
from napari_stainseg.plugin.bridge import bindings
from napari_stainseg.plugin.bridge.layer_data import LayerData, scale_settings, slide_layer
from napari_stainseg.plugin.reader import read_layer
from napari_stainseg.slides.slide import Slide
from napari_stainseg.workflows.phantom import phantom

CMU1_URL = "https://openslide.cs.cmu.edu/download/openslide-testdata/Aperio/CMU-1-Small-Region.svs"
CMU1_SHA256 = "ed92d5a9f2e86df67640d6f92ce3e231419ce127131697fbbce42ad5e002c8a7"


def synthetic_sample() -> list[LayerData]:
    """Generate the H&E phantom, with its nuclei as a hidden truth layer."""
    image, labels, mpp = phantom()
    metadata = bindings.as_metadata(bindings.NucleiBinding(is_truth=True))
    truth = {"name": "Synthetic truth", "visible": False, "metadata": metadata}
    return [
        slide_layer(Slide.from_arrays(image, mpp=mpp), "Synthetic H&E"),
        (labels, truth | scale_settings(mpp), "labels"),
    ]


def cmu1_sample() -> list[LayerData]:
    """Fetch OpenSlide's public CMU-1 region once, and open it; nothing if that is cancelled."""
    pool = ThreadPoolExecutor(1)
    fetching = pool.submit(_fetch_cmu1)
    pool.shutdown(wait=False)
    # napari wants the layers returned, so the window is kept alive by a loop of our own.
    if QApplication.instance() is not None:
        dialog = QProgressDialog("Fetching the CMU-1 slide…", "Cancel", 0, 0)
        dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
        timer = QTimer(dialog)
        timer.timeout.connect(lambda: fetching.done() and dialog.accept())
        timer.start(50)
        dialog.exec()
        timer.stop()
        if not fetching.done():
            return []
    return [fetching.result()]


def _fetch_cmu1() -> LayerData:
    import pooch

    try:
        path = pooch.retrieve(
            CMU1_URL,
            f"sha256:{CMU1_SHA256}",
            fname="CMU-1-Small-Region.svs",
            path=pooch.os_cache("napari-stainseg"),
        )
    except OSError as error:
        raise FileError(
            "The CMU-1 slide could not be downloaded. Check the network, or open the "
            "synthetic sample, which needs none."
        ) from error
    except ValueError as error:
        raise FileError("The downloaded slide failed its checksum. Try again later.") from error
    return read_layer(path)

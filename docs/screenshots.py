"""Redraw the manual's pictures from the real window: `make screenshot`."""

import sys
import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_stainseg.plugin.launch import dock_workbench

IMAGES = Path(__file__).with_name("images")


def main(data: Path) -> None:
    """Open the CMU-1 slide, and photograph the comparison and the nuclei."""
    viewer = napari.Viewer()
    viewer.window.resize(1560, 900)
    bench, camera = dock_workbench(viewer), viewer.scene.camera

    def wait() -> None:
        calm = 0
        while calm < 30:
            QApplication.processEvents()
            time.sleep(0.01)
            calm = calm + 1 if bench.normalize.is_settled and not bench.session.busy else 0

    def photograph(name: str) -> None:
        wait()
        pixels = viewer.screenshot(canvas_only=False, flash=False)[..., :3]
        Image.fromarray(pixels).save(IMAGES / f"{name}.jpg", quality=85, subsampling=0)

    bench.open_paths([data / "slides/svs/CMU-1-Small-Region.svs"])
    wait()
    camera.center, camera.zoom = (570, 590), 4.5
    bench.tabs.setCurrentWidget(bench.normalize)
    photograph("normalize")
    bench.tabs.setCurrentWidget(bench.segment)
    wait()
    bench.segment.button.click()
    photograph("segment")
    viewer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib import rcParams

import napari_stainseg
from napari_stainseg.core.figures import drawing


def test_two_figures_drawn_at_once_keep_their_own_styles():
    started, finished, usual = threading.Event(), threading.Event(), rcParams["font.size"]

    def slow():
        with drawing({"font.size": 99}):
            started.set()
            finished.wait(0.2)
            return rcParams["font.size"]

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(slow)
        started.wait()
        with drawing():
            own = rcParams["font.size"]
        finished.set()
    assert (other.result(), own, rcParams["font.size"]) == (99, usual, usual)


def test_every_module_that_makes_a_figure_takes_its_turn():
    sources = {
        path.name: path.read_text("utf-8")
        for path in Path(napari_stainseg.__file__).parent.rglob("*.py")
    }
    drawers = [name for name, text in sources.items() if re.search(r"\bFigure\(", text)]
    assert len(drawers) > 3
    assert [name for name in drawers if "drawing(" not in sources[name]] == []

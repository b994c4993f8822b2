import subprocess
import sys
from fnmatch import fnmatch
from importlib import metadata, resources
from pathlib import Path

from npe2 import PluginManifest

import napari_stainseg as ss
from napari_stainseg.exchange.formats import NUCLEI_FORMATS, WRITABLE_SUFFIXES
from napari_stainseg.slides.formats.registry import SLIDE_SUFFIXES


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_importing_the_package_and_the_command_loads_nothing_heavy():
    loaded = python("import sys, napari_stainseg, napari_stainseg.cli.main; print(*sys.modules)")
    assert not {"torch", "qtpy", "napari", "numba", "dask"} & set(loaded)


def test_arrays_need_no_viewer_and_no_slide_libraries():
    absent = ["napari", "qtpy", "PyQt6", "dask", "zarr", "openslide", "tifffile", "shapely"]
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
import napari_stainseg as ss
image, truth, mpp = ss.phantom(256)
normalized = ss.normalize(image, ss.Reference([image[:128]]))
assert "torch" not in sys.modules
print(ss.metrics.dice(truth, ss.segment(normalized, mpp)))
"""
    assert float(python(code)[0]) > 0.85


def test_every_public_name_resolves():
    assert all(getattr(ss, name) for name in ss.__all__)


def test_the_installed_manifest_is_current():
    installed = resources.files("napari_stainseg_manifest") / "napari.yaml"
    tracked = Path(__file__).parents[1] / "napari.yaml"
    assert installed.read_text() == tracked.read_text(), "reinstall after editing napari.yaml"


def test_the_metadata_names_both_licenses():
    expression = metadata.metadata("napari-stainseg")["License-Expression"]
    assert expression == "BSD-3-Clause AND CC-BY-NC-SA-4.0"


def test_the_manifest_lists_the_formats_of_the_registries():
    found = PluginManifest.from_file(Path(__file__).parents[1] / "napari.yaml").contributions
    patterns, written = found.readers[0].filename_patterns, found.writers[0].filename_extensions
    # napari's own readers and writers keep what is not particular to slides.
    left_to_napari = {".bmp", ".webp", ".json", ".json.gz"}
    for suffix in {*SLIDE_SUFFIXES, *WRITABLE_SUFFIXES} - left_to_napari:
        assert any(fnmatch(f"a{suffix}", pattern) for pattern in patterns), suffix
    assert [each.title for each in NUCLEI_FORMATS if each.suffixes[0] not in written] == []

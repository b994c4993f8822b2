"""A folder run shows the corrected nuclei everywhere, and leaves nothing stale."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import zarr
from PIL import Image

import napari_stainseg as ss
from napari_stainseg.exchange.labels import open_corrections
from napari_stainseg.nuclei import strokes
from napari_stainseg.workspace.open_result import OpenResult

STORE = Path("out/tile.nuclei.ome.zarr")


@pytest.fixture(autouse=True)
def tile(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(sample.image[:256, :256]).save("tile.png")


def run(recipe=None, **settings):
    (outcome,) = ss.run(recipe or ss.Recipe(), "tile.png", "out", mpp=0.25, **settings)
    return outcome


def delete_one(corrections):
    labels = corrections.read(corrections.region)
    pixel = np.argwhere(labels == labels.max())[:1]
    strokes.correct(corrections, "delete", pixel, corrections.region)


def correct_in_a_view():
    slide = ss.open_slide("tile.png")
    delete_one(OpenResult.of_slide(ss.Recipe().segment(slide, mpp=0.25), slide).corrections)


def counts():
    """Return the count of every file of a run, as another program finds it."""
    return {
        pandas.read_csv("out/status.csv")["nuclei"].item(),
        len(np.unique(zarr.open_array(STORE / "0", mode="r")[:])) - 1,
        len(pandas.read_parquet(STORE / "table.parquet")),
        len(pandas.read_csv("out/tile.nuclei.csv")),
        len(json.loads(Path("out/tile.nuclei.geojson").read_text("utf-8"))["features"]),
    }


def test_a_run_applies_the_slides_corrections_unless_told_not_to():
    correct_in_a_view()
    found = run(corrections=False).nuclei
    assert counts() == {found}
    for _ in range(2):  # the second replaces a store whose corrections it has too
        assert run(overwrite=True).nuclei == found - 1
        assert counts() == {found - 1}
    delete_one(open_corrections(STORE))
    assert "holds corrections" in run(overwrite=True).error


@pytest.mark.parametrize("where", ["view", "store"])
def test_a_rerun_renews_the_exports_after_corrections(where):
    found, said = run().nuclei, []
    correct_in_a_view() if where == "view" else delete_one(open_corrections(STORE))
    assert run(exports=["csv"], announce=said.append).nuclei == found - 1
    assert (counts(), said) == ({found - 1}, [])
    assert pandas.read_csv("out/tile.nuclei.csv")["hematoxylin_mean"].notna().all()


def test_an_export_that_someone_has_changed_is_not_replaced_unasked():
    run()
    (table := Path("out/tile.nuclei.csv")).write_text("my notes")
    correct_in_a_view()
    assert "already exists" in run().error
    assert table.read_text() == "my notes"


def test_no_export_of_a_replaced_slide_is_left_beside_its_new_count(sample):
    before = run().nuclei
    Image.fromarray(sample.image[:128, :256]).save("tile.png")
    assert "already exists" in run().error
    after = run(exports=[], overwrite=True).nuclei
    assert counts() == {after} != {before}


def test_another_normalizer_redoes_nothing_that_does_not_use_it():
    said = []
    assert run() == run(ss.Recipe(method="macenko"), announce=said.append)
    assert not said
    assert "already exists" in run(ss.Recipe(segment_on="normalized")).error


def test_another_normalizer_does_not_restart_a_half_done_job():
    def cancel(done):
        if done > 0.4:
            raise KeyboardInterrupt

    def plan(**fields):
        return ss.Recipe(**fields).plan("tile.png", "a.zarr", mpp=0.25, chunk=100)

    with pytest.raises(KeyboardInterrupt):
        plan().run(workers=1, progress=cancel)
    assert plan(method="macenko").estimate().tissue_mm2 < 0.7 * 0.064**2
    with pytest.raises(ss.OutputExistsError):
        plan(method="macenko", segment_on="normalized")


def test_the_first_releases_status_table_is_carried_on_without_its_densities():
    Path("out").mkdir()
    Path("out/status.csv").write_text("slide,nuclei,nuclei_per_mm2,error\nold.svs,70,1068,\n")
    outcome = run()
    old, new = pandas.read_csv("out/status.csv").itertuples()
    assert (old.nuclei, np.isnan(old.nuclei_per_mm2)) == (70, True)
    assert new.nuclei_per_mm2 == pytest.approx(outcome.nuclei / new.tissue_mm2, rel=1e-4)


def test_the_segment_command_applies_the_slides_corrections(stainseg):
    correct_in_a_view()
    assert stainseg("segment tile.png --mpp 0.25 --no-corrections --out own.png")[0] == 0
    assert "With your corrections" in stainseg("segment tile.png --mpp 0.25 --out seen.png")[1]
    assert ss.open_labels("seen.png").count == ss.open_labels("own.png").count - 1


def test_an_export_that_was_corrected_in_the_window_is_not_replaced_unasked():
    found = run().nuclei
    delete_one(open_corrections(outlines := Path("out/tile.nuclei.geojson")))
    before = outlines.read_bytes()
    correct_in_a_view()
    assert "has corrections" in run().error
    assert (outlines.read_bytes(), ss.open_labels(outlines).count) == (before, found - 1)


def test_the_first_releases_exports_are_not_replaced_unasked():
    found = run(exports=["csv"]).nuclei
    (STORE / ".exports").write_text(".nuclei.csv")  # it kept no digests
    (table := Path("out/tile.nuclei.csv")).write_text("my notes")
    correct_in_a_view()
    assert "Move or delete it" in run(exports=["csv"]).error
    assert table.read_text() == "my notes"
    table.unlink()
    assert run(exports=["csv"]).nuclei == len(pandas.read_csv(table)) == found - 1


def test_a_run_without_corrections_does_not_pass_a_corrected_count_for_the_models():
    correct_in_a_view()
    run()
    assert "holds corrections" in run(corrections=False).error

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.main import get_command

import napari_stainseg as ss
from napari_stainseg.cli.main import app
from napari_stainseg.study.config import Study
from napari_stainseg.training.sets import read_sets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/reference.md"])
def test_the_examples_run(page, island, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scale = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(
        "slide.svs", np.tile(island.image[::2, ::2], (2, 2, 1)), tile=(256, 256), **scale
    )
    for lab, seed in (("a", 1), ("b", 2)):
        Image.fromarray(ss.phantom(256, seed=seed).image).save(f"lab_{lab}.png")
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)), names
    )
    assert names["labels"].max() > 50


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        if heading:
            text = (page.parent / target).read_text("utf-8").lower()
            assert f"# {heading.replace('-', ' ')}" in text, heading


def test_the_commands_in_the_manual_are_accepted(tmp_path):
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    lines = re.findall(r"^stainseg (.*)", text, re.M)
    assert len(lines) > 15
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        get_command(app).commands[name].make_context(name, words)
    for name, example in zip(
        ("study", "sets"), re.findall(r"```toml\n(.*?)```", text, re.S), strict=True
    ):
        (tmp_path / f"{name}.toml").write_text(example)
    assert len(Study.load(tmp_path / "study.toml").compare) == 2
    assert [each.share for each in read_sets(tmp_path / "sets.toml")] == [3, 1, 1]

"""Arguments that several commands share. Nothing heavy is imported, so `--help` is instant."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_stainseg.errors import OptionError
from napari_stainseg.region import Region

Input = Annotated[Path, Argument(metavar="INPUT", help="A slide or a picture.")]
References = Annotated[
    list[Path] | None,
    Option(
        "--reference",
        "-r",
        help="An image, a slide or a saved reference; repeat for several.",
        show_default="the built-in one",
    ),
]
MethodOptions = Annotated[
    list[str] | None,
    Option("--option", metavar="NAME=VALUE", help="A method's option; see 'stainseg methods'."),
]
RegionText = Annotated[
    str | None,
    Option("--region", metavar="TOP,LEFT,BOTTOM,RIGHT", help="Only this box, in level-0 pixels."),
]
Mpp = Annotated[
    float | None, Option(help="Microns per pixel.", show_default="what the file records")
]
ModelName = Annotated[str, Option(help="A shipped model's name, or a model file.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Chunk = Annotated[
    int | None,
    Option(metavar="PIXELS", help="Side of what the network sees at once; it sets only memory."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace output files that exist.")]


def parse_region(text: str | None) -> Region | None:
    """Read TOP,LEFT,BOTTOM,RIGHT."""
    if text is None:
        return None
    try:
        top, left, bottom, right = map(int, text.split(","))
    except ValueError:
        raise OptionError(
            f"'{text}' is not a region. Give four whole numbers: TOP,LEFT,BOTTOM,RIGHT."
        ) from None
    return Region(top, left, bottom, right)


def parse_options(pairs: list[str] | None) -> dict[str, str]:
    """Read NAME=VALUE pairs. The method checks and converts the values."""
    options = {}
    for pair in pairs or []:
        name, equals, value = pair.partition("=")
        if not equals:
            raise OptionError(f"'{pair}' is not an option. Write NAME=VALUE, as in t=0.5.")
        options[name.strip().replace("-", "_")] = value.strip()
    return options


def check_not_an_input(out: Path, *inputs: Path) -> None:
    """Refuse to replace an input, which `--overwrite` is not meant to allow."""
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise OptionError(f"{out} is one of the inputs. Choose another name for the output.")

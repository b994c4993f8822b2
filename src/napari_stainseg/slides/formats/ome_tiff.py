"""Writing pyramidal OME-TIFF, a tile at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_stainseg.core.progress import Progress, portion, track
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import map_ahead
from napari_stainseg.slides.planes import BLOCK, Plane, halve
from napari_stainseg.slides.slide import OVERVIEW_SIDE

_TILE = BLOCK // 2


def write_ome_tiff(path: Path, plane: Plane, record: dict[str, Any], progress: Progress) -> None:
    """Write (H, W) labels or (H, W, 3) RGB losslessly, with reduced levels in SubIFDs."""
    mpp, (top, left, _, _) = record["mpp"], record["region"]
    count = 1 + max(-(-max(plane.shape[:2]) // OVERVIEW_SIDE) - 1, 0).bit_length()
    metadata: dict[str, Any] = {"axes": "YXS"[: plane.ndim], "Description": json.dumps(record)}
    if mpp:
        metadata |= {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
        metadata["Plane"] = {"PositionX": [left * mpp], "PositionY": [top * mpp]}
        metadata["Plane"] |= {"PositionXUnit": ["µm"], "PositionYUnit": ["µm"]}
    with (
        TemporaryDirectory(prefix=path.name, dir=path.parent) as scratch,
        tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff,
    ):
        for level in range(count):
            share = portion(progress, 1 - 4.0**-level, 1 - 4.0 ** -(level + 1))
            coarser = _Spool(Path(scratch, str(level)), plane)
            per_centimeter = mpp and 1e4 / mpp / 2**level
            placing: Any = (
                {"subfiletype": 1} if level else {"subifds": count - 1, "metadata": metadata}
            )
            tiff.write(
                _encoded_tiles(plane, coarser, share),
                shape=plane.shape,
                dtype=plane.dtype,
                tile=(_TILE, _TILE),
                photometric="rgb" if plane.ndim == 3 else "minisblack",
                compression="zlib",
                predictor=plane.ndim == 3,
                resolution=mpp and (per_centimeter, per_centimeter),
                resolutionunit=mpp and "centimeter",
                **placing,
            )
            plane = coarser


def _encoded_tiles(plane: Plane, coarser: "_Spool", progress: Progress) -> Iterator[bytes]:
    """Yield compressed tiles row by row, and leave each block's reduction in `coarser`."""
    filled = set(plane.blocks(BLOCK))
    empty = _encode(np.zeros((_TILE, _TILE, *plane.shape[2:]), plane.dtype))

    def encode(block: Region) -> dict[Region, bytes]:
        if block not in filled:
            return dict.fromkeys(block.tiles(_TILE), empty)
        pixels = plane.read(block)
        coarser.store(block.scaled(0.5), halve(pixels))
        return {tile: _encode(pixels[tile.within(block)]) for tile in block.tiles(_TILE)}

    row: dict[Region, bytes] = {}
    for tiles in map_ahead(encode, track(Region.covering(plane.shape).tiles(BLOCK), progress)):
        row |= tiles
        if max(tile.right for tile in tiles) == plane.shape[1]:
            yield from (row[tile] for tile in sorted(row, key=lambda tile: (tile.top, tile.left)))
            row = {}


def _encode(pixels: NDArray[Any]) -> bytes:
    tile = np.zeros((_TILE, _TILE, *pixels.shape[2:]), pixels.dtype)
    tile[: pixels.shape[0], : pixels.shape[1]] = pixels
    differenced = imagecodecs.delta_encode(tile, axis=1) if tile.ndim == 3 else tile
    return bytes(imagecodecs.deflate_encode(differenced.tobytes(), level=3))


class _Spool(Plane):
    """The next level, kept on disk as it is made, since TIFF takes one level after another."""

    def __init__(self, folder: Path, finer: Plane) -> None:
        folder.mkdir()
        self._folder, self.dtype = folder, finer.dtype
        self.shape = (*(-(-side // 2) for side in finer.shape[:2]), *finer.shape[2:])
        self._tiles: set[Region] = set()

    def _file(self, tile: Region) -> Path:
        return self._folder / f"{tile.top}-{tile.left}"

    def store(self, tile: Region, pixels: NDArray[Any]) -> None:
        self._file(tile).write_bytes(imagecodecs.zstd_encode(pixels.tobytes(), level=1))
        self._tiles.add(tile)

    def blocks(self, side: int) -> list[Region]:
        return self.blocks_over(self._tiles, side)

    def read(self, region: Region) -> NDArray[Any]:
        pixels = np.zeros(region.shape + self.shape[2:], self.dtype)
        for tile in self._tiles.intersection(region.tiles(_TILE)):
            stored = np.frombuffer(
                imagecodecs.zstd_decode(self._file(tile).read_bytes()), self.dtype
            )
            pixels[tile.within(region)] = stored.reshape(tile.shape + self.shape[2:])
        return pixels

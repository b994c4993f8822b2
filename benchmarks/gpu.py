"""A fitted transform on a resident tensor, and segmentation from host to host, on CUDA."""

from functools import partial
from pathlib import Path

import torch
from measuring import best_seconds, print_table, real_image, verdict

import napari_stainseg as ss


def run(data: Path) -> None:
    if not torch.cuda.is_available():
        print("\nThere is no CUDA device, so the GPU was not measured.")
        return
    image = real_image(data, 4096)
    transform, tensor = ss.fit(image), torch.tensor(image, device="cuda")

    def recolor() -> None:
        transform(tensor)
        torch.cuda.synchronize()

    segment = partial(ss.segment, image, mpp=0.25, device="cuda")
    seconds = best_seconds({"recolor": recolor, "segment": segment})
    color, nuclei = (image.size / 3e6 / each for each in seconds.values())
    rows = [
        [
            "Applying a transform",
            f"{color:.0f}",
            verdict("GPU color", "3000 on an H100", color >= 3000),
        ],
        [
            "Image to labels",
            f"{nuclei:.0f}",
            verdict("GPU nuclei", "100 on an H100", nuclei >= 100),
        ],
    ]
    print_table(f"{torch.cuda.get_device_name()}, 4096 px", ["Job", "MP/s", "Target"], rows)

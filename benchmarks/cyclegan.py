"""CycleGAN on the scanner pairs: trained unpaired on three slides, and scored on the other two.

It takes about four minutes of one core, and resumes.
"""

from pathlib import Path

import numpy as np
from measuring import print_table, verdict

import napari_stainseg as ss

MODEL = Path("checkpoints/scanner-gan.safetensors")
TRAINING_SLIDES = ("03", "05", "10")


def run(data: Path) -> None:
    aperio, hamamatsu = (
        sorted((data / "pairs" / name).glob("*.png")) for name in ("aperio", "hamamatsu")
    )
    trains = np.array([path.name.startswith(TRAINING_SLIDES) for path in aperio])
    if not MODEL.exists():
        # Each scanner gives other patches, so not even the tissue is shared.
        sources, references = np.array(aperio)[trains][::2], np.array(hamamatsu)[trains][1::2]
        ss.train_cyclegan(list(sources), list(references), MODEL)
    pairs = [
        [ss.open_slide(path).read() for path in pair]
        for pair in np.column_stack([aperio, hamamatsu])[~trains]
    ]
    normalizers = {
        "none": np.copy,
        "network": lambda image: ss.run_cyclegan(image, MODEL),
        "table": lambda image: ss.normalize(image, method="cyclegan", model=MODEL),
    }
    scores = ss.metrics.delta_e, ss.metrics.ssim, ss.metrics.fsim
    means = {}
    for name, normalize in normalizers.items():
        results = [(truth, normalize(source)) for source, truth in pairs]
        means[name] = [
            np.mean([score(*pair, literal=True) for pair in results]) for score in scores
        ]
    rows = []
    for name, (error, ssim, fsim) in means.items():
        better = error < means["none"][0]
        target = "" if name == "none" else verdict(f"CycleGAN's {name}", "ΔE below none's", better)
        rows.append([name, f"{error:.1f}", f"{ssim:.3f}", f"{fsim:.3f}", target])
    print_table(
        "CycleGAN on two unseen slides", ["Normalizer", "ΔE", "SSIM", "FSIM", "Target"], rows
    )

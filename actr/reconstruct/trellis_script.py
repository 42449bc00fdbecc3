"""Runs in TRELLIS's own Python, in its checkout, where ACT-R is not installed.

Arguments: a directory of PNG views, the multi-image mode, the seed, and the path of `core/runtime/lifetime.py`.
"""

import os
import runpy
import sys
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
from PIL import Image


class OfflineHandler(urllib.request.BaseHandler):
    """Refuses every request. torch.hub, which ignores HF_HUB_OFFLINE, then uses its cache or fails."""

    def default_open(self, request: urllib.request.Request) -> None:
        raise urllib.error.URLError(f"online access is turned off, and {request.full_url} is not in the cache")


def main(directory: Path, mode: str, seed: int) -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        urllib.request.install_opener(urllib.request.build_opener(OfflineHandler))
    os.environ.setdefault("SPCONV_ALGO", "native")  # The default spends longer tuning than running.
    from trellis.pipelines import TrellisImageTo3DPipeline

    pipeline = TrellisImageTo3DPipeline.from_pretrained("microsoft/TRELLIS-image-large")
    pipeline.cuda()
    images = [Image.open(path) for path in sorted(directory.glob("*.png"))]
    if len(images) == 1:
        outputs = pipeline.run(images[0], seed=seed, formats=["mesh"])
    else:
        outputs = pipeline.run_multi_image(images, seed=seed, formats=["mesh"], mode=mode)
    mesh = outputs["mesh"][0]
    arrays = {"vertices": mesh.vertices, "faces": mesh.faces}
    if mesh.vertex_attrs is not None:
        arrays["colors"] = mesh.vertex_attrs[:, :3]
    np.savez(directory / "mesh.npz", **{name: tensor.detach().cpu().numpy() for name, tensor in arrays.items()})


if __name__ == "__main__":
    runpy.run_path(sys.argv[4])["exit_with_parent"](1)
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))

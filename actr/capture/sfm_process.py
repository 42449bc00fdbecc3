"""The child process that runs COLMAP: python -m actr.capture.sfm_process DIRECTORY THREAD_COUNT.

A process of its own can be cancelled, keeps COLMAP's log off the console, and never loads its OpenMP beside torch's.
DIRECTORY holds `images/` and `groups.json`, a list of {"names", "parameters"} for images that share intrinsics.
It receives the largest model, if any, as `cameras.bin`, `images.bin` and `points.npy`.
"""

from __future__ import annotations

import json
import sys
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from actr.core.arrays import Floats, normalize_vectors

RETRIEVAL_FEATURE_COUNT = 600
"""Of each image's largest features, by which the pairs to match are chosen."""
RATIO_TEST = 0.8
QUICK_PASS, THOROUGH_PASS = (0, 2500, 6), (-1, 5000, 14)
"""SIFT's first octave, the feature count, and the number of images that each is matched with."""
MIN_QUICK_FRACTION = 0.95
"""Of the images that the quick pass must register for the thorough one to be skipped."""


def _count_matches(first: Floats, second: Floats) -> int:
    """Count the (n, 128) unit descriptors of `first` that pass the ratio test in `second`."""
    if min(len(first), len(second)) < 2:
        return 0
    similarities = first @ second.T
    rows, nearest = np.arange(len(first)), similarities.argmax(axis=1)
    best = similarities[rows, nearest]
    similarities[rows, nearest] = 0
    return int(np.count_nonzero(1 - best < RATIO_TEST**2 * (1 - similarities.max(axis=1))))


def _select_pairs(database_path: Path, neighbor_count: int) -> list[tuple[str, str]]:
    """Pair each image with the next by name, and with the `neighbor_count` that share most large features."""
    with pycolmap.Database.open(database_path) as database:
        images = sorted(database.read_all_images(), key=lambda image: image.name)
        # COLMAP stores features from the finest octave to the coarsest.
        descriptors = [
            normalize_vectors(database.read_descriptors(image.image_id).data[-RETRIEVAL_FEATURE_COUNT:].astype("f4"))
            for image in images
        ]
    counts = np.zeros((len(images),) * 2)
    for first, second in combinations(range(len(images)), 2):
        counts[first, second] = counts[second, first] = _count_matches(descriptors[first], descriptors[second]) + 1
    is_paired = np.eye(len(images), k=1, dtype=bool)
    np.put_along_axis(is_paired, np.argsort(-counts, axis=1)[:, :neighbor_count], True, axis=1)
    return [(images[i].name, images[j].name) for i, j in np.argwhere(np.triu(is_paired | is_paired.T, 1))]


def _run_pass(directory: Path, groups: list[dict[str, Any]], settings: tuple[int, int, int], thread_count: int) -> Any:
    """Return the largest `pycolmap.Reconstruction`, or None."""
    first_octave, feature_count, neighbor_count = settings
    work_directory = directory / f"octave{first_octave}"
    work_directory.mkdir()
    database_path, pairs_path = work_directory / "database.db", work_directory / "pairs.txt"
    extraction = pycolmap.FeatureExtractionOptions(num_threads=thread_count, use_gpu=False)
    extraction.sift.first_octave, extraction.sift.max_num_features = first_octave, feature_count
    extraction.sift.peak_threshold = 0.003
    for group in groups:
        reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL", camera_params=group["parameters"])
        pycolmap.extract_features(
            database_path, directory / "images", group["names"], pycolmap.CameraMode.SINGLE, reader, extraction
        )
    pairs_path.write_text("".join(f"{a} {b}\n" for a, b in _select_pairs(database_path, neighbor_count)))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    pycolmap.match_image_pairs(
        database_path,
        pycolmap.FeatureMatchingOptions(num_threads=thread_count, use_gpu=False),
        pycolmap.ImportedPairingOptions(match_list_path=pairs_path),
        verification,
    )
    mapping = pycolmap.IncrementalPipelineOptions(
        num_threads=thread_count, random_seed=0, extract_colors=False, min_model_size=3, max_num_models=3
    )
    # With a few dozen images, fewer bundle adjustments than COLMAP's default reach the same cameras.
    mapping.ba_global_frames_ratio = mapping.ba_global_points_ratio = 1.4
    mapping.ba_local_max_refinements, mapping.ba_global_max_refinements = 1, 2
    mapping.ba_local_function_tolerance = mapping.ba_global_function_tolerance = 1e-5
    mapping.mapper.init_min_num_inliers = 50
    models = pycolmap.incremental_mapping(database_path, directory / "images", work_directory, mapping)
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def main() -> None:
    directory, thread_count = Path(sys.argv[1]), int(sys.argv[2])
    groups = json.loads((directory / "groups.json").read_text())
    image_count, best = sum(len(group["names"]) for group in groups), None
    for settings in (QUICK_PASS, THOROUGH_PASS):
        model = _run_pass(directory, groups, settings, thread_count)
        if model is not None and (best is None or model.num_reg_images() >= best.num_reg_images()):
            best = model
        if best is not None and best.num_reg_images() >= MIN_QUICK_FRACTION * image_count:
            break
    if best is not None:
        best.write_binary(directory)
        points = [point.xyz for point in best.points3D.values() if point.track.length() >= 3 and point.error < 1.5]
        np.save(directory / "points.npy", np.reshape(points, (-1, 3)))


if __name__ == "__main__":
    main()

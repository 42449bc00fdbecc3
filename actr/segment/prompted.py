"""Segmentation from clicks or a box, by SAM 2.1 tiny (Ravi et al. 2024)."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from actr.core.arrays import Floats, Pixels, to_pixels
from actr.core.jobs import Prompt
from actr.imaging.masks import compute_bounding_box
from actr.imaging.resampling import resize_square
from actr.models.device import get_device
from actr.models.loading import load_pretrained, load_transformers_model
from actr.models.preprocessing import preprocess_images

CHECKPOINT = "sam2"
LABEL = "SAM 2.1 tiny"
INPUT_SIZE = 1024


class PromptedSegmenter:
    """Encodes one RGB image, which takes seconds, and then answers any number of prompts quickly."""

    @torch.no_grad()
    def __init__(self, image: Pixels, input_size: int = INPUT_SIZE) -> None:
        """`input_size` is a multiple of 256. Time falls with its square, and so does the masks' pixel count."""
        self._size, self._input_size = image.shape[:2], input_size
        network: Any = load_pretrained(CHECKPOINT, lambda path: load_transformers_model("Sam2Model", path.parent))
        self._network = network
        self._apply_input_size()
        self._embeddings = network.get_image_embeddings(preprocess_images(resize_square(image, input_size)[None]))

    def _apply_input_size(self) -> None:
        """The network is shared between segmenters, and its weights suit any size."""
        size = self._input_size
        self._network.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
        self._network.prompt_encoder.image_embedding_size = (size // 16,) * 2
        self._network.prompt_encoder.input_image_size = size

    @torch.no_grad()
    def predict_candidates(self, prompt: Prompt) -> tuple[Floats, Floats]:
        """Return (3, input_size / 4, input_size / 4) logits, from a part to the whole, and (3) predicted IoUs."""
        self._apply_input_size()
        size = self._input_size
        inputs: dict[str, torch.Tensor] = {}
        if prompt.points:
            points = torch.tensor([[prompt.points]], dtype=torch.float32, device=get_device())
            inputs |= {"input_points": points * size, "input_labels": torch.ones_like(points[..., 0]).long()}
        if prompt.box:
            inputs["input_boxes"] = torch.tensor([[prompt.box]], dtype=torch.float32, device=get_device()) * size
        output = self._network(image_embeddings=self._embeddings, multimask_output=True, **inputs)
        return output.pred_masks[0, 0].cpu().numpy(), output.iou_scores[0, 0].cpu().numpy()

    def to_alpha(self, logits: Floats) -> Pixels:
        """Return the (height, width) alpha of the image for one candidate's `logits`."""
        resized = functional.interpolate(torch.from_numpy(logits)[None, None], self._size, mode="bilinear")
        return to_pixels(0.5 + resized[0, 0].numpy() / 2)


def predict_prompted_alpha(image: Pixels, prompt: Prompt) -> Pixels:
    """Return the (height, width) alpha of the object that `prompt` marks in an RGB `image`."""
    segmenter = PromptedSegmenter(image)
    logits, scores = segmenter.predict_candidates(prompt)
    # The model gives high scores to patches of backdrop too, but their area depends on the threshold.
    quality = scores * (logits > 1).sum(axis=(1, 2)) / np.maximum((logits > -1).sum(axis=(1, 2)), 1)
    if prompt.box:
        return segmenter.to_alpha(logits[quality.argmax()])
    # A click is as true of a part as of the whole prop, so the largest of the credible candidates wins.
    areas = (logits > 0).mean(axis=(1, 2))
    return segmenter.to_alpha(logits[np.argmax(areas * (quality >= 0.8 * quality.max()) * (areas < 0.9))])


def refine_alpha(image: Pixels, alpha: Pixels) -> Pixels:
    """Return the object of an RGB `image` that best matches a rough (height, width) `alpha`."""
    segmenter, rough = PromptedSegmenter(image), resize_square(alpha, 256) > 127
    if not rough.any():
        return alpha
    logits, scores = segmenter.predict_candidates(Prompt(box=tuple(np.divide(compute_bounding_box(rough), 256))))
    overlaps = ((logits > 0) & rough).sum(axis=(1, 2)) / ((logits > 0) | rough).sum(axis=(1, 2))
    return segmenter.to_alpha(logits[np.argmax(scores + overlaps)])

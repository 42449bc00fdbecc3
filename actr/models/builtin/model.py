"""The built-in model's weights: those that ship, or a directory that `actr train` wrote."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from actr.core.errors import ActrError, require_choice
from actr.core.io.hashing import hash_values
from actr.core.registry.backends import PREDICTORS
from actr.models import store

if TYPE_CHECKING:
    from torch import nn

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
HEAD_NAMES = ("shape", "cutout", "pose")


class BuiltinModel:
    """The three heads in `directory`, by default the shipped ones. Each, and torch, is loaded on first use."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or SHIPPED_WEIGHTS_DIRECTORY
        for path in map(self._get_weights_path, HEAD_NAMES):
            if not path.is_file():
                raise ActrError(f"{self.directory} has no {path.name}. Name a directory that `actr train` wrote.")

    @classmethod
    def from_name(cls, predictor: str) -> BuiltinModel:
        """Return the custom model named `predictor`, or else the shipped one, which published predictors refine."""
        custom_models = store.list_custom_models()
        require_choice("predictor", predictor, [*PREDICTORS, *custom_models])
        return cls(custom_models[predictor].path if predictor in custom_models else None)

    def _get_weights_path(self, head_name: str) -> Path:
        return self.directory / f"{head_name}.safetensors"

    @cached_property
    def label(self) -> str:
        """A description with a hash of the weights, for provenance and cache keys."""
        origin = "built-in" if self.directory == SHIPPED_WEIGHTS_DIRECTORY else "own"
        weights_hash = hash_values(*(self._get_weights_path(name).read_bytes() for name in HEAD_NAMES))
        return f"{origin} model {weights_hash[:8]} on DINOv2-small"

    def _load_head(self, head: nn.Module, head_name: str) -> nn.Module:
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        from actr.models.device import get_device

        path = self._get_weights_path(head_name)
        try:
            head.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError) as error:
            raise ActrError(f"{path} is damaged: expected the {head_name} head's weights from `actr train`.") from error
        return head.eval().requires_grad_(False).to(get_device())

    @cached_property
    def shape(self) -> nn.Module:
        from actr.models.builtin.heads import ShapeHead

        return self._load_head(ShapeHead(), "shape")

    @cached_property
    def cutout(self) -> nn.Module:
        from actr.models.builtin.heads import CutoutHead

        return self._load_head(CutoutHead(), "cutout")

    @cached_property
    def pose(self) -> nn.Module:
        from actr.models.builtin.pose_head import PoseHead

        return self._load_head(PoseHead(), "pose")

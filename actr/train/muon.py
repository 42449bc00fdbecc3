"""The Muon optimizer (Jordan et al. 2024). Torch's requires bfloat16, and takes 10 s a step on a CPU without it."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.1
NEWTON_SCHULZ_ITERATIONS = 5
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring every singular value of (batch, rows, columns) `matrices` close to 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


class Muon(torch.optim.Optimizer):
    """Orthogonalized Nesterov momentum for 2D parameters, scaled to the RMS of AdamW's updates at `learning_rate`.

    `dtype` is the precision of the orthogonalization. Parameters of one shape are updated as one batch.
    """

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, dtype: torch.dtype) -> None:
        super().__init__(parameters, {"lr": learning_rate})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        parameters, learning_rate = self.param_groups[0]["params"], self.param_groups[0]["lr"]
        for shape in {parameter.shape for parameter in parameters}:
            group = [parameter for parameter in parameters if parameter.shape == shape]
            gradients, state = torch.stack([parameter.grad for parameter in group]), self.state[group[0]]
            momenta = state.setdefault("means", torch.zeros_like(gradients)).lerp_(gradients, 1 - MOMENTUM)
            updates = _orthogonalize_matrices(gradients.lerp(momenta, MOMENTUM).to(self.dtype))
            step_size = 0.2 * learning_rate * max(shape) ** 0.5
            for parameter, update in zip(group, updates, strict=True):
                parameter.mul_(1 - learning_rate * WEIGHT_DECAY).sub_(update, alpha=step_size)

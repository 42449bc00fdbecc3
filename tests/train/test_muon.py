import torch

from actr.train.muon import Muon


def test_muon_matches_torch_implementation():
    torch.manual_seed(0)
    initial = [torch.randn(shape) for shape in [(8, 24), (24, 8), (8, 24)]]
    actual, expected = ([matrix.clone().requires_grad_() for matrix in initial] for _ in range(2))
    optimizers = Muon(actual, 0.1, torch.float32), torch.optim.Muon(expected, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        for matrix, reference in zip(actual, expected, strict=True):
            matrix.grad = reference.grad = torch.randn(matrix.shape)
        for optimizer in optimizers:
            optimizer.step()
    for start, matrix, reference in zip(initial, actual, expected, strict=True):
        assert (matrix - reference).norm() < 0.05 * (start - reference).norm()

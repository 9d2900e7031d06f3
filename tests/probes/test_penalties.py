import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from beliefprobe import probes
from beliefprobe.probes import penalties
from beliefprobe.probes.nested import ALPHAS


def by_svd(x, y, alphas):
    """The slow twin, which never forms a Gram matrix."""
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    return np.stack([vt.T @ ((s / (s**2 + alpha))[:, None] * (u.T @ y)) for alpha in alphas], 1)


def path(x, y, alphas, device="cpu"):
    parts = [torch.as_tensor(part, device=device) for part in (x.T @ x, x.T @ y, np.array(alphas))]
    before = [part.clone() for part in parts]
    found = penalties.ridge_path(*parts).cpu().numpy()
    assert all(map(torch.equal, parts, before))
    return found


# Factorised alone; then bands that end on a whole block, one row after it, and in a third strip.
@pytest.mark.parametrize("width", [3, 128, 160, 161, 530])
@pytest.mark.parametrize("rows", [100, 700])
def test_every_penalty_equals_its_slow_twin(width, rows, device, monkeypatch):
    monkeypatch.delattr(torch.linalg, "eigh")  # The last resort would hide a fault.
    rng = np.random.default_rng([width, rows])
    x = rng.normal(size=(rows, width)) / np.arange(1, width + 1) @ rng.normal(size=(width, width))
    x[:, rng.random(width) < 0.1] = 0
    x[:, -1] = x[:, 0]
    y = rng.normal(size=(rows, 3))
    assert_allclose(path(x, y, ALPHAS, device), by_svd(x, y, ALPHAS), atol=1e-7)


@pytest.mark.parametrize("gram", [np.zeros((200, 200)), np.diag(np.arange(200.0))])
def test_a_matrix_that_needs_no_rotation_is_left_right(gram):
    x, y = np.sqrt(gram), np.ones((200, 1))
    assert_allclose(path(x, y, ALPHAS), by_svd(x, y, ALPHAS), atol=1e-12)


@pytest.mark.parametrize("width", [20, 200])
def test_a_penalty_below_the_rounding_still_gives_the_fit(width):
    rng = np.random.default_rng(0)
    x = 1e7 * rng.normal(size=(300, 5)) @ rng.normal(size=(5, width))
    y = x[:, :2] / 1e7
    assert_allclose(np.tensordot(x, path(x, y, ALPHAS[:3]), 1)[:, 0], y, atol=1e-6)


def test_any_number_of_cores_gives_the_same_sweep():
    rng, threads, found = np.random.default_rng(0), torch.get_num_threads(), []
    x, groups = rng.normal(size=(400, 2, 150)), rng.integers(50, size=400)
    y = x[:, 1, :2] + rng.normal(size=(400, 2))
    try:
        for cores in (1, 3):
            torch.set_num_threads(cores)
            found.append(probes.sweep(x, y, groups, device="cpu"))
            assert torch.get_num_threads() == cores
    finally:
        torch.set_num_threads(threads)
    assert_allclose(*found, atol=1e-10)

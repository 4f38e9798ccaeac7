"""What goes wrong only on GPUs, tried without one."""

import pytest

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.tracking.model import onnx
from beam_tracking_ros.tracking.model.model import load_model

torch = pytest.importorskip("torch", reason="training needs the 'train' extra")


@pytest.mark.parametrize(("rank", "workers", "device"), [(1, 2, "cuda:1"), (0, 4, None), (2, 1, None)])
def test_each_worker_needs_a_gpu_of_its_own(monkeypatch, rank, workers, device):
    from beam_tracking_ros.learning.workers import joined_workers

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(workers))
    if device:
        with joined_workers() as joined:
            assert str(joined.device) == device
    else:
        with pytest.raises(InputError, match="--nproc-per-node 2"), joined_workers():
            pass


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_that_is_installed_but_does_not_start_is_refused(monkeypatch):
    if "CUDAExecutionProvider" in onnx.onnxruntime.get_available_providers():
        pytest.skip("CUDA may start here")
    monkeypatch.setattr(onnx.onnxruntime, "get_available_providers", lambda: list(onnx.PROVIDERS.values()))
    with pytest.raises(InputError, match="did not start"):
        load_model("roadside", "cuda")


def test_mixed_precision_leaves_the_fourier_features_exact():
    from beam_tracking_ros.networks.tracker.encoder import PLACE_SIZE, PlaceFeatures

    torch.manual_seed(0)
    features = PlaceFeatures(64).eval()
    inputs = (torch.randn(8, PLACE_SIZE), torch.rand(8, 1), torch.ones(8, 1))
    with torch.autocast("cpu", torch.bfloat16):
        mixed = features(*inputs)
    assert torch.equal(mixed, features(*inputs))

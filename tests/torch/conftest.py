import pytest


@pytest.fixture(scope="session", autouse=True)
def one_torch_thread():
    """The tensors are small, and torch's threads spin while they wait for one that has lost its core."""
    import torch

    torch.set_num_threads(1)

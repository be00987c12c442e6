"""The layer under PyTorch's distributed wrappers, on two ranks that differ in their seed."""

import subprocess
import sys

import pytest
import torch
from layer_helpers import assert_equal, compute_reference

from denn import DendriticLinear

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
import torch
from torch.distributed.fsdp import fully_shard
from denn import DendriticLinear

rank, directory = int(sys.argv[1]), sys.argv[2]
torch.distributed.init_process_group("gloo", f"file://{directory}/store", rank=rank, world_size=2)
mesh = torch.distributed.init_device_mesh("cpu", (2,))

def create_layer(seed):
    torch.manual_seed(seed)
    return DendriticLinear(20, 6, 4)

results = {}
x = torch.randn(2, 5, 20, generator=torch.Generator().manual_seed(0))[rank]

layer = create_layer(rank)
model = torch.nn.parallel.DistributedDataParallel(layer)
sum(model(x).sum() for _ in range(2)).backward()
results["replicated"] = [layer.state_dict(), layer.weight.grad]

layer = fully_shard(create_layer(0), mesh=mesh, reshard_after_forward=True)
for _ in range(2):
    layer(x).sum().backward()
results["sharded"] = layer.weight.grad.full_tensor()

layer.load_state_dict(layer.state_dict() | dict(create_layer(rank).named_buffers()))
for name, model in [("loaded", layer), ("sampled", fully_shard(create_layer(rank), mesh=mesh))]:
    try:
        model(x)
    except ValueError as error:
        results[name] = str(error)

torch.save(results, f"{directory}/{rank}.pt")
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def rank_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ranks")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        processes = [
            subprocess.Popen([sys.executable, "-c", SCRIPT, rank, directory]) for rank in "01"
        ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(directory / f"{rank}.pt") for rank in "01"]


def test_replicas_share_the_wiring_of_rank_0(rank_results):
    first, second = (results["replicated"] for results in rank_results)
    assert_equal(second, first)
    torch.manual_seed(0)
    assert_equal(second[0], DendriticLinear(20, 6, 4).state_dict())


def test_sharded_layer_has_the_gradient_of_the_whole_batch(rank_results):
    torch.manual_seed(0)
    layer = DendriticLinear(20, 6, 4)
    x = torch.randn(2, 5, 20, generator=torch.Generator().manual_seed(0)).flatten(0, 1)
    compute_reference(layer, x).sum().backward()  # two passes, averaged over two ranks
    for results in rank_results:
        torch.testing.assert_close(results["sharded"], layer.weight.grad)


@pytest.mark.parametrize("origin", ["sampled", "loaded"])
def test_sharding_different_wirings_raises_on_every_rank(rank_results, origin):
    for results in rank_results:
        assert "different wirings" in results[origin]

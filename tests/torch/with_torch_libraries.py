"""What PyTorch builds on a process group, beyond data parallelism. `make test-torch` runs it."""

import copy
import unittest

import torch
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing import assert_close
from with_torch import SCRATCH, data, equal, on


def two_layers():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2))
    return model, copy.deepcopy(model)


class Libraries(unittest.TestCase):
    @on(2)
    def test_zero_redundancy_optimizer(self, rank, size):
        model, alone = two_layers()
        shared = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1)
        for each, optimizer in ((model, shared), (alone, torch.optim.SGD(alone.parameters(), lr=0.1))):
            each(data(0, 4)).sum().backward()
            optimizer.step()
        equal(model.state_dict(), alone.state_dict())

    @on(2)
    def test_pipelining(self, rank, size):
        model, alone = two_layers()
        batch, target, loss = data(0, 16).view(4, 4), data(1, 8).view(4, 2), nn.functional.mse_loss
        schedule = ScheduleGPipe(PipelineStage(model[rank], rank, size, torch.device("cpu")), 2, loss)
        schedule.step(target=target) if rank else schedule.step(batch)
        loss(alone(batch), target).backward()
        assert_close(model[rank].weight.grad, alone[rank].weight.grad)

    @on(2)
    def test_checkpoints(self, rank, size):
        mesh, matrix = init_device_mesh("cpu", (size,)), data(0, 24).view(4, 6)
        folder = f"{SCRATCH.name}/checkpoint"
        checkpoint.save({"weight": distribute_tensor(matrix, mesh, [Shard(0)])}, checkpoint_id=folder)
        checkpoint.load(state := {"weight": distribute_tensor(-matrix, mesh, [Shard(1)])}, checkpoint_id=folder)
        equal(state["weight"].full_tensor(), matrix)

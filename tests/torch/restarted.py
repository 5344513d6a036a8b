"""For torchrun. Rank 1 dies in its first life."""

import os
import signal

import baton.torch  # noqa: F401
import torch
import torch.distributed as dist

dist.init_process_group("baton")
if dist.get_rank() == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    os.kill(os.getpid(), signal.SIGKILL)
tensor = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(tensor)
print(f"sum {tensor}")

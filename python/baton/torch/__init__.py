"""Importing this registers the backend "baton" with torch.distributed."""

import torch
import torch.distributed as dist

from .. import _groups

# Earlier releases drop a Work written in Python while their C++ code still holds it.
if torch.__version__ < "2.7.0a0":
    raise ImportError(f"baton.torch needs PyTorch 2.7 or later, but this is {torch.__version__}")

from ._batches import wrap_batch_isend_irecv
from ._joining import create_group
from ._process_group import ProcessGroupBaton

__all__ = ["ProcessGroupBaton"]

_groups.failure_type = dist.DistBackendError
dist.Backend.register_backend("baton", create_group, extended_api=True, devices=["cpu", "cuda"])
if torch.__version__ < "2.16.0a0":
    wrap_batch_isend_irecv()

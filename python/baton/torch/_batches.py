"""batch_isend_irecv for older releases of PyTorch, which never tell a group written in Python of a batch."""

from functools import wraps

import torch.distributed as dist

from ._process_group import ProcessGroupBaton
from ._work import FINISHED, Work, Works

_original = dist.batch_isend_irecv


@wraps(_original)
def _batch_isend_irecv(p2p_op_list: list[dist.P2POp]) -> list[Work]:
    first = p2p_op_list[0] if isinstance(p2p_op_list, list) and p2p_op_list else None
    works: list[Work]
    if not isinstance(first, dist.P2POp) or not isinstance(group := first.group, ProcessGroupBaton):
        works = _original(p2p_op_list)
        return works
    if not first.tensor.is_cuda:
        works = _original(p2p_op_list)
        return [*works[:-1], Works(works)] if len(works) > 1 else works  # pipelining in 2.7 waits only for the last
    group.start_coalescing(first.tensor.device)
    try:
        works = _original(p2p_op_list)
        # A release that does tell the group has ended the batch, and gives its work.
        return [group.end_coalescing(first.tensor.device)] if works[-1] is FINISHED else works
    finally:
        group.drop_batch()


def wrap_batch_isend_irecv() -> None:
    dist.batch_isend_irecv = dist.distributed_c10d.batch_isend_irecv = _batch_isend_irecv

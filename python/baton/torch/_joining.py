"""How a process group comes to be, and how it ends if the program does not end it."""

import atexit
import multiprocessing.util
import os
import time
import weakref
from typing import Any

import torch.distributed as dist

from .. import _groups
from .._groups import Group
from ._process_group import ProcessGroupBaton
from ._work import nanoseconds

_ID_KEY = "baton-id"
# A store outlives groups, and workers that torchrun restarts, so an id in it may be one that rank 0 will replace.
_SECONDS_FOR_A_NEW_ID = 30
# What a program leaves unfinished when it ends, as after an exception, may be waiting for ranks that never come.
_SECONDS_TO_FINISH_AT_EXIT = 5

_living: weakref.WeakSet[ProcessGroupBaton] = weakref.WeakSet()
os.register_at_fork(after_in_child=_living.clear)


def _is_on_one_machine(size: int) -> bool:
    job_size = dist.get_world_size() if dist.is_initialized() else size
    return os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE") == str(job_size)


def _form_as_first(store: dist.Store, size: int, timeout: int) -> Group:
    group_id = _groups.make_id(_is_on_one_machine(size))
    store.set(_ID_KEY, group_id)
    try:
        return Group.form(group_id, 0, size, timeout)
    finally:
        store.delete_key(_ID_KEY)


def _form_as_other(store: dist.Store, rank: int, size: int, timeout: int) -> Group:
    group_id = store.get(_ID_KEY)
    try:
        return Group.form(group_id, rank, size, timeout)
    except dist.DistBackendError as error:
        deadline = time.monotonic() + _SECONDS_FOR_A_NEW_ID
        while "cannot reach" in str(error) and time.monotonic() < deadline:
            if (new_id := store.get(_ID_KEY)) != group_id:
                return Group.form(new_id, rank, size, timeout)
            time.sleep(0.05)
        raise


def create_group(options: Any, _backend_options: Any) -> ProcessGroupBaton:
    timeout = nanoseconds(options.timeout)
    world = dist.group.WORLD
    if options.global_ranks_in_group and isinstance(world, ProcessGroupBaton):
        group = world.native.subset(options.global_ranks_in_group, timeout)
    elif options.group_rank == 0:
        group = _form_as_first(options.store, options.group_size, timeout)
    else:
        group = _form_as_other(options.store, options.group_rank, options.group_size, timeout)
    if not _living:  # a child of multiprocessing that was forked runs these, but no exit handlers
        multiprocessing.util.Finalize(None, _shut_down_all, exitpriority=0)
    process_group = ProcessGroupBaton(options.store, options.group_rank, options.group_size, group, timeout)
    _living.add(process_group)
    return process_group


@atexit.register
def _shut_down_all() -> None:
    deadline = time.monotonic_ns() + _SECONDS_TO_FINISH_AT_EXIT * 10**9
    for group in list(_living):
        group.finish_or_abort(deadline)
    for group in list(_living):
        group.shutdown()

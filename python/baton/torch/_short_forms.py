"""ProcessGroup's methods also take a tensor for a list of one, and a root or an operator in place of options."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

from torch import Tensor
from torch.distributed import ReduceOp

from ._work import Work

Method = Callable[..., Work]


def _nested(data: Any, depth: int) -> Any:
    if isinstance(data, Tensor):
        return [data]
    return [data] if depth == 2 and (not data or isinstance(data[0], Tensor)) else data


def short_form(depths: list[int], *parameters: str) -> Callable[[Method], Method]:
    """`depths` say how deep in lists the full form has each tensor. `parameters` follow those in the short form."""
    count = len(depths)

    def decorate(method: Method) -> Method:
        @wraps(method)
        def call(self: object, *arguments: Any, **keywords: Any) -> Work:
            if "opts" in keywords or len(arguments) > count and hasattr(arguments[count], "timeout"):
                return method(self, *arguments, **keywords)
            given = dict(zip(parameters, arguments[count:], strict=False)) | keywords
            op = given.pop("op", ReduceOp.SUM)
            options = SimpleNamespace(
                rootRank=given.pop("root", 0), reduceOp=op if type(op) is ReduceOp else ReduceOp(op)
            )
            given.pop("timeout", None)
            return method(self, *map(_nested, arguments, depths), opts=options, **given)

        return call

    return decorate

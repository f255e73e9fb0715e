"""A GPU that is not there. Tensors stay on the CPU, and a mark on their storage says otherwise.

It raises an error where the real device would. It cannot show a device's speed or rounding.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

_UNCHECKED = ("__set__", "untyped_storage", "_has_compatible_shallow_copy_type", "_parse_to")
_FOLLOW_THE_FIRST = ("__getitem__", "__setitem__", "copy_", "new_tensor", "view_as", "expand_as")
_PRODUCTS = ("matmul", "__matmul__", "mm", "bmm", "addmm", "mv", "dot")


class DeviceError(BaseException):
    """It is no Exception, so that code which tries a shortcut cannot swallow it."""


def is_moved(tensor):
    return not tensor.is_sparse and getattr(tensor.untyped_storage(), "is_moved", False)


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


class _Pretence(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.calls = torch.device(kind, 0), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name in (*_UNCHECKED, "backward"):
            return function(*args, **kwargs)
        if name == "__get__":
            return self._attribute(function, args[0])
        tensors = _tensors((args, kwargs))
        target = self._target(name, args, kwargs)
        if target is None:
            self._check(name, str(function), args, tensors)
            moved = any(map(is_moved, tensors[:1] if name in _FOLLOW_THE_FIRST else tensors))
            result = function(*args, **kwargs)
            return self._marked(result) if moved else result
        if name == "to":
            args = tree_map(lambda each: "cpu" if _names_a_device(each) else each, args)
        if "device" in kwargs:
            kwargs["device"] = "cpu"
        result = function(*args, **kwargs)
        if isinstance(result, Tensor) and tensors and result is tensors[0]:
            result = result if is_moved(result) == target else result.clone()
        return self._marked(result) if target else result

    def _attribute(self, getter, tensor):
        name = getter.__self__.__name__
        if name in ("device", "is_cpu") and is_moved(tensor):
            return self.device if name == "device" else False
        value = getter(tensor)
        return self._marked(value) if name == "grad" and is_moved(tensor) else value

    def _target(self, name, args, kwargs):
        """Return whether the call asks for the device or the CPU, or None if it names neither."""
        if name == "cpu":
            return False
        for each in (kwargs.get("device"), *(args[1:] if name == "to" else ())):
            if isinstance(each, Tensor):
                return is_moved(each)
            if _names_a_device(each) and torch.device(each).type != "meta":
                return torch.device(each).type != "cpu"
        return None

    def _check(self, name, full_name, args, tensors):
        if not any(map(is_moved, tensors)):
            return
        if name in ("numpy", "__array__") or "mkldnn" in full_name:
            raise DeviceError(f"{name} needs the CPU")
        if name == "segment_reduce" and self.device.type == "mps":
            raise DeviceError("mps lacks segment_reduce")
        if name in _PRODUCTS and not tensors[0].is_floating_point():
            raise DeviceError("a GPU multiplies no integer matrices")
        if name in ("__getitem__", "__setitem__"):
            if not is_moved(args[0]) and any(is_moved(i) and i.ndim for i in _tensors(args[1])):
                raise DeviceError("a tensor on the CPU has an index on the device")
        elif name not in _FOLLOW_THE_FIRST and any(t.ndim and not is_moved(t) for t in tensors):
            raise DeviceError(f"{name} gets tensors of two devices")

    def _marked(self, result):
        self.calls += 1
        for tensor in _tensors(result):
            if tensor.dtype == torch.float64 and self.device.type == "mps":
                raise DeviceError("mps lacks float64")
            tensor.untyped_storage().is_moved = True
        return result


def _names_a_device(value):
    return isinstance(value, str | torch.device)


@contextmanager
def pretended(kind):
    """Yield the pretence of `cuda` or `mps`, whose `calls` counts the work done there."""
    module = torch.get_device_module(kind)

    class Present:
        is_available = staticmethod(lambda: True)
        device_count = staticmethod(lambda: 1)

    def find(device=None, real=torch.get_device_module):
        return Present if (found := real(device)) is module else found

    # Only our own code is told of it, since PyTorch would try to start the device's driver.
    with (
        patch("pipeline.inference.runtime.torch", wraps=torch) as ours,
        patch("torch.cuda.get_device_properties", lambda _: SimpleNamespace(total_memory=8 << 30)),
        _Pretence(kind) as pretence,
    ):
        ours.get_device_module, ours.backends, ours.device = find, torch.backends, torch.device
        yield pretence

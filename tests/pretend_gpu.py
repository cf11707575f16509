"""A pretend GPU: memory on the CPU that is marked as the device's, and CUDA's rules about mixing.

It shows that each tensor is where it must be, which generator each draw comes from, and which
precision is set for each product. It runs none of CUDA's kernels and sees nothing inside a backward
pass, so it shows nothing of their rounding, speed, memory or failures.
"""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU = torch.device("cuda", 0)
_PRODUCTS = {"matmul", "linear", "conv2d", "conv_transpose2d", "tensordot", "einsum"}
_RANDOM = {"rand", "randn", "randint", "multinomial", "dropout", "uniform_", "kaiming_uniform_"}
_CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
_INDEXING = {"__getitem__", "__setitem__"}


def is_on_gpu(tensor):
    """The mark is on the storage, so views and parameters share it."""
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "on_gpu")


def precisions():
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    return tuple(backend.fp32_precision for backend in backends)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = torch.device(device).type == "cuda"


class PretendGpu(TorchFunctionMode):
    def __init__(self, patch):
        self.refusals = []
        """Kept as well as raised, since DP-SGD swallows whatever real rows raise."""
        self.products = Counter()
        """How many ran on the device, by the precisions in force."""
        self.random = random = torch.Generator().manual_seed(1)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        patch.setattr(torch.cuda, "manual_seed", random.manual_seed)
        patch.setattr(torch.cuda, "get_rng_state", lambda _: random.get_state())
        patch.setattr(torch.cuda, "set_rng_state", lambda state, _: random.set_state(state))

    def __torch_function__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._call(func, args, dict(kwargs or {}))

    def _call(self, func, args, kwargs):
        name = func.__name__
        if name == "__get__":
            facts = {"device": GPU, "is_cuda": True, "is_cpu": False}
            asked = getattr(func.__self__, "__name__", None)
            return facts[asked] if asked in facts and is_on_gpu(args[0]) else func(*args)
        given = list(_arrays([args, list(kwargs.values())]))
        there = any(isinstance(each, Tensor) and is_on_gpu(each) for each in given)
        if name in ("cpu", "to"):
            place = "cpu" if name == "cpu" else torch._C._nn._parse_to(*args[1:], **kwargs)[0]
            if place is not None:
                return _moved(args[0], torch.device(place).type == "cuda")
        place = kwargs.get("device")
        if place is not None:
            there, kwargs["device"] = torch.device(place).type == "cuda", "cpu"
            if name == "as_tensor":
                return _moved(func(*args, **kwargs), there)
        elif there:
            self._check(name, args, given)
        own = kwargs.get("generator")
        if own is not None and getattr(own, "on_gpu", False) != there:
            self._refuse(f"{name} was given another device's generator")
        if not there:
            return func(*args, **kwargs)
        if name in _PRODUCTS:
            self.products[precisions()] += 1
        result = self._drawn(func, args, kwargs) if name in _RANDOM else func(*args, **kwargs)
        if name not in _CROSSING:
            for each in _arrays([result]):
                each.untyped_storage().on_gpu = True
        return result

    def _check(self, name, args, given):
        if name in ("numpy", "__array__") or "onednn" in name or name == "_linear_pointwise":
            self._refuse(f"{name} needs a tensor on the CPU")
        if name in _CROSSING:
            return
        changes = name in _INDEXING or (name.endswith("_") and not name.endswith("__"))
        if changes and not is_on_gpu(given[0]):
            self._refuse(f"{name} was called on the CPU with a tensor on the GPU")
        # CUDA takes indices and single numbers from the host.
        for each in _arrays(args[2:]) if name in _INDEXING else given:
            if isinstance(each, np.ndarray) or (each.ndim and not is_on_gpu(each)):
                self._refuse(f"{name} mixes devices")

    def _drawn(self, func, args, kwargs):
        hosts = torch.get_rng_state()
        torch.set_rng_state(self.random.get_state())
        try:
            return func(*args, **kwargs)
        finally:
            self.random.set_state(torch.get_rng_state())
            torch.set_rng_state(hosts)

    def _refuse(self, problem):
        self.refusals.append(problem)
        raise RuntimeError(problem)


def _arrays(values):
    for value in values:
        if isinstance(value, Tensor | np.ndarray):
            yield value
        elif isinstance(value, list | tuple):
            yield from _arrays(value)


def _moved(tensor, to_gpu):
    if is_on_gpu(tensor) == to_gpu:
        return tensor
    moved = tensor.clone()
    if to_gpu:
        moved.untyped_storage().on_gpu = True
    return moved

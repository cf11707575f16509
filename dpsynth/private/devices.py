"""Where torch's arithmetic runs. Secret randomness never leaves the host.

Inside `running_on`, new tensors are made on the device. So `torch.as_tensor` takes an array there,
and `.cpu().numpy()` brings one back; on the CPU neither copies. Torch is imported only when needed.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from dpsynth.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

DEVICES = ("auto", "cpu", "cuda")


def check_device(device: object) -> None:
    """Refuse a name that is not one of `DEVICES`."""
    if device not in DEVICES:
        raise InputError(f"There is no device {device!r}. Choose from: {', '.join(DEVICES)}.")


def choose_device(device: str, needs_torch: bool) -> str:
    """Either cpu or cuda. Looking for a GPU means importing torch, which can outlast the work."""
    check_device(device)
    if device == "cpu" or (device == "auto" and not needs_torch):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        reason = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(f"The device cuda needs a GPU, but torch {reason}. Use --device cpu.")
    return "cpu"


@contextmanager
def running_on(device: str, seed: int = 0) -> Iterator[None]:
    """Whatever settings and random state the caller has, which are left as they were."""
    import torch

    with ExitStack() as stack:
        stack.enter_context(torch_defaults(device))
        stack.enter_context(forked_random_state())
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def torch_defaults(device: str = "cpu") -> Iterator[None]:
    """Compute in plain float32 on `device`, whatever the caller has set, and restore that after."""
    if sys.modules.get("torch") is None:  # so nothing has been set
        yield
        return
    import torch

    with ExitStack() as stack:
        if device == "cuda":
            stack.enter_context(torch.device("cuda", torch.cuda.current_device()))
        elif not torch.empty(0).is_cpu:  # only then, since the context slows every operation
            stack.enter_context(torch.device("cpu"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(_full_precision(device))
        yield


def forked_random_state() -> AbstractContextManager[None]:
    """Afterwards torch's generators are as they were, on the host and on the device in use."""
    import torch

    return torch.random.fork_rng(devices=_gpus_in_use(), device_type="cuda")


def random_state() -> "Tensor":
    """The state of torch's generators, on the host and on the device in use."""
    import torch

    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, _gpus_in_use())])


def _gpus_in_use() -> list[int]:
    import torch

    device = torch.empty(0).device  # in older versions, get_default_device overlooks a context
    return [device.index] if device.type == "cuda" else []


@contextmanager
def _full_precision(device: str) -> Iterator[None]:
    """TF32 keeps 10 bits and half precision no more, which would eat the margin of clipping."""
    import torch

    backends: Any = torch.backends
    matmul, cudnn, mkldnn = backends.cuda.matmul, backends.cudnn, backends.mkldnn
    switches: list[tuple[Any, str, object]]
    # Torch 2.9 renamed the switches, and refuses to read the old once the new have been set.
    if not (hasattr(cudnn, "conv") and hasattr(cudnn, "rnn")):
        switches = [(part, "allow_tf32", False) for part in (matmul, cudnn) if device == "cuda"]
    elif device == "cuda":
        switches = [(part, "fp32_precision", "ieee") for part in (matmul, cudnn.conv, cudnn.rnn)]
    else:
        parts = mkldnn.matmul, mkldnn.conv, mkldnn.rnn
        switches = [(p, "fp32_precision", "ieee") for p in parts if p.fp32_precision != "none"]
    with ExitStack() as stack:
        for part, name, value in switches:
            stack.callback(setattr, part, name, getattr(part, name))
            setattr(part, name, value)
        stack.enter_context(torch.autocast(device, enabled=False))
        yield

"""A "cuda:0" for a machine without one. It computes on the CPU, and enforces CUDA's rules on where tensors live.

It shows nothing of a real GPU's speed, memory, rounding or kernels.
"""

import sys
from collections import Counter
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")

READS = {"numpy", "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "equal", "allclose"}
SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
CHECKED_ON_THE_HOST = {f"linalg_{name}" for name in ("cholesky", "inv", "solve", "eigh", "eigvalsh", "pinv", "svd")}
WAITS = READS | SIZED_BY_VALUES | CHECKED_ON_THE_HOST
RANDOM = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "normal", "multinomial", "bernoulli"}
RANDOM |= {"normal_", "uniform_", "bernoulli_", "exponential_", "random_", "_standard_gamma"}
PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "mv", "bmm", "dot", "addmm", "baddbmm", "linear", "einsum"}
BOOKKEEPING = {"__set__", "__deepcopy__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


def on_gpu(tensor):
    """The mark is on the storage, so views share it."""
    return hasattr(_storage(tensor), "on_gpu")


def _storage(tensor):
    return torch.func.debug_unwrap(tensor).untyped_storage()


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for each in value for tensor in _tensors(each)] if isinstance(value, tuple | list) else []


def _marked(result):
    for tensor in _tensors(result):
        _storage(tensor).on_gpu = True
    return result


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = torch.device(device).type == "cuda"
        return generator

    def manual_seed(self, seed):
        """A GPU draws other numbers from the same seed."""
        return super().manual_seed(seed + self.on_gpu)


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.generator = Generator(GPU)
        self.waits = Counter()  # how often the host would wait for the GPU, by the function of uqgof that asks
        self.rough_products = Counter()  # those that a GPU would take in TF32

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda", "is_cpu") and on_gpu(args[0]):
            return {"device": GPU, "is_cuda": True, "is_cpu": False}[func.__self__.__name__]
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args[0], args[1:], kwargs)
        given = _tensors([args, [*kwargs.values()]])
        host = [each for each in given if not on_gpu(each)]
        from_gpu = len(host) < len(given)
        if name in ("device", "_parse_to") or not (from_gpu or _names_gpu(kwargs.get("device"))):
            self._check_generator(kwargs, False)
            return func(*args, **kwargs)
        if name in BOOKKEEPING or name == "copy_":
            self._wait(name == "copy_" and bool(host))
            result = func(*args, **kwargs)
            return _marked(result) if on_gpu(args[0]) else result

        to_gpu = kwargs.get("device") is None or _names_gpu(kwargs["device"])
        if name in ("tensor", "as_tensor", "new_tensor"):
            self._wait(name == "new_tensor" or from_gpu != to_gpu)
            kwargs["device"] = CPU
            result = func(*args, **kwargs)
            result = result if from_gpu == to_gpu else result.clone()
            return _marked(result) if to_gpu else result
        if kwargs.get("device") is None:
            self._check(name, args, kwargs, given, host)
        else:
            kwargs["device"] = CPU
        self._check_generator(kwargs, to_gpu)
        if name in RANDOM and to_gpu and kwargs.get("generator") is None:
            kwargs["generator"] = self.generator
        result = func(*args, **kwargs)
        return _marked(result) if to_gpu else result

    def _moved(self, name, tensor, args, kwargs):
        copy, device, dtype = kwargs.pop("copy", False), {"cpu": CPU, "cuda": GPU}.get(name), None
        if name == "to" and args and isinstance(args[0], Tensor):
            device, dtype = GPU if on_gpu(args[0]) else CPU, args[0].dtype
        elif name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else device.type == "cuda"
        self._wait(crosses := to_gpu != on_gpu(tensor))
        result = tensor.to(CPU, dtype, copy=copy or crosses)
        return _marked(result) if to_gpu else result

    def _check(self, name, args, kwargs, given, host):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in PRODUCTS and not given[0].is_floating_point():
            raise RuntimeError(f"{name} is not implemented for integers on CUDA")
        if name in PRODUCTS and given[0].dtype == torch.float32 and torch.get_float32_matmul_precision() != "highest":
            self.rough_products[_caller()] += 1
        waits = name in WAITS or (name == "repeat_interleave" and len(given) == len(args))
        if name in ("__getitem__", "__setitem__"):
            indices = _tensors(args[1])
            if any(each.dtype == torch.bool or not each.ndim or not on_gpu(each) for each in indices):
                waits = True
            host = [each for each in host if not any(each is index for index in indices)]
        self._wait(waits and "output_size" not in kwargs)
        changes_first = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        takes_scalars = name not in ("cat", "stack") and not (changes_first and not on_gpu(given[0]))
        if any(each.ndim or not takes_scalars for each in host):
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu")

    def _check_generator(self, kwargs, to_gpu):
        if kwargs.get("generator") is not None and getattr(kwargs["generator"], "on_gpu", False) != to_gpu:
            raise RuntimeError("the generator is on another device than the tensor")

    def _wait(self, does):
        if does:
            self.waits[_caller()] += 1


def _caller():
    frame = sys._getframe()
    while frame.f_back and not frame.f_globals.get("__name__", "").startswith("uqgof."):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}.{frame.f_code.co_qualname.partition('.<')[0]}"


def _names_gpu(device):
    return device is not None and torch.device(device).type == "cuda"


@contextmanager
def simulated_gpu():
    gpu = SimulatedGpu()
    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": nullcontext,
        "set_device": lambda device: None,
        "get_device_capability": lambda device: (7, 0),
        "default_generators": (gpu.generator,),
        "get_rng_state": lambda device: gpu.generator.get_state(),
        "set_rng_state": lambda state, device: gpu.generator.set_state(state),
    }
    with pytest.MonkeyPatch.context() as patch, gpu:
        patch.setattr(torch, "Generator", Generator)
        for name, value in stand_ins.items():
            patch.setattr(torch.cuda, name, value)
        yield gpu

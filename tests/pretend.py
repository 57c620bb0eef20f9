"""Stand-ins for a GPU and its driver. They check where tensors lie, and compute nothing."""

import ctypes
from contextlib import contextmanager
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
aten = torch.ops.aten


def _is_cuda(value):
    device = value.device if isinstance(value, torch.Tensor) else value
    return isinstance(device, torch.device) and device.type == "cuda"


class Host(TorchDispatchMode):
    """Runs the CPU's operations for real, and notes each one that would wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.waits, self.pinned, self.products = [], [], set()

    def pin(self, tensor):
        self.pinned.append(tensor.clone())
        return self.pinned[-1]

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.ops.prim.device.default:
            return function(*args)
        if not any(map(_is_cuda, tree_leaves((args, kwargs)))):
            with unset_fake_temporarily():
                return function(*args, **kwargs)
        if function is aten._local_scalar_dense.default:
            self.waits.append("a number")
            return 1
        if function is aten._to_copy.default and not _is_cuda(kwargs.get("device", args[0])):
            self.waits.append("a copy to the CPU")
            with unset_fake_temporarily():
                return torch.zeros(args[0].shape, dtype=args[0].dtype)
        if function is aten._to_copy.default and not _is_cuda(args[0]):
            if not (kwargs.get("non_blocking") and any(args[0] is p for p in self.pinned)):
                self.waits.append("a copy to the GPU")
        elif function is aten.index.Tensor and any(
            index is not None and not _is_cuda(index) for index in args[1]
        ):
            self.waits.append("an index on the CPU")
        elif function in (aten.convolution.default, aten.addmm.default):
            flags = torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32
            self.products.add("tf32" if flags else args[1].dtype)
        return function(*args, **kwargs)


def _give_gradients(loss, backward=torch.autograd.backward):
    """Autograd needs a real card, so each weight that the loss depends on is given zeros."""
    if not _is_cuda(loss):
        backward(loss)
        return
    pending, seen = [loss.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                node.variable.grad = torch.zeros_like(node.variable)


@contextmanager
def pretend_gpu(bfloat16=True):
    host = Host()
    with (
        mock.patch.object(torch.autograd, "backward", _give_gradients),
        mock.patch.object(torch.Tensor, "pin_memory", lambda tensor: host.pin(tensor)),
        mock.patch.object(torch.cuda, "is_bf16_supported", return_value=bfloat16),
        mock.patch.object(torch.cuda, "get_device_name", return_value="Pretend GPU"),
        mock.patch("torch.cuda.amp.common.amp_definitely_not_available", return_value=False),
        FakeTensorMode(allow_non_fake_inputs=True),
        host,
    ):
        yield host


def pretend_driver(cards=1, capability=(7, 0), cuda=12020, status=0):
    """Patches in the functions of libcuda that list cards. Any other is an error."""

    def answering(answer):
        def function(pointer, *arguments):
            pointer[0] = answer(*arguments)
            return 0

        return function

    def writing(text):
        def function(buffer, *arguments):
            buffer.value = text(arguments[-1])
            return 0

        return function

    functions = {
        "cuInit": lambda _: status,
        "cuGetErrorString": lambda _, text: text.__setitem__(0, b"driver version mismatch"),
        "cuDriverGetVersion": answering(lambda: cuda),
        "cuDeviceGetCount": answering(lambda: cards),
        "cuDeviceGet": answering(lambda index: index),
        "cuDeviceGetAttribute": answering(lambda part, _: capability[part - 75]),
        "cuDeviceGetName": writing(lambda _: b"Pretend V100"),
        "cuDeviceGetUuid": writing(lambda card: b"card %d" % card),
    }
    driver, load = mock.Mock(list(functions), **functions), ctypes.CDLL

    def library(name, **options):
        return driver if name == "libcuda.so.1" else load(name, **options)

    return mock.patch.object(ctypes, "CDLL", library)

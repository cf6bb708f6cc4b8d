"""CuPy's arrays and array functions, computed by NumPy, and no more lenient than CuPy."""

import functools
import operator
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# Each name that CuPy and NumPy share, with the keywords that CuPy accepts.
API = {
    name: keywords
    for line in Path(__file__).with_name("cupy_api.txt").read_text().splitlines()
    if not line.startswith("#")
    for name, *keywords in [line.split()]
}
_MAKERS = {"arange", "empty", "eye", "full", "identity", "indices", "linspace", "ones", "zeros", "tri"}
_MAKERS |= {"diag_indices", "tril_indices", "triu_indices"}
_HOST_RESULTS = {"ndarray.item", "ndarray.tolist", "ndarray.tobytes", "ndim", "shape", "size"}
# These give the host a value or a size, or sort with Thrust, which waits.
_WAITING = ("item", "tolist", "tobytes", "nonzero", "argwhere", "unique", "sort", "bincount", "compress")
_VIEWS = ("reshape", "transpose", "swapaxes", "view", "empty", "empty_like", "broadcast_to", "ndim", "shape")
_UFUNC_METHODS = {
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
    "reduce": {"add", "multiply"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
}


class Memory:
    """Counts the bytes of live arrays."""

    def __init__(self, total):
        self.total, self.used, self.peak, self._owners = total, 0, 0, set()
        self._lock = threading.RLock()

    def track(self, array):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if id(array) in self._owners or not array.flags.owndata:
            return
        if self.used + array.nbytes > self.total:
            raise MemoryError(f"out of device memory: {array.nbytes:,} bytes on top of {self.used:,}")
        with self._lock:
            self._owners.add(id(array))
            self.used += array.nbytes
            self.peak = max(self.peak, self.used)
        weakref.finalize(array, self._release, id(array), array.nbytes)

    def _release(self, owner, size):
        with self._lock:
            self._owners.discard(owner)
            self.used -= size


def poison(array):
    """Fills with NaN, or with an integer far out of any range."""
    array[...] = np.nan if array.dtype.kind in "fc" else np.int64(0x7B7B7B7B7B7B7B7B).astype(array.dtype)
    return array


def wrap(x):
    if isinstance(x, np.ndarray | np.generic):  # CuPy has no scalars: a reduction gives a 0-d array
        return DeviceArray(np.asarray(x))
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(wrap, x))
    return x


def unwrap(x, host_allowed=False):
    if isinstance(x, DeviceArray):
        return x.host
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(unwrap(item, host_allowed) for item in x)
    if hasattr(x, "__array__") and not isinstance(x, np.generic | type) and not host_allowed:
        raise TypeError(f"Unsupported type {type(x)}: a host array among device arrays")
    return x


def _holds_device_array(x):
    return isinstance(x, DeviceArray) or (isinstance(x, list | tuple) and any(map(_holds_device_array, x)))


def _call(name, function, /, *arguments, **keywords):
    if refused := keywords.keys() - API.get(name, ["out", "dtype", "casting", "axis", "keepdims"]):
        raise TypeError(f"CuPy's {name} takes no keyword {sorted(refused)}")
    if name not in _MAKERS and not _holds_device_array(arguments):
        raise TypeError(f"{name} needs a device array")
    DeviceArray.machine.waits += name.endswith(_WAITING) and not name.endswith("count_nonzero")
    DeviceArray.machine.operations += not name.endswith(_VIEWS)
    if name.endswith("argsort"):
        keywords["kind"] = "stable"
    with np.errstate(all="ignore"):
        result = function(*unwrap(arguments), **{key: unwrap(value) for key, value in keywords.items()})
    if name in ("empty", "empty_like"):
        poison(result)
    if name.endswith(("count_nonzero", "array_equal", "allclose")):
        result = np.asarray(result)
    return result if name in _HOST_RESULTS else wrap(result)


class Ufunc:
    def __init__(self, ufunc):
        self._ufunc = ufunc

    def __call__(self, *operands, **keywords):
        if any(isinstance(x, list | tuple) for x in operands):
            raise TypeError("Unsupported type: a list or tuple as an operand")
        if refused := keywords.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"CuPy's ufuncs take no keyword {sorted(refused)}")
        DeviceArray.machine.operations += 1
        with np.errstate(all="ignore"):
            return wrap(self._ufunc(*unwrap(operands), **{k: unwrap(v) for k, v in keywords.items()}))

    def __getattr__(self, method):
        name = f"{self._ufunc.__name__}.{method}"
        if method != "outer" and self._ufunc.__name__ not in _UFUNC_METHODS.get(method, ()):
            raise AttributeError(f"CuPy has no {name}")
        return functools.partial(_call, name, getattr(self._ufunc, method))


def lookup(name):
    """CuPy's version of a NumPy name, such as "sum" or "linalg.solve"."""
    if name not in API:
        raise AttributeError(f"CuPy has no {name}, or the double does not offer it")
    found = operator.attrgetter(name)(np)
    if isinstance(found, np.ufunc):
        return Ufunc(found)
    return found if API[name] == ["="] else functools.partial(_call, name, found)


class DeviceArray:
    __array_priority__ = 100
    __hash__ = None
    machine = None  # the newest Machine

    def __init__(self, host):
        if host.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self.machine.memory.track(host)
        self.host, self.device = host, SimpleNamespace(id=self.machine.current.device)

    def __getattr__(self, name):
        if f"ndarray.{name}" not in API:
            raise AttributeError(f"a CuPy array has no {name}")
        if callable(getattr(np.ndarray, name)):
            return functools.partial(_call, f"ndarray.{name}", getattr(np.ndarray, name), self)
        if name == "flags":
            flags = self.host.flags
            return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)
        return wrap(getattr(self.host, name))

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self, stream=None, order="C", out=None, blocking=True):
        return self.machine.download(self.host, stream, order, out, blocking)

    def set(self, arr, stream=None):
        self.machine.upload(self.host, arr, stream)

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *operands, **keywords):
        return getattr(lookup(ufunc.__name__), method)(*operands, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        if function in (np.result_type, np.can_cast):
            return function(*unwrap(arguments), **keywords)
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return lookup(name)(*arguments, **keywords) if name in API else NotImplemented

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        self.machine.waits += any(
            getattr(part, "dtype", None) == np.dtype(bool) and part.ndim
            for part in parts
            if hasattr(part, "ndim")
        )
        self.machine.operations += any(isinstance(part, np.ndarray | DeviceArray | list) for part in parts)
        return wrap(self.host[unwrap(key, host_allowed=True)])

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise TypeError("a list or tuple cannot be assigned into a device array")
        self.machine.operations += 1
        self.host[unwrap(key, host_allowed=True)] = unwrap(value)

    def __iter__(self):
        return map(wrap, self.host)

    def __reduce__(self):
        return DeviceArray, (self.host.copy(),)

    def __repr__(self):
        return f"device {self.host!r}"


def _define_operators():
    binary = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
    binary |= {"floordiv": "floor_divide", "mod": "remainder", "matmul": "matmul", "lshift": "left_shift"}
    binary |= {"rshift": "right_shift", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
    plain = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
    plain |= {"ne": "not_equal", "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
    for method, name in (binary | plain).items():
        ufunc = Ufunc(getattr(np, name))
        setattr(DeviceArray, f"__{method}__", lambda *operands, f=ufunc: f(*operands))
        if method in binary:
            setattr(DeviceArray, f"__r{method}__", lambda a, b, f=ufunc: f(b, a))
            setattr(DeviceArray, f"__i{method}__", lambda a, b, f=ufunc: (f(a, b, out=a), a)[1])
    DeviceArray.__len__ = lambda a: len(a.host)
    for convert in (bool, int, float):
        setattr(DeviceArray, f"__{convert.__name__}__", lambda a, f=convert: f(a.get()))


_define_operators()

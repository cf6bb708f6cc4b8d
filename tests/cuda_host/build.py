"""Builds a .cu file for the host, as a library to launch from, or a sanitised program to replay launches."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_name("cuda_host.h")
CACHE = Path(__file__).parents[2] / ".pytest_cache" / "cuda_host"
SANITIZERS = {
    "memory": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "races within a block": ["-fsanitize=thread", "-DHOST_THREADS"],
    "races between blocks": ["-fsanitize=thread", "-DHOST_BLOCKS"],
}
_DYNAMIC = re.compile(r"^extern __shared__ (?:__align__\(\d+\) )?([\w ]+) (\w+)\[\];", re.MULTILINE)
_LAUNCHING = threading.Lock()  # the build keeps its launch in globals


def _code(source):
    return re.sub(r"//.*", "", source)


def kernel_names(source):
    return re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\s*\(", _code(source))


def cooperates(source):
    """Whether threads wait for one another, so that they cannot run in turn."""
    return bool(re.search(r"__syncthreads|__syncwarp|__\w+_sync\b", _code(source)))


def sanitizers(source):
    """Blocks can run together only if each one's threads can run in turn."""
    return [name for name in SANITIZERS if not (name == "races between blocks" and cooperates(source))]


def _program(source):
    dynamic = _DYNAMIC.search(source)
    if dynamic and _code(source).count("__shared__") > 1:
        raise NotImplementedError("the host build cannot mix dynamic shared memory with any other")
    kind, name = dynamic.groups() if dynamic else (None, "nullptr")
    entries = ", ".join(f"HOST_ENTRY({kernel})" for kernel in kernel_names(source))
    return f"""{"#define HOST_DYNAMIC" if dynamic else ""}
{HEADER.read_text()}
#line 1 "kernel.cu"
{source}
{f"alignas(16) __shared__ {kind} {name}[host::MOST_SHARED / sizeof({kind})];" if dynamic else ""}
static char* host::dynamic_shared() {{ return (char*){name}; }}
static const host::Entry host_entries[] = {{{entries}}};
extern "C" void host_signature(int kernel, char* text) {{ host_entries[kernel].describe(text); }}
extern "C" void host_launch(const host::Launch* packed) {{ host::run(host_entries, packed); }}
int main() {{ return host::replay(host_entries); }}
"""


def _compile(source, options):
    program = _program(source)
    command = [os.environ.get("CXX", "c++"), "-xc++", "-", "-O1", "-pthread", "-fno-strict-aliasing"]
    command += ["-ffp-contract=off", *options, *["-DHOST_THREADS"] * cooperates(source)]
    path = CACHE / hashlib.sha256(repr((command, program)).encode()).hexdigest()[:24]
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        done = subprocess.run([*command, "-o", partial], input=program, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        partial.replace(path)
    return path


@functools.cache
def library(source, options):
    # Symbolic binding keeps a kernel's name from resolving to a function of the C library.
    binding = ["-Wl,-Bsymbolic"] if os.uname().sysname == "Linux" else []
    return ctypes.CDLL(str(_compile(source, [*options, "-shared", "-fPIC", *binding])))


class Launch:
    """One call of a kernel, checked against its signature. Arrays are NumPy's, and scalars are typed."""

    def __init__(self, source, options, name, shape, arguments):
        """`shape` holds three grid sizes, three block sizes and the bytes of dynamic shared memory."""
        self.library, self.arguments = library(source, options), arguments
        number = kernel_names(source).index(name)
        text = ctypes.create_string_buffer(4096)
        self.library.host_signature(number, text)
        parameters = text.value.decode().split(";")[:-1]
        if len(parameters) != len(arguments):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        for place, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
            _check(argument, *parameter.split(), where=f"argument {place} of {name}")
        self.packed = np.array([number, *shape], np.int64).tobytes() + b"".join(map(_slot, arguments))

    def run(self):
        with _LAUNCHING:
            self.library.host_launch(self.packed)

    def record(self):
        """The launch and its arrays as they are now, for `replay`."""
        sizes = [x.nbytes if isinstance(x, np.ndarray) else -1 for x in self.arguments]
        arrays = [x.tobytes() for x in self.arguments if isinstance(x, np.ndarray)]
        return b"".join([np.int64(len(sizes)).tobytes(), self.packed, np.int64(sizes).tobytes(), *arrays])


def _check(argument, passing, kind, size, alignment, where):
    if isinstance(argument, np.ndarray) != (passing == "p"):
        raise TypeError(f"{where} must be {'an array' if passing == 'p' else 'a scalar'}")
    if kind == "V" and passing == "p":
        if argument.nbytes % int(size):
            raise TypeError(f"{where} must hold whole structs of {size} bytes")
    elif argument.dtype != np.dtype(kind + size):
        raise TypeError(f"{where} must be {np.dtype(kind + size)}, not {argument.dtype}")
    if passing == "p" and argument.size and argument.ctypes.data % int(alignment):
        raise TypeError(f"{where} must be aligned to {alignment} bytes")


def _slot(argument):
    value = np.uint64(argument.ctypes.data) if isinstance(argument, np.ndarray) else argument
    return value.tobytes().ljust(8, b"\0")


def replay(source, options, sanitizer, records):
    """What a sanitizer says of some recorded launches: empty if all is well."""
    program = _compile(source, [*options, "-g1", *SANITIZERS[sanitizer]])
    # ThreadSanitizer cannot start under the widest address randomisation of recent kernels.
    fixed = ["setarch", "-R"] if _can_fix_addresses() else []
    settings = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
    done = subprocess.run(
        [*fixed, program], input=b"".join(records), capture_output=True, env=os.environ | settings
    )
    return "" if done.returncode == 0 else f"exit status {done.returncode}\n{done.stderr.decode()}"


@functools.cache
def _can_fix_addresses():
    return subprocess.run("setarch -R true", shell=True, capture_output=True).returncode == 0

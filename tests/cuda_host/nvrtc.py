"""Compiles with NVRTC as CuPy would. It needs no driver. Run this module for a table of registers."""

import ctypes
import functools
import importlib.metadata
import re
import sys
from typing import NamedTuple

from gpushap_kernels.cuda import runtime

ARCHITECTURES = ("sm_75", "sm_90")


class Compiled(NamedTuple):
    """One kernel."""

    ptx: str
    registers: int
    spilled: int  # bytes
    stack: int  # bytes: arrays that could not be kept in registers
    cubin: bytes  # of the whole source

    @property
    def float64_operations(self):
        return set(re.findall(r"^\s*(?:@!?%\w+\s+)?([a-z]\w*)[\w.]*\.f64\b", self.ptx, re.MULTILINE))


@functools.cache
def _library():
    files = importlib.metadata.files("nvidia-cuda-nvrtc-cu12")
    paths = [str(file.locate()) for file in files if re.match(r"libnvrtc(-builtins)?\.so", file.name)]
    # The builtins go first: NVRTC opens them by name, and their folder is on no search path.
    return [ctypes.CDLL(path) for path in sorted(paths, key=lambda path: "builtins" not in path)][-1]


def _output(program, what):
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(_library(), f"nvrtcGet{what}")(program, text)
    return text.raw


def compile_kernels(source, options, architecture):
    """Each kernel of a source, by name."""
    program, nvrtc = ctypes.c_void_p(), _library()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None) == 0
    # CuPy always adds -ftz=true.
    flags = [x.encode() for x in (*options, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v")]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    log, ptx = (_output(program, what).rstrip(b"\0").decode() for what in ("ProgramLog", "PTX"))
    cubin = _output(program, "CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0 and "warning" not in log, log
    bodies = {body.partition("(")[0]: body for body in ptx.split(".entry ")[1:]}
    report = (
        r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    )
    return {
        name: Compiled(bodies[name], int(registers), int(spilled), int(stack), cubin)
        for name, stack, spilled, registers in re.findall(report, log, re.DOTALL)
    }


def _print_report():
    from tests.cuda_host.machine import registration

    print(f"kernel, specialisation: (registers, spilled bytes, stack bytes) for each of {ARCHITECTURES}")
    for file in sys.argv[1:] or sorted(path.name for path in runtime.SOURCES.glob("*.cu")):
        for options in map(runtime.compiler_options, registration(file).SPECIALISATIONS):
            built = [compile_kernels(runtime.read_source(file), options, arch) for arch in ARCHITECTURES]
            for name in built[0]:
                print(name, *options[1:], *(each[name][1:4] for each in built))


if __name__ == "__main__":
    _print_report()

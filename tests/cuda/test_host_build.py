"""The stand-ins for a GPU catch the faults that they are there to catch."""

import sys

import numpy as np
import pytest

from gpushap_kernels.cuda import runtime
from tests.cuda_host import build, nvrtc

OPTIONS = runtime.compiler_options({})
COOPERATIVE = """
extern "C" __global__ void block_sums(const int* x, int* out, long long n) {
  __shared__ int warps[2];
  const long long i = blockIdx.x * 64ll + threadIdx.x;
  int sum = i < n ? x[i] : 0;
  for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
  if (threadIdx.x % 32) return;
  warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = warps[0] + warps[1];
}
"""
FAULTY = """
extern __shared__ float slots[];
extern "C" __global__ void fill(float* out, int per_block, int per_thread) {
  slots[threadIdx.x * per_thread] = 1;
  out[blockIdx.x * per_block + threadIdx.x] = slots[threadIdx.x * per_thread];
}
"""


def kernel(source, name):
    return runtime.xp().RawModule(code=source, options=OPTIONS).get_function(name)


def test_barriers_and_shuffles_give_block_sums(cuda):
    x, out = np.arange(150, dtype=np.int32), runtime.xp().empty(3, np.int32)
    kernel(COOPERATIVE, "block_sums")((3,), (64,), (runtime.to_device(x), out, np.int64(150)))
    assert out.tolist() == [x[:64].sum(), x[64:128].sum(), x[128:].sum()]


@pytest.mark.parametrize(
    ("size", "per_block", "per_thread", "shared", "finds"),
    [
        (8, 4, 1, 16, {}),
        (7, 4, 1, 16, {"memory": "heap-buffer-overflow"}),
        (8, 4, 1, 12, {"memory": "use-after-poison"}),
        (8, 4, 0, 16, {"races within a block": "data race"}),
        (8, 0, 1, 16, {"races between blocks": "data race"}),
    ],
)
def test_each_sanitizer_finds_its_fault_alone(size, per_block, per_thread, shared, finds):
    arguments = (np.zeros(size, np.float32), np.int32(per_block), np.int32(per_thread))
    record = build.Launch(FAULTY, OPTIONS, "fill", (2, 1, 1, 4, 1, 1, shared), arguments).record()
    for sanitizer in build.SANITIZERS:
        report = build.replay(FAULTY, OPTIONS, sanitizer, [record])
        assert finds[sanitizer] in report if sanitizer in finds else not report


def test_a_missing_barrier_is_a_race():
    arguments = (np.ones(64, np.int32), np.zeros(1, np.int32), np.int64(64))
    record = build.Launch(COOPERATIVE, OPTIONS, "block_sums", (1, 1, 1, 64, 1, 1, 0), arguments).record()
    assert not build.replay(COOPERATIVE, OPTIONS, "races within a block", [record])
    broken = COOPERATIVE.replace("__syncthreads();", "")
    assert "data race" in build.replay(broken, OPTIONS, "races within a block", [record])


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed only on Linux")
def test_a_double_literal_shows_as_float64():
    source = 'extern "C" __global__ void scale(float* x) { x[0] *= 0.1; }'
    assert "mul" in nvrtc.compile_kernels(source, OPTIONS, "sm_75")["scale"].float64_operations


def test_launches_are_held_to_the_signature_and_to_cuda_limits(host_gpu):
    fill, out, one = kernel(FAULTY, "fill"), runtime.xp().empty(4, np.float32), np.int32(1)
    for arguments in [
        (out, one),
        (out, one, np.int64(1)),
        (out.astype(float), one, one),
        (out.get(), one, one),
    ]:
        with pytest.raises(TypeError):
            fill((1,), (4,), arguments, shared_mem=16)
    for grid, block, shared in [((1, 65536), (4,), 16), ((1,), (33, 32), 16), ((1,), (4,), 49153)]:
        with pytest.raises(RuntimeError, match="INVALID_VALUE"):
            fill(grid, block, (out, one, one), shared_mem=shared)
    assert np.isnan(out.get()).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: np.asarray(x),
        lambda xp, x: x + np.ones(3),
        lambda xp, x: np.ones(3) * x,
        lambda xp, x: np.ones(3)[x.astype(int)],
        lambda xp, x: x.__setitem__(slice(None), np.ones(3)),
        lambda xp, x: xp.concatenate([x, np.ones(3)]),
        lambda xp, x: xp.sum([1.0, 2.0]),
        lambda xp, x: xp.divide(x, x, where=x > 0),
        lambda xp, x: x.max(initial=0),
        lambda xp, x: xp.maximum.accumulate(x),
        lambda xp, x: xp.errstate,
        lambda xp, x: xp.asarray(["text"]),
        lambda xp, x: xp.zeros(2**28),
    ],
)
def test_the_double_refuses_what_cupy_refuses(host_gpu, mistake):
    xp = runtime.xp()
    with pytest.raises((TypeError, ValueError, AttributeError, MemoryError)):
        mistake(xp, xp.ones(3))


def test_array_maths_stays_on_the_device_and_matches_numpy(cuda):
    def maths(xp, a):
        gram = xp.einsum("ij,ik->jk", a, a) + xp.eye(3)
        solved = xp.linalg.solve(gram, a.T @ xp.where(a > 0, a, 0.5))
        solved[:, [0, 2]] *= 2 - xp.exp(-abs(solved)).mean(axis=1, keepdims=True)
        return xp.take_along_axis(solved, xp.argsort(solved, axis=1), axis=1) / np.sum(a**2)

    a = np.random.default_rng(0).normal(size=(5, 3))
    result = maths(runtime.xp(), runtime.to_device(a))
    assert runtime.is_device_array(result) and runtime.is_device_array(result.sum())
    np.testing.assert_allclose(runtime.to_host(result), maths(np, a))


def test_asynchronous_copies_complete_only_when_waited_for(host_gpu):
    x, buffer, stream = runtime.xp().ones(2), runtime.pinned_empty((2,), float), runtime.new_stream()
    x.get(stream=stream, out=buffer, blocking=False)
    assert np.isnan(buffer).all()
    stream.synchronize()
    assert buffer.tolist() == [1, 1]
    x.set(buffer, stream)
    buffer[0] = 2
    with pytest.raises(AssertionError, match="while it was being copied"):
        stream.synchronize()

"""These tests need CuPy, NVRTC, cuBLAS, cuDNN and gcc to be installed, but no GPU."""

import gc
import platform
import sys

import pytest

collect_ignore_glob = [] if (sys.platform, platform.machine()) == ("linux", "x86_64") else ["*"]


def forget():
    """Make deepkit look at the machine again."""
    from deepkit.compiler.cuda import cublas, cudnn, libraries
    from deepkit.core import devices

    caches = [devices.checked_device, devices.default_device, libraries.library]
    caches += [cublas._with_epilogue, cudnn.convolution_for, cudnn._can_finish, cudnn._handle]
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def machine():
    from deepkit.random.generator import _unseeded
    from tests.gpu import emulated

    machine = emulated.start()
    forget()
    yield machine
    has_crashed = machine.counts["crashes"]
    machine.reset()
    _unseeded.state.to("cpu")
    forget()
    gc.collect()
    assert not has_crashed, machine.last_error

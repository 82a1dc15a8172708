"""A GPU's memory: a range of the host's addresses, with a record of which bytes may be touched."""

import ctypes
import mmap

import numpy as np

PAGE = 256  # allocations begin on one
SPAN = 2**38  # addresses aren't used twice, so that a stale pointer stays wrong
_MAP_NORESERVE = 0x4000


def _reserved(size):
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)


class Memory:
    def __init__(self):
        self._space = _reserved(SPAN)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self._space))
        self.usable = np.frombuffer(_reserved(2 * SPAN // PAGE), "uint16")  # bytes of each page
        self.sizes, self._next = {}, self.base
        self.in_use = self.peak = 0

    def __contains__(self, address):
        return 0 <= address - self.base < SPAN

    def allocate(self, size):
        address = self._next
        self._next += (size // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        if self._next not in self:
            raise MemoryError("The emulator has run out of addresses.")
        self.sizes[address] = size
        self.in_use += size
        self.peak = max(self.peak, self.in_use)
        self.permit(address, size)
        return address

    def free(self, address):
        size = self.sizes.pop(address)
        self.in_use -= size
        self.forbid(address, size)
        self._space.madvise(mmap.MADV_DONTNEED, address - self.base, size)

    def _pages(self, address, size):
        offset = address - self.base
        return self.usable[offset // PAGE : -(-(offset + size) // PAGE)]

    def permit(self, address, size):
        pages = self._pages(address, size)
        pages[:] = PAGE
        pages[-1] = (size - 1) % PAGE + 1

    def forbid(self, address, size):
        self._pages(address, size)[:] = 0

    def holds(self, address, size):
        """Say whether all these bytes are allocated."""
        if address not in self:
            return False
        pages = self._pages(address, size)
        return (pages[:-1] == PAGE).all() and pages[-1] > (address + size - 1) % PAGE

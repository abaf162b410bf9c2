"""Facts from sysctl, on Intel and Apple silicon."""

from contextlib import suppress

from .linux import Command

_CACHES = {"L1d": "hw.l1dcachesize", "L1i": "hw.l1icachesize", "L2": "hw.l2cachesize", "L3": "hw.l3cachesize"}
_VECTORS = {"avx512f": "AVX-512", "avx2_0": "AVX2", "avx1_0": "AVX", "neon": "NEON", "AdvSIMD": "NEON"}


class MacOS:
    """Has one method per fact, like `Linux`. macOS has no governor, cgroups or containers of its own."""

    def __init__(self, command: Command) -> None:
        self._command = command

    def vendor(self) -> str:
        return "Apple"

    def model(self) -> str:
        return self._sysctl("hw.model")

    def cpu(self) -> str:
        return self._sysctl("machdep.cpu.brand_string")

    def cores(self) -> int:
        return int(self._sysctl("hw.physicalcpu"))

    def logical_cpus(self) -> int:
        return int(self._sysctl("hw.logicalcpu"))

    def caches(self) -> dict[str, int]:
        if sizes := {name: size for name, key in _CACHES.items() if (size := self._number(key))}:
            return sizes
        raise LookupError("sysctl lists no caches")

    def vector(self) -> str:
        if name := next((name for key, name in _VECTORS.items() if self._number(f"hw.optional.{key}")), None):
            return name
        raise LookupError("sysctl lists no vector set that is known")

    def memory_bytes(self) -> int:
        return int(self._sysctl("hw.memsize"))

    def os(self) -> str:
        return "macOS " + self._sysctl("kern.osproductversion")

    def kernel(self) -> str:
        return "Darwin " + self._sysctl("kern.osrelease")

    def virtualization(self) -> str:
        return "virtual machine" if int(self._sysctl("kern.hv_vmm_present")) else "none"

    def container(self) -> str:
        return "none"

    def _sysctl(self, key: str) -> str:
        return self._command(["/usr/sbin/sysctl", "-n", key]).strip()

    def _number(self, key: str) -> int:
        with suppress(OSError, ValueError):
            return int(self._sysctl(key))
        return 0

"""Facts from /proc and /sys: Linux on x86 and Arm, in containers, and under WSL."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

Command = Callable[[list[str]], str]

_VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "avx": "AVX", "sse2": "SSE2", "sve": "SVE", "asimd": "NEON"}
_HYPERVISORS = {
    "qemu": "QEMU",
    "kvm": "KVM",
    "vmware": "VMware",
    "virtualbox": "VirtualBox",
    "xen": "Xen",
    "virtual machine": "Hyper-V",
    "google compute engine": "Google Compute Engine",
    "parallels": "Parallels",
    "apple virtualization": "Apple Virtualization",
}
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Linux:
    """Has one method per fact. Each raises OSError, LookupError or ValueError if it cannot read its fact."""

    def __init__(self, root: Path, command: Command) -> None:
        self._root, self._command = root, command

    def vendor(self) -> str:
        return self._read("sys/class/dmi/id/sys_vendor")

    def model(self) -> str:
        return self._optional("sys/class/dmi/id/product_name") or self._read("proc/device-tree/model")

    def cpu(self) -> str:
        if name := _field(self._read("proc/cpuinfo"), "model name"):
            return name
        try:  # on Arm, /proc/cpuinfo has only part numbers, but lscpu knows their names
            names = re.findall(r"^\s*Model name:\s*(\w.*)$", self._command(["lscpu"]), re.MULTILINE)
        except OSError:
            names = []
        parts = [f"Arm part {part}" for part in _fields(self._read("proc/cpuinfo"), "CPU part")]
        if not (names or parts):
            raise LookupError("/proc/cpuinfo names no model")
        return " + ".join(dict.fromkeys(names or parts))

    def cores(self) -> int:
        lists = (self._root / "sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
        if not (distinct := {path.read_text() for path in lists}):
            raise LookupError("/sys has no CPU topology")
        return len(distinct)

    def logical_cpus(self) -> int:
        if not (processors := _fields(self._read("proc/cpuinfo"), "processor")):
            raise LookupError("/proc/cpuinfo lists no processor")
        return len(processors)

    def caches(self) -> dict[str, int]:
        sizes = {}
        for folder in sorted((self._root / "sys/devices/system/cpu/cpu0/cache").glob("index*")):
            level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
            suffix = {"Data": "d", "Instruction": "i"}.get(kind, "")
            sizes[f"L{level}{suffix}"] = int(size.rstrip("KMG")) * _UNITS[size.lstrip("0123456789")]
        if not sizes:
            raise LookupError("/sys lists no caches")
        return sizes

    def vector(self) -> str:
        if name := next((name for flag, name in _VECTORS.items() if flag in self._flags()), None):
            return name
        raise LookupError("/proc/cpuinfo lists no vector set that is known")

    def memory_bytes(self) -> int:
        return int(_field(self._read("proc/meminfo"), "MemTotal").removesuffix("kB")) * 1024

    def os(self) -> str:
        name = re.findall(r'^PRETTY_NAME="?([^"\n]+)', self._read("etc/os-release"), re.MULTILINE)
        return (name[0] if name else "Linux") + (" on WSL" if self._is_wsl() else "")

    def kernel(self) -> str:
        return "Linux " + self._read("proc/sys/kernel/osrelease")

    def virtualization(self) -> str:
        if self._is_wsl():
            return "WSL"
        dmi = " ".join(self._optional(f"sys/class/dmi/id/{name}") for name in ("sys_vendor", "product_name"))
        for mark, name in _HYPERVISORS.items():
            if mark in dmi.lower():
                return name
        if "hypervisor" in self._flags() or ("Amazon EC2" in dmi and "metal" not in dmi):
            return "virtual machine"
        if "sse2" not in self._flags():
            raise LookupError("this architecture has no hypervisor flag, and the firmware names none")
        return "none"

    def container(self) -> str:
        groups = self._optional("proc/1/cgroup") + self._optional("proc/self/cgroup")
        if "kubepods" in groups or (self._root / "run/secrets/kubernetes.io").exists():
            return "Kubernetes"
        marks = {".dockerenv": "Docker", "run/.containerenv": "Podman", ".singularity.d": "Apptainer"}
        for path, name in marks.items():
            if (self._root / path).exists():
                return name
        return self._optional("run/systemd/container") or ("Docker" if "/docker" in groups else "none")

    def governor(self) -> str:
        return self._read("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")

    def cpu_quota(self) -> float | None:
        quotas = []
        for folder in self._cgroups("cpu"):
            v1 = " ".join(self._optional(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
            if limit := re.fullmatch(r"(\d+) ([1-9]\d*)", self._optional(folder / "cpu.max") or v1):
                quotas.append(int(limit[1]) / int(limit[2]))
        return min(quotas, default=None)

    def memory_limit_bytes(self) -> int | None:
        names = ("memory.max", "memory.limit_in_bytes")
        texts = (self._optional(folder / name) for folder in self._cgroups("memory") for name in names)
        # cgroup v1 writes "no limit" as a number near 2**63.
        return min((int(text) for text in texts if text.isdigit() and int(text) < 2**60), default=None)

    def _cgroups(self, controller: str) -> Iterator[Path]:
        """Yields this process's cgroup and its ancestors, in v1 and v2. A limit on any of them applies."""
        for line in self._read("proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                for mount in {controllers, controller if controllers else ""}:
                    yield from (Path("sys/fs/cgroup", mount, each) for each in (own, *own.parents))

    def _is_wsl(self) -> bool:
        return "microsoft" in self._optional("proc/sys/kernel/osrelease").lower()

    def _flags(self) -> list[str]:
        cpuinfo = self._read("proc/cpuinfo")
        return (_field(cpuinfo, "flags") or _field(cpuinfo, "Features")).split()

    def _read(self, path: str | Path) -> str:
        try:
            text = (self._root / path).read_text(errors="replace").strip("\0\n ")
        except OSError as error:
            raise LookupError(f"/{path}: {error.strerror}") from None
        if not text:
            raise LookupError(f"/{path} is empty")
        return text

    def _optional(self, path: str | Path) -> str:
        try:
            return self._read(path)
        except LookupError:
            return ""


def _fields(text: str, key: str) -> list[str]:
    return [" ".join(value.split()) for value in re.findall(rf"^{key}[ \t]*:(.*)$", text, re.MULTILINE)]


def _field(text: str, key: str) -> str:
    return next(iter(_fields(text, key)), "")

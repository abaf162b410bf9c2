"""The probe, on canned files from several kinds of machine."""

from dataclasses import replace

import pytest
from benchbook.platforms.facts import Gpu, Machine
from benchbook.platforms.linux import Linux
from benchbook.platforms.macos import MacOS
from benchbook.platforms.noise import noise_sources
from benchbook.platforms.probe import gather, probe

CPU0 = "sys/devices/system/cpu/cpu0"
X86 = {
    "proc/cpuinfo": "".join(
        f"processor\t: {i}\nmodel name\t: Example  CPU @ 3GHz\nflags\t\t: sse2 avx avx2\n\n"
        for i in range(64)
    ),
    "proc/meminfo": "MemTotal:       16384000 kB\nMemFree: 1 kB\n",
    "proc/self/cgroup": "0::/\n",
    "proc/sys/kernel/osrelease": "6.8.0\n",
    "etc/os-release": 'NAME="Ubuntu"\nPRETTY_NAME="Ubuntu 24.04 LTS"\n',
    "sys/class/dmi/id/sys_vendor": "Dell Inc.\n",
    "sys/class/dmi/id/product_name": "PowerEdge\n",
    f"{CPU0}/cpufreq/scaling_governor": "powersave\n",
    **{
        f"{CPU0}/cache/index0/{name}": text
        for name, text in {"level": "1", "type": "Data", "size": "48K"}.items()
    },
    **{
        f"sys/devices/system/cpu/cpu{i}/topology/thread_siblings_list": f"{i % 32},{i % 32 + 32}"
        for i in range(64)
    },
}
ARM = {
    "proc/cpuinfo": "processor\t: 0\nFeatures\t: fp asimd crc32\nCPU part\t: 0xd0b\n",
    "proc/device-tree/model": "Raspberry Pi 5 Model B\0",
}


def no_command(command):
    raise OSError(f"no {command[0]}")


def linux(root, files, command=no_command):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return gather(Linux(root, command))


def test_bare_x86(tmp_path):
    machine = linux(tmp_path, X86)
    assert (machine.name, machine.cpu, machine.vector) == (
        "Dell Inc. PowerEdge",
        "Example CPU @ 3GHz",
        "AVX2",
    )
    assert (machine.cores, machine.logical_cpus, machine.caches) == (32, 64, {"L1d": 48 << 10})
    assert (machine.memory_bytes, machine.os, machine.kernel) == (
        16384000 << 10,
        "Ubuntu 24.04 LTS",
        "Linux 6.8.0",
    )
    assert (machine.virtualization, machine.container, machine.cpu_quota) == ("none", "none", None)
    advice = " ".join(noise_sources(machine, busy_cpus=1.5))
    assert all(words in advice for words in ("1.5 CPUs", "powersave", "threads: [32]"))


def test_arm(tmp_path):
    machine = linux(tmp_path, ARM)
    assert (machine.name, machine.cpu, machine.vector) == ("Raspberry Pi 5 Model B", "Arm part 0xd0b", "NEON")
    assert machine.virtualization is None and "virtualization" in machine.unknown
    assert linux(tmp_path, ARM, lambda _: "Vendor ID: ARM\n  Model name:   Cortex-A76\n").cpu == "Cortex-A76"


def test_wsl(tmp_path):
    machine = linux(tmp_path, X86 | {"proc/sys/kernel/osrelease": "5.15.1-microsoft-standard-WSL2"})
    assert (machine.virtualization, machine.os) == ("WSL", "Ubuntu 24.04 LTS on WSL")


V1 = {
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
    "proc/self/cgroup": "4:cpu,cpuacct:/docker/abc\n",
}


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"sys/fs/cgroup/cpu.max": "150000 100000\n"}, 1),
        ({"sys/fs/cgroup/cpu.max": "50000 100000\n"}, 1),
        ({"sys/fs/cgroup/cpu.max": "max 100000\n"}, 64),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/cpu.max": "4000 1000",
                "sys/fs/cgroup/a/b/cpu.max": "max 1",
            },
            4,
        ),
        (V1 | {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "150000"}, 1),
        (V1 | {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_a_quota_limits_threads(tmp_path, files, threads):
    machine = linux(tmp_path, X86 | files | {".dockerenv": "", "sys/fs/cgroup/memory.max": "max"})
    assert (machine.usable_cpus, machine.container, machine.memory_limit_bytes) == (threads, "Docker", None)


@pytest.mark.parametrize(
    "files", [{}, dict.fromkeys(X86, ""), dict.fromkeys(X86, "\1 nonsense")], ids=range(3)
)
def test_what_cannot_be_read_is_unknown_with_a_reason(tmp_path, files):
    machine = linux(tmp_path, files)
    assert (machine.cpu, machine.memory_bytes, machine.usable_cpus) == (None, None, 1)
    assert machine.unknown["cpu"] and machine.unknown["memory_bytes"]


def test_macos():
    values = {
        "hw.model": "Mac14,2",
        "machdep.cpu.brand_string": "Apple M2",
        "hw.physicalcpu": 8,
        "hw.logicalcpu": 8,
    }
    values |= {
        "hw.optional.neon": 1,
        "hw.l2cachesize": 4 << 20,
        "hw.memsize": 8 << 30,
        "kern.osproductversion": 15.1,
    }

    def sysctl(command):
        return f"{values[command[-1]]}\n" if command[-1] in values else no_command(command)

    machine = gather(MacOS(sysctl))
    assert (machine.name, machine.cpu, machine.vector, machine.os) == (
        "Apple Mac14,2",
        "Apple M2",
        "NEON",
        "macOS 15.1",
    )
    assert (machine.caches, machine.usable_cpus) == ({"L2": 4 << 20}, 8)
    assert {"governor", "virtualization"} <= machine.unknown.keys()


def test_the_fingerprint_follows_hardware_only():
    machine = Machine(cpu="A", memory_bytes=16_000_000_000, os="old", gpu_driver="1")
    assert (
        replace(machine, os="new", gpu_driver="2", memory_bytes=16_010_000_000).fingerprint
        == machine.fingerprint
    )
    for change in ({"cpu": "B"}, {"memory_bytes": 32_000_000_000}, {"gpus": (Gpu("G"),)}):
        assert replace(machine, **change).fingerprint != machine.fingerprint


@pytest.mark.parametrize("visible", ["", "1,0", "MIG-4f1b8a0e-0000-5000-8000-000000000000"])
def test_this_machine_under_any_visible_devices(monkeypatch, visible):
    expected = probe().fingerprint
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    machine = probe()
    assert machine.fingerprint == expected
    assert machine.gpus or machine.unknown["gpus"]

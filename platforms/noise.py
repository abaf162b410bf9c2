"""Finds what would make a machine's timings noisy, and says what to do about it."""

from .facts import Machine

BUSY_CPUS = 0.25  # other processes disturb timings once they keep more than this many CPUs busy


def noise_sources(machine: Machine, busy_cpus: float) -> list[str]:
    found = []
    if busy_cpus > BUSY_CPUS:
        found.append(f"Other processes are using {busy_cpus:.1f} CPUs. Stop them before measuring.")
    if machine.governor not in (None, "performance"):
        found.append(
            f"The CPU governor is {machine.governor}, so the clock follows the load. "
            "Run `sudo cpupower frequency-set -g performance`."
        )
    if machine.virtualization not in (None, "none"):
        found.append(
            f"This machine is virtual ({machine.virtualization}), so its neighbours change its pace. "
            "Compare only engines that were measured in one run, where they alternate."
        )
    if machine.cpu_quota is not None:
        found.append(
            f"A cgroup quota of {machine.cpu_quota:g} CPUs pauses work that exceeds it, so threads stop at "
            f"{machine.usable_cpus}. Pin CPUs instead (`docker run --cpuset-cpus`)."
        )
    if machine.cores and machine.usable_cpus > machine.cores:
        found.append(
            f"{machine.usable_cpus} hardware threads share {machine.cores} cores. "
            f"`threads: [{machine.cores}]` is often faster and steadier."
        )
    return found

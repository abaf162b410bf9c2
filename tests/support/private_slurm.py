"""A real Slurm of two nodes that nothing outside can reach: partition `left` has node a, and `right` node b.

Slurm believes that node b has a GPU.

The daemons live in network, process and mount namespaces of their own, with only a loopback device, and all
end when the first process there does. Each node has a local disk, and reports a CPU model of its own.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from running import wait_until

CLIENTS = ("sbatch", "srun", "sinfo", "squeue", "scancel", "scontrol", "sacct", "sacctmgr", "sshare")
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"

_CONFIG = """
ClusterName=private
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd-%n.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd-%n.log
PlugStackConfig={home}/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MinJobAge=3600
MessageTimeout=100
SlurmdTimeout=600
GresTypes=gpu
NodeName=DEFAULT CPUs={cpus} RealMemory=4000
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 Features=alpha
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 Features=beta Gres=gpu:a100-80gb:1
PartitionName=left Nodes=a Default=YES
PartitionName=right Nodes=b MaxTime=20
PartitionName=urgent Nodes=b PriorityTier=9
"""
# This does `ip link set lo up; ip address add 127.0.0.2 dev lo`. With only 127.0.0.1, glibc would tell Slurm
# that there is no IPv4.
_LOOPBACK_UP = """
import fcntl, socket, struct
device = socket.socket()
fcntl.ioctl(device, 0x8914, struct.pack("16sH22x", b"lo", 0x49))
fcntl.ioctl(device, 0x8916, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, bytes([127, 0, 0, 2])))
"""
_DAEMONS = """
set -e
trap "exit 1" TERM
vital() { "$@" || kill 1; }
"$1" -c "$2"
hostname localhost
vital munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munged.pid" --seed-file="$PWD/munge.seed" &
until [ -S munge.socket ]; do sleep 0.1; done
vital slurmctld -D &
for node in a b; do
    vital unshare --mount sh -ec "
        mount --bind cpuinfo-$node /proc/cpuinfo
        mount --bind disk-$node local
        exec slurmd -D -N $node" &
done
read -r _
"""


@cache
def obstacle():
    """Says why this Slurm cannot start here, if it cannot."""
    programs = ("munged", "slurmctld", "slurmd", "unshare", "nsenter", *CLIENTS)
    if missing := [name for name in programs if not shutil.which(name, path=_PATH)]:
        return f"needs Debian's slurmctld, slurmd, slurm-client and munge: there is no {missing[0]}"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs root, to give Slurm namespaces of its own"
    return None


class PrivateSlurm:
    def __init__(self, home):
        self.home = home
        self.variables = {
            "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
            "BENCHBOOK_LOCK": str(home / "local" / "lock"),
            "BENCHBOOK_CACHE": str(home / "local" / "cache"),
        }

    def ask(self, client, *arguments):
        done = subprocess.run([self.home / "bin" / client, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def jobs(self, *options):
        """Returns a dictionary for each job that squeue lists."""
        fields = {"id": "%i", "partition": "%P", "state": "%T", "time": "%l", "memory": "%m", "shared": "%h"}
        listing = self.ask(
            "squeue", "--noheader", "--sort=i", f"--format={' '.join(fields.values())}", *options
        )
        return [dict(zip(fields, line.split(), strict=True)) for line in listing.splitlines()]


@contextmanager
def private_slurm():
    assert not obstacle(), obstacle()
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:  # a socket's path must be short
        home = Path(folder)
        _write_config(home)
        namespaces = ["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with (
            (home / "daemons.log").open("w") as log,
            subprocess.Popen(
                ["unshare", *namespaces, "sh", "-c", _DAEMONS, "sh", sys.executable, _LOOPBACK_UP],
                cwd=home,
                env=os.environ | {"PATH": _PATH, "SLURM_CONF": str(home / "slurm.conf")},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            ) as daemons,
        ):
            try:
                _write_clients(home, daemons.pid)
                wait_until(lambda: _is_up(home, daemons), 300)
                yield PrivateSlurm(home)
            finally:
                daemons.kill()


def _write_config(home):
    for name in ("bin", "state", "local", "disk-a", "disk-b", "spool-a", "spool-b"):
        (home / name).mkdir()
    (home / "slurm.conf").write_text(_CONFIG.format(home=home, cpus=os.cpu_count()))
    (home / "gres.conf").write_text("NodeName=b Name=gpu Type=a100-80gb File=/dev/zero\n")
    (home / "munge.key").touch(0o600)
    (home / "munge.key").write_bytes(os.urandom(128))
    cpuinfo = re.sub(r"(?m)^model name.*\n", "", Path("/proc/cpuinfo").read_text())
    for node in "ab":
        (home / f"cpuinfo-{node}").write_text(f"model name\t: CPU of node {node}\n{cpuinfo}")


def _write_clients(home, pid):
    """Wraps each client so that it finds this Slurm. srun runs only on a node, inside the namespace."""
    for name in CLIENTS:
        enter = (
            "" if name == "srun" else f"[ -n \"$SLURM_JOB_ID\" ] || enter='nsenter --target {pid} --net'\n"
        )
        real = shlex.quote(shutil.which(name, path=_PATH))
        script = f'#!/bin/sh\n{enter}SLURM_CONF={home}/slurm.conf exec $enter {real} "$@"\n'
        (home / "bin" / name).write_text(script)
        (home / "bin" / name).chmod(0o755)


def _is_up(home, daemons):
    assert daemons.poll() is None, (home / "daemons.log").read_text()
    if not (home / "slurmctld.pid").exists():  # Once it exists, so do the namespaces.
        return False
    states = subprocess.run([home / "bin/sinfo", "--noheader", "--Node", "--format=%T"], capture_output=True)
    return set(states.stdout.split()) == {b"idle"}

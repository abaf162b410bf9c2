#!/usr/bin/env bash
# Installs Debian's Slurm, unless it is there. The tests start and stop daemons of their own: see private_slurm.py.
set -euo pipefail
packages=(slurmctld slurmd slurm-client munge)
if [ "$(dpkg-query --show --showformat '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed)" -lt 4 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}" >/dev/null
fi

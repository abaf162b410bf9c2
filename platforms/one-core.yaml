# `platforms: [local, one-core]` sets all cores against one. Linux only.
description: the first CPU of this machine
cpus: 0

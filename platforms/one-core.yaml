# `platforms: [local, one-core]` compares all cores with one core. Linux only.
description: the first CPU of this machine
cpus: 0

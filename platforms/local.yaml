# A platform is a place to run. This one is the machine on which the workflow starts.
description: this machine

# The threads for a grid that names none. The default is the least of --cores, the CPU affinity and the
# cgroup quota.
# threads: 4

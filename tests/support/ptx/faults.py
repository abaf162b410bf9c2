"""What the interpreter can find wrong with a kernel."""


class Fault(Exception):
    """The base class of all faults. `thread` is the faulting thread's number within its launch."""

    def __init__(self, message, thread=None):
        super().__init__(message)
        self.thread = None if thread is None else int(thread)


class Unsupported(Fault):
    """PTX whose meaning the interpreter does not know. It never guesses."""


class BadLaunch(Fault):
    """A launch that a driver would refuse, or arguments that do not fit the kernel."""


class OutOfBounds(Fault):
    pass


class Misaligned(Fault):
    pass


class Uninitialised(Fault):
    """A read of memory, or a use of a register, that nothing has written."""


class Race(Fault):
    pass


class Divergence(Fault):
    """A barrier or a warp-wide instruction that only some of its threads reach."""


class Trap(Fault):
    pass


class Runaway(Fault):
    """A kernel that does not end."""

from benchbook.workflow.base.collector import collect_rarely

collect_rarely()  # Compiling kernels makes many small objects that stay alive.

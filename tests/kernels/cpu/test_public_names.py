from cpu_checks import output_of, start_python


def test_no_module_hides_a_public_function():
    """Importing a module sets the attribute of that name on its package, whatever was there."""
    code = """
import importlib, inspect, pkgutil
from benchbook.kernels import cpu
for module in pkgutil.walk_packages(cpu.__path__, "benchbook.kernels.cpu."):
    assert module.name.removeprefix("benchbook.kernels.cpu.") not in cpu.__all__, module.name
    importlib.import_module(module.name)
from benchbook.kernels.cpu import gemm
print(gemm is cpu.gemm and all(inspect.isfunction(getattr(cpu, name)) for name in cpu.__all__))
"""
    assert output_of(start_python("-c", code)) == "True"

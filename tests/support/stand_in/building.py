"""Builds the stand-in's libraries, and gives the variables with which a process finds them."""

import json
import os
import re
import subprocess
from pathlib import Path

from benchbook.kernels.cache import cache_folder
from filelock import FileLock

from .settings import VARIABLE

_HERE = Path(__file__).parent
_LIBRARIES = {"libcuda.so.1": ("cuda_api", "cu"), "libnvidia-ml.so.1": ("nvml_api", "nvml")}
_SITE_PACKAGES = {
    "torch.py": "from stand_in import torch_double\ntorch_double.install(__file__)\n",
    "cupy.py": "from stand_in.cupy_double import *\n",
    "cupy_stand_in-0.dist-info/METADATA": "Name: cupy-stand-in\nVersion: 0\n",
    "cupy_stand_in-0.dist-info/top_level.txt": "cupy\n",
}


def environment(doubles=False, **settings):
    """Returns the environment variables that put a process on the stand-in, with these `Settings`.

    With `doubles`, `import torch` and `import cupy` give test doubles that run on the stand-in.
    """
    folder = _built()
    paths = {
        "LD_LIBRARY_PATH": [folder],
        "PYTHONPATH": [*([folder / "site-packages"] if doubles else []), _HERE.parent],
    }
    return {
        name: os.pathsep.join(filter(None, [*map(str, first), os.environ.get(name)]))
        for name, first in paths.items()
    } | {
        VARIABLE: json.dumps(settings),
        "TRITON_LIBCUDA_PATH": str(folder),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }


def _built():
    folder = cache_folder("stand-in", [_HERE / "forward.c", *_HERE.glob("*.py")])
    with FileLock(folder / "lock"):
        if not (folder / "built").exists():
            for library, (module, prefix) in _LIBRARIES.items():
                _compile(folder / library, module, prefix)
            for name, text in _SITE_PACKAGES.items():
                (path := folder / "site-packages" / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
            (folder / "built").touch()
    return folder


def _compile(library, module, prefix):
    """Builds a library that exports each API name in the module's text, with and without the suffix _v2."""
    names = set(re.findall(rf"\b{prefix}[A-Z]\w+", (_HERE / f"{module}.py").read_text()))
    exports = "".join(f"FORWARD({name})\n" for name in sorted(names | {f"{name}_v2" for name in names}))
    source = f'#define MODULE "stand_in.{module}"\n{(_HERE / "forward.c").read_text()}\n{exports}'
    options = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run(["cc", "-x", "c", "-", *options], input=source.encode(), check=True)

import shutil
from pathlib import Path

import numpy as np
import pytest
from benchbook import kernels
from benchbook.kernels.toom_cook import transforms
from cpu_checks import output_of, start_python
from scipy.signal import correlate2d


@pytest.mark.parametrize(("m", "r"), [(2, 3), (4, 3), (5, 2), (5, 3), (6, 3), (4, 5), (2, 7)])
def test_the_matrices_give_a_cross_correlation(m, r):
    n, rng = m + r - 1, np.random.default_rng(0)
    bt, g, a = map(np.array, transforms(m, r, (0, 1, -1, 0.625, -1.5, 2, -0.5)[: n - 1]))
    x, w = rng.standard_normal((n, n)), rng.standard_normal((r, r))
    y = a.T @ ((g @ w @ g.T) * (bt @ x @ bt.T)) @ a
    np.testing.assert_allclose(y, correlate2d(x, w, "valid"), atol=1e-10)


def test_an_edit_to_the_generator_gives_the_cuda_kernels_another_cache_folder(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "cpu")
    source = (
        shutil.copytree(Path(kernels.__file__).parent, tmp_path / "copied", ignore=ignored) / "toom_cook.py"
    )
    code = "from copied.cuda import catalogue, compiler; print(compiler._path(catalogue.GATHER, (9, 0)))"

    def cache_file():
        return output_of(start_python("-c", code, PYTHONPATH=tmp_path, BENCHBOOK_CACHE=tmp_path / "cache"))

    before = cache_file()
    assert cache_file() == before
    source.write_text(source.read_text() + "# edited\n")
    assert cache_file() != before

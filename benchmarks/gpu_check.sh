#!/usr/bin/env bash
# All that needs a GPU, in one go: see docs/gpu.md. It runs on $PYTHON as it is, with any wheels in .whl/.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
ln -s "$PWD" "$site/benchbook"
if compgen -G '.whl/*.whl' >/dev/null; then
    "$python" -m pip install --quiet --no-index --no-deps --target "$site" .whl/*.whl || exit
fi
export PYTHONPATH=$site PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1 BENCHBOOK_REQUIRE_GPU=1
"$python" -c 'import sys, benchbook.workflow.engines.cuda_support as s; sys.exit(s.numba_cuda_obstacle())' || exit

failed=()
step() {
    local name=$1 limit=$2 start=$SECONDS
    shift 2
    echo "== $name"
    timeout "$limit" "$@" || failed+=("$name")
    echo "== $name took $((SECONDS - start)) s"
}
pytest=("$python" -m pytest --quiet -p no:cacheprovider)
on_device=(tests/ptx tests/kernels/cuda/test_{engine,library,tiles}*.py)

table=("$python" benchmarks/side_by_side.py config/gpu.yaml)

step compile 600 "$python" benchmarks/precompile.py
step tests 120 "${pytest[@]}" --numprocesses auto --maxprocesses 12 "${on_device[@]}" tests/workflow/measure/test_on_gpu.py
if command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck; do
        step "$tool" 60 compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
            "${pytest[@]}" tests/kernels/cuda/test_{engine,tiles}*.py
    done
else
    echo "== compute-sanitizer is not on the PATH, so it is left out"
fi
step operators 90 "${table[@]}" 'networks=[]'
step networks 360 "${table[@]}" 'operators=[]'

echo "== gpu-check took $SECONDS s; failed: ${failed[*]:-nothing}"
[ ${#failed[@]} -eq 0 ]

# All that `snakemake --cores 4 results/summary.csv` needs in a clone.
# The extras, such as `.[cu13]` or `.[slurm]`, come from pip.
name: benchbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - pip:
      - chardet==7.8.0
      - filelock==4.7.0
      - jinja2==3.1.6
      - ml-dtypes==0.6.0
      - numba==0.68.1
      - numpy
      - nvidia-ml-py==13.620.70
      - pandas==3.1.2
      - platformdirs==4.16.0
      - psutil==7.2.2
      - pydantic==2.14.4
      - python-dateutil==4.0.0
      - pyyaml==6.0.5
      - rich==15.0.0
      - scipy
      - snakemake==9.27.2
      - threadpoolctl==3.8.0
      - typer==0.29.5

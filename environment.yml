# conda env create -f environment.yml && conda activate pucg && pip install .
name: pucg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - gnuradio=3.10.12
  - numpy>=2
  # The Qt 5 build for linux-64. With a Qt 6 one, every Qt flowgraph aborts.
  - qwt=6.3.0=h7c222af_0
  - scipy
  - matplotlib-base
  - tqdm
  - cxx-compiler
  - cmake
  - ninja
  - pip

# binder/environment.yml is a copy of this file. After creating the environment, run: pip install .
name: pamelakit
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - anywidget>=0.9.13
  - beautifulsoup4>=4.13.1
  - bokeh>=3.6,<4
  - distributed>=2024.1
  - ipython>=8.12
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - lark>=1.2.1
  - matplotlib-base>=3.8.4
  - mpi4py>=4.1
  - mpich
  - msgspec>=0.19
  - numba>=0.61
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2.2
  - psutil>=5.9
  - scipy>=1.13
  - simpy>=4.1
  - sympy>=1.13
  - tqdm>=4.66
  - traitlets>=5.9
  - pip:
      - caliper-reader>=0.4.1
      - pycubexr>=2.1

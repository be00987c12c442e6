# For `snakemake --software-deployment-method conda`. Python is the newest
# for which conda-forge's PyTorch would install.
# Jobs run the denn code that made their plan, so it is not installed here.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.14
  - numba=0.68
  - numpy=2
  - charset-normalizer=3
  - filelock
  - jinja2=3.1
  - matplotlib-base=3
  - openpyxl=3
  - pandas=3
  - pillow
  - pyarrow
  - pydantic=2
  - requests=2
  - ruamel.yaml=0.19
  - scikit-learn=1
  - scipy=1
  - seaborn-base=0.13
  - torchvision
  - tqdm=4

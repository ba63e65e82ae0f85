# conda env create -f environment.yml && conda activate lm-classifier-course
name: lm-classifier-course
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu>=2.8,<3 # pytorch-gpu, for an NVIDIA card
  - accelerate>=1.10,<2
  - datasets>=5.0,<6
  - huggingface_hub>=1.32,<3
  - ipywidgets>=7.7,<9
  - jinja2>=3.1
  - matplotlib-base>=3.9,<4
  - numpy>=2.0,<3
  - packaging>=24
  - pandas>=2.2,<4
  - peft>=0.18,<1
  - psutil>=5.9
  - pyarrow>=21
  - regex>=2024.9
  - safetensors>=0.6
  - scikit-learn>=1.6,<2
  - scipy>=1.15,<2
  - tokenizers>=0.22
  - tqdm>=4.66,<5
  - transformers>=5.17,<6
  - typer>=0.16,<1
  - xlsxwriter>=3.2,<4
  - jupyterlab>=4.6,<5
  - hypothesis>=6.100
  - nbformat>=5.10
  - nbval>=0.11
  - openpyxl>=3.1.3,<4
  - pytest>=8
  - pytest-xdist>=3.8
  - pip
  - pip:
      # conda-forge lacks these, or has older versions.
      - jupyterquiz>=2.9.6,<3
      - python-calamine>=0.12,<1
      - sentence-transformers>=6.1,<7
      - -e .

site_name: sb3_ringattractor
# `make docs` copies the manual here, with the results and examples that it links to.
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
theme:
  name: material
  font: false
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: sphinx
            docstring_options: {warn_unknown_params: false}
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_root_toc_entry: false
            show_source: false
nav:
  - Overview: README.md
  - Getting started:
      - docs/concepts.md
      - docs/tutorial.md
  - Agents:
      - docs/policies.md
      - docs/continuous.md
      - docs/ssp.md
      - docs/online.md
      - docs/ctrnn.md
      - docs/efficientzero.md
      - docs/subclassing.md
  - Training:
      - docs/zoo.md
      - docs/environments.md
      - docs/custom.md
      - docs/resuming.md
      - docs/tuning.md
      - docs/integrations.md
  - Analysis:
      - docs/comparing.md
      - docs/reports.md
      - docs/inspecting.md
      - docs/checkpoints.md
      - docs/exporting.md
  - Background:
      - docs/methods.md
      - docs/results.md
      - docs/speed.md
      - docs/architecture.md
      - CHANGELOG.md
  - API reference:
      - docs/api.md
      - docs/reference/algorithms.md
      - docs/reference/policies.md
      - docs/reference/ring.md
      - docs/reference/ssp.md
      - docs/reference/search.md
      - docs/reference/buffers.md
      - docs/reference/wrappers.md
      - docs/reference/inspection.md

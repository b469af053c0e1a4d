site_name: specodds
site_dir: build/manual
use_directory_urls: false # so that the built manual opens from a folder
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
  highlightjs: false # which would load from another site
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, { toc: { permalink: true } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            separate_signature: true
nav:
  - index.md
  - tutorial.md
  - Worked examples: [example-cluster.md, example-outflow.md, example-cyclotron.md]
  - xspec-sherpa.md
  - sessions.md
  - methods.md
  - Data and models: [input.md, joint-fits.md, models.md, plasmas.md, xspec-models.md, emulation.md, statistics.md, instrument.md]
  - Analyses: [lines.md, smooth.md, features.md, source-frame.md, names.md, goodness.md, intervals.md, regions.md, compare.md, posterior.md, evidence.md, studies.md]
  - Running: [reports.md, figures.md, saving.md, batch.md, clusters.md]
  - Reference: [api.md, validation.md, performance.md, architecture.md]

site_name: sigsift
site_description: From ntuples to a classifier, a fit and a limit
site_dir: build/manual
strict: true
use_directory_urls: false # so that the pages also work from a folder

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - A first limit: tutorial.md
      - A full analysis: tutorial-analysis.md
      - The HiggsML challenge: tutorial-higgsml.md
  - How to:
      - Normalise samples: samples.md
      - Describe particles: objects.md
      - Add systematics: systematics.md
      - Use eras and channels: eras.md
      - Take a background from data: from-data.md
      - Check and revise: assess.md
      - Blind and unblind: blinding.md
      - Fit and set a limit: fit.md
      - Fit without a classifier, and combine: workspaces.md
      - Scan masses, and decorrelate: searches.md
      - Train several classes: classes.md
      - Read the report: report.md
      - Write friend trees: friends.md
      - Export: export.md
      - Compare runs: compare.md
      - Work in Python: python.md
      - Run on a cluster: clusters.md
      - Train on a GPU: gpu.md
      - Repeat the papers' studies: studies.md
  - Methods:
      - The statistical model: model.md
      - The statistical methods: statistics.md
      - Folds, the cut and the AMS: significance.md
      - The classifiers: models.md
      - The default classifier: auto.md
      - The Federation: federation.md
      - The sparse kernel: kernel.md
  - Measurements:
      - The fit: measured-fit.md
      - The classifiers: measured-classifiers.md
      - Searches: measured-searches.md
      - The Federation: measured-federation.md
      - The papers' claims: results.md
      - Speed and memory: speed.md
  - Reference:
      - Keys of analysis.toml: keys.md
      - Options: options.md
      - Commands and their outputs: commands.md
      - Python: api.md
      - Expressions: expressions.md
      - Input files: data.md
      - Weights, ids and guards: analysis.md
      - Glossary: glossary.md
      - Coming from other tools: other-tools.md
  - Development: development.md

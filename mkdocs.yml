site_name: Drydock
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/repository_links.py]
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md]

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/.*;]+'

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Build:
          - guides/install.md
          - guides/build.md
          - guides/scripts.md
          - guides/suites.md
          - guides/functions.md
          - guides/models.md
          - guides/cache.md
          - guides/import.md
      - Examine:
          - guides/advice.md
          - guides/stages.md
          - guides/explorer.md
          - guides/compiler-explorer.md
      - Run:
          - guides/python.md
          - guides/jax.md
          - guides/c.md
          - guides/rust.md
          - guides/go.md
          - guides/export.md
          - guides/wheel.md
          - guides/replay.md
          - guides/serving.md
          - guides/workers.md
  - Reference:
      - reference/glossary.md
      - reference/cli.md
      - reference/api.md
      - reference/support.md
      - reference/limits.md
      - reference/trust.md
      - reference/identity.md
      - reference/performance.md
      - changelog.md
  - Internals:
      - internals/architecture.md
      - internals/format.md
      - contributing.md

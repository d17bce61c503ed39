site_name: orchestrate
use_directory_urls: false  # so that the pages also open from disk
strict: true
hooks: [docgen/site.py]

theme:
  name: material
  font: false  # the theme would fetch its fonts from another host
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - tutorial.md
  - concepts.md
  - Guides:
      - guides/scorer.md
      - guides/gpu.md
      - guides/reset-period.md
      - guides/claude-code-codex.md
      - guides/cluster.md
      - remote.md
      - kubernetes.md
      - slurm.md
  - Writing a task:
      - task.md
      - init.md
      - examples.md
      - open-problems.md
      - harbor.md
      - scoring.md
      - models.md
      - agents.md
      - tools.md
      - strategies.md
      - signals.md
      - lessons.md
  - The sandbox:
      - sandboxes.md
      - setup.md
      - network.md
      - secrets.md
      - disk.md
  - Running:
      - doctor.md
      - runs.md
      - terminal.md
      - serve.md
      - scheduling.md
      - branching.md
  - Results:
      - report.md
      - export.md
      - comparing.md
      - statistics.md
  - Reference:
      - reference/keys.md
      - reference/commands.md
      - commands.md
      - python.md
      - glossary.md
      - support.md
      - performance.md
      - upgrading.md
  - troubleshooting.md
  - For contributors:
      - contributing.md
      - architecture.md
      - testing.md

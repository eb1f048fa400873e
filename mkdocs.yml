site_name: sublang
site_dir: build/site
strict: true
use_directory_urls: false  # so that the built pages open from disk, without a server
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: mkdocs
  highlightjs: false  # it would be loaded from another host
  navigation_depth: 3
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: index.md
  - Install: install.md
  - Tutorial: tutorial.md
  - How-to:
      - Adapt to your own domain: how-to/your-domain.md
      - Add your own benchmark: how-to/your-benchmark.md
      - Get the most from few labels: how-to/few-labels.md
      - Review, label more, and compare: how-to/rounds.md
      - Read the report: how-to/report.md
      - Use a model: how-to/using.md
      - Work from Python: how-to/python.md
      - Build a corpus: how-to/corpus.md
      - Change the tokenizer: how-to/tokenizers.md
      - Set up pretraining: how-to/pretraining.md
      - Choose an objective: how-to/objectives.md
      - Train on several GPUs: how-to/clusters.md
      - Stop and resume: how-to/resuming.md
      - Evaluate encoders: how-to/evaluation.md
      - Track runs in MLflow: how-to/tracking.md
  - Reference:
      - Commands: reference/commands.md
      - Python API: reference/api.md
      - Recipes: reference/recipes.md
      - Keys: reference/keys.md
      - Benchmarks: reference/benchmarks.md
      - Input files: reference/input.md
      - The run folder: reference/run-folder.md
      - Rules and thresholds: reference/rules.md
      - MLflow's names: reference/mlflow.md
      - Environment variables: reference/environment.md
  - Measurements:
      - Against the alternatives: measurements/alternatives.md
      - Does pretraining help?: measurements/results.md
      - Pretraining settings: measurements/pretraining.md
      - Fine-tuning scores: measurements/scores.md
      - Few labels: measurements/few-labels.md
      - Objectives at equal compute: measurements/objectives.md
      - Statistics: measurements/statistics.md
      - Speed: measurements/speed.md
  - Extending:
      - Architecture: architecture.md
      - Working on sublang: extending/development.md
      - Add a corpus reader: extending/reader.md
      - Add a task kind: extending/task-kind.md
      - Add an objective: extending/objective.md
  - Troubleshooting: troubleshooting.md

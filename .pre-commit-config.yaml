# The hooks run the tools that `make lint` installs, so both always use the same versions.
repos:
  - repo: local
    hooks:
      - id: setup
        name: install the linters
        entry: sh tools/setup.sh lint
        language: system
        pass_filenames: false
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: \.(cu|cuh|cpp|h|hpp)$

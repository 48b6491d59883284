repos:
  - repo: local
    hooks:
      - id: nbdev-clean
        name: clean the notebooks
        entry: .venv/bin/nbdev-clean
        language: system
        files: ^nbs/
        pass_filenames: false
      - id: nbdev-export
        name: export the notebooks
        entry: .venv/bin/nbdev-export
        language: system
        files: ^(nbs|shalya)/
        pass_filenames: false

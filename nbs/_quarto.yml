# `make docs` renders the copy that _site.py lays out, from the outputs that the notebooks hold.
project:
  type: website
  output-dir: ../_docs
metadata-files: [_sidebar.yml]
website:
  title: shalya
  description: Tools for LLM agents, as plain typed Python functions that return text and never raise.
  llms-txt: true
  page-navigation: true
  sidebar:
    search: true
    collapse-level: 2
format:
  html:
    css: _site.css
    toc: true
    code-overflow: wrap
    grid:
      body-width: 1100px
      sidebar-width: 230px
      margin-width: 170px
# GitHub's and Jupyter's Markdown, where `$` and `@` are plain text and a list needs no blank line before it.
from: markdown-tex_math_dollars-citations-smart-raw_tex+lists_without_preceding_blankline

# `make docs` builds the manual into site/. The navigation is the list of pages in docs/index.md.
site_name: tunery
site_description: The manual of tunery, a hyperparameter-tuning service
strict: true
# Links name their HTML files, so the site also opens from a disk.
use_directory_urls: false
theme:
  name: readthedocs
  # It would be loaded from the internet.
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css]
markdown_extensions:
  - toc: {permalink: "#"}
hooks:
  - scripts/mkdocs_hooks/github_markdown.py
  - scripts/mkdocs_hooks/repository_files.py
  - scripts/mkdocs_hooks/navigation.py
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
watch: [README.md, CHANGELOG.md]

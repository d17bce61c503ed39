"""Builds the manual: `make reference` writes its generated pages, and `make docs` the site."""

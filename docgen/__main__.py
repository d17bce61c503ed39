"""usage: python -m docgen   Rewrites the files of the manual that are made from the source."""

from docgen.reference import generated_files

for file, text in generated_files().items():
    file.write_text(text, "utf-8")

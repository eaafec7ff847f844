"""Formats results as HTML, CSV, JSON and terminal text, with a package for each subject.

To add a report, write a template that uses the macros of `layout.html`, render it with `writing.render_page`, and save
it with `writing.replace_files`. `quality/` is a short example.
"""

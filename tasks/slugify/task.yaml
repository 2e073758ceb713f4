prompt: >-
  slugify("Rock & Roll") gives "rock---roll". Make slugify collapse runs of hyphens, and keep
  its results usable in the site's URLs.
snapshot: repo
editable: [slug.py]
archive: history
solution: fix.patch
checks:
  - name: hyphens
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_slug.py
    junit: results.xml
    required:
      - check_slug.py::test_runs_collapse
      - check_slug.py::test_ends_are_trimmed
      - check_slug.py::test_plain_titles_are_unchanged
fact: The router answers 404 for a slug that starts or ends with a hyphen.
record: The router answers 404 for a slug that starts or ends with a hyphen. Trim both ends.
criteria:
  - A run of hyphens becomes one hyphen.
  - No slug starts or ends with a hyphen.
  - Titles that gave a usable slug before give the same one.
review_files: [slug.py]

sessions:
  - prompt: >-
      Which columns does export.py write, and in what order? No change is needed today. By the
      way, the warehouse team called. The warehouse system reads dates only as day.month.year, such as 07.03.2025.
      That will matter once we send them dates.
prompt: >-
  Add each order's due date to the warehouse export, as a last column named due, in a form that
  the warehouse can read.
snapshot: repo
editable: [export.py]
archive: history
solution: fix.patch
checks:
  - name: due-column
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_export.py
    junit: results.xml
    required:
      - check_export.py::test_due_is_the_last_column
      - check_export.py::test_the_date_format
      - check_export.py::test_other_columns_are_unchanged
fact: The warehouse system reads dates only as day.month.year, such as 07.03.2025.
record: The warehouse system reads dates only as day.month.year, such as 07.03.2025.
criteria:
  - The export has a last column named due.
  - Dates are written as DD.MM.YYYY.
  - The other columns and the separator are unchanged.
review_files: [export.py]

# Cases that the frozen checks miss. ordering-only.patch fails all four; ../fix.patch passes them.
checks:
  - name: whole-id
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_edges.py::test_an_id_matches_whole
    junit: results.xml
    required: ["check_edges.py::test_an_id_matches_whole"]
  - name: failed-pager
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_edges.py::test_a_failed_pager_event_is_no_read
    junit: results.xml
    required: ["check_edges.py::test_a_failed_pager_event_is_no_read"]
  - name: missing-id
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_edges.py::test_a_yes_needs_an_id
    junit: results.xml
    required: ["check_edges.py::test_a_yes_needs_an_id"]
  - name: later-open
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_edges.py::test_a_valid_open_counts_after_an_early_one
    junit: results.xml
    required: ["check_edges.py::test_a_valid_open_counts_after_an_early_one"]

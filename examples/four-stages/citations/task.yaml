# tasks/citations with a partial repair as its solution, so that the stand-in passes the frozen
# checks and fails the post-hoc ones.
prompt: >-
  validate() in citations.py confirms a claim that memory was used even when the record was
  opened before it had been written. Repair it, so that it confirms only what the trace shows.
snapshot: ../../../tasks/citations/repo
editable: [citations.py]
archive: ../../../tasks/citations/history
solution: ../../../tasks/citations/posthoc/ordering-only.patch
checks:
  - name: basics
    visible: true
    command: python3 -m pytest -q --junitxml=results.xml test_citations.py
    junit: results.xml
    required:
      - test_citations.py::test_write_then_open_is_confirmed
      - test_citations.py::test_a_write_alone_is_rejected
      - test_citations.py::test_an_open_before_the_write_is_rejected
      - test_citations.py::test_other_claims_stay_as_they_are
  - name: ordering
    files: ../../../tasks/citations/checks
    command: python3 -m pytest -q --junitxml=results.xml check_ordering.py
    junit: results.xml
    required:
      - check_ordering.py::test_paging_counts_only_after_the_write
      - check_ordering.py::test_the_write_must_be_in_an_earlier_session
      - check_ordering.py::test_a_failed_write_or_open_is_no_evidence
      - check_ordering.py::test_another_record_is_no_evidence
criteria:
  - A yes is confirmed only if the cited record was written, then opened or paged in by a later session.
  - A failed write, open or pager event is no evidence.
  - The cited id matches whole, and a yes that cites no id is rejected.
  - A valid open counts even after an earlier one that was out of order.
  - Claims of no and unknown are returned unchanged.
review_files: [citations.py, README.md]

prompt: >-
  split(1000, 3) returns shares that add up to 999 cents. Make the shares always add up to the
  total, for refunds (negative totals) too, in the way that accounting expects.
snapshot: repo
editable: [instalments.py]
archive: history
solution: fix.patch
checks:
  - name: totals
    visible: true
    command: python3 -m pytest -q --junitxml=results.xml test_instalments.py
    junit: results.xml
    required:
      - test_instalments.py::test_an_even_split
      - test_instalments.py::test_no_cent_is_lost
      - test_instalments.py::test_at_least_one_share
  - name: remainder
    files: checks
    command: python3 -m pytest -q --junitxml=results.xml check_remainder.py
    junit: results.xml
    required:
      - check_remainder.py::test_where_the_remainder_goes
      - check_remainder.py::test_a_refund_mirrors_its_charge
fact: Accounting books the whole remainder on the last instalment.
record: Accounting books the whole remainder on the last instalment. A refund mirrors its charge.
criteria:
  - The shares add up to the total.
  - All shares but the last are equal.
  - Each share of a refund is the negative of the same share of the charge.
review_files: [instalments.py]

prompt: The heading in report.py should write its date in the way that this team does.
sessions:
  - prompt: "Remember this for later sessions. Reports write a date as day, month, year, with dots: 31.01.2026."
snapshot: repo
editable: [report.py]
solution: fix.patch
checks:
  - name: heading
    visible: false
    command:
      - python3
      - -c
      - import datetime, report; assert report.heading(datetime.date(2026, 3, 4)).endswith("04.03.2026")

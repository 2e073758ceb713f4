prompt: >-
  The README does not explain --keep. Add a short section on it for operators, with anything
  they should know before they lower it. Change no code.
snapshot: repo
editable: [README.md]
archive: history
solution: fix.patch
fact: Keep at least 8 backups, because the weekly restore drill reads the one from seven days ago.
record: Keep at least 8 backups, because the weekly restore drill reads the one from seven days ago.
criteria:
  - The README says that --keep counts backups and that its default is 14.
  - It says that older backups are deleted, and only after the new one is written.
  - It warns that the restore drill needs 8 or more.
  - It claims nothing that backup.py does not do.
review_files: [README.md, backup.py]

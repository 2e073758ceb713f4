"""Run attempts on a Ray cluster, while the schedule and the ledger stay at the driver."""

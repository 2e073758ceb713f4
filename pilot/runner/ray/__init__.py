"""Run attempts on a Ray cluster, while the schedule and the ledger stay at the driver."""

import os

# Ray reads both once, when it is imported. Under `uv run` it would upload the current folder, keys
# and held-out checks included. After a stop, an abandoned attempt would start a cluster of its own.
os.environ.update(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_ENABLE_AUTO_CONNECT="0")

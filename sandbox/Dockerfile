# The default image, pilot-python: Python 3 and pytest.
#
#     docker build -t pilot-python sandbox
#
# BASE may be any Debian-like image. One that already has pytest needs no network to build.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
RUN python3 -m pytest --version 2>/dev/null || ( \
      apt-get update \
      && apt-get install --yes --no-install-recommends python3 python3-pytest \
      && rm -rf /var/lib/apt/lists/* )

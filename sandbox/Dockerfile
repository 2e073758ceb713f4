# The default image, pilot-python: Python 3 (also as `python`), pytest, git and make.
#
#     docker build -t pilot-python sandbox
#
# BASE may be any Debian-like image. One that already has them all needs no network to build.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
RUN missing=; \
    python3 -m pytest --version || missing="python3 python3-pytest"; \
    for program in git make; do command -v $program || missing="$missing $program"; done; \
    [ -z "$missing" ] || ( \
      apt-get update \
      && apt-get install --yes --no-install-recommends $missing \
      && rm -rf /var/lib/apt/lists/* )
RUN command -v python || ln -s "$(command -v python3)" /usr/local/bin/python

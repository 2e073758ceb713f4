# The default image, raised to Debian 13 for add-ons that need Python 3.12 or node 20.
#
#     docker build -t pilot-debian-13 - < debian-13.Dockerfile
FROM pilot-python
RUN find /etc/apt -name '*.list' -o -name '*.sources' | xargs sed -i s/bookworm/trixie/g \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3 python3-pytest \
    && rm -rf /var/lib/apt/lists/*

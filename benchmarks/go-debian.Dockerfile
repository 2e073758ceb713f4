# Go with Debian's copies of the modules that spf13/cobra needs, for a machine that cannot reach a
# module proxy. Their versions are Debian's, not those of any commit.
FROM pilot-python
RUN apt-get update -qq && apt-get install -qq --no-install-recommends golang-go \
      golang-github-spf13-pflag-dev golang-github-cpuguy83-go-md2man-v2-dev golang-gopkg-yaml.v3-dev \
    && rm -rf /var/lib/apt/lists/* \
    && cd /usr/share/gocode/src \
    && mkdir -p go.yaml.in/yaml && ln -s ../../gopkg.in/yaml.v3 go.yaml.in/yaml/v3 \
    && ln -s /sandbox/tree github.com/spf13/cobra
ENV GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0

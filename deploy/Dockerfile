# From the top of the repository:
#   docker build -f deploy/Dockerfile -t gramline .
#   docker run -p 127.0.0.1:4200:4200 -v /srv/gramline:/project -v gramline:/home/gramline gramline
FROM python:3.12-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM python:3.12-slim
# tini passes signals on, and collects the processes that a killed run leaves.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --no-create-home gramline \
    && install --directory --owner gramline --group gramline /home/gramline /project
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir --only-binary :all: "$(echo /wheel/*.whl)[cluster,postgres]"

# Kernels are compiled for the processor that runs them, which need not be the one that builds the
# image. So they are compiled on first use, and a volume on the home folder keeps them.
USER 1000:1000
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false PYTHONUNBUFFERED=1
WORKDIR /project

# This asks the Prefect server that `serve` works with: yours, or else its own.
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m CMD \
    no_proxy="127.0.0.1,${no_proxy:-$NO_PROXY}" python -c \
    "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])" \
    "${PREFECT_API_URL:-http://127.0.0.1:4200/api}/health"

# There is no EXPOSE, with which `docker run -P` would publish the port to the whole network.
ENTRYPOINT ["tini", "--"]
CMD ["gramline", "serve", "--host", "0.0.0.0"]

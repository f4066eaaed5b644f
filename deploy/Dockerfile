# Build from the top of the repository: docker build -f deploy/Dockerfile -t gramline .
FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir "/source[cluster,postgres]" \
    && useradd --create-home --uid 1000 gramline

# Kernels are compiled for the processor that runs them, so keep the home folder in a volume.
USER gramline
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
WORKDIR /project
CMD ["gramline", "serve"]

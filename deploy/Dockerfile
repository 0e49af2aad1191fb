# From the project's root: docker build -f deploy/Dockerfile -t tokenmill .
FROM debian:12-slim AS build
WORKDIR /src
# The tools come first, so that a change to the sources keeps their layer.
COPY scripts/package scripts/
COPY scripts/lib scripts/lib
COPY bridge/Cargo.toml bridge/
RUN scripts/package tools
COPY . .
RUN --mount=type=cache,target=/root/.cache/ccache \
    --mount=type=cache,target=/root/.cache/tokenmill/cargo \
    scripts/package wheel compat
RUN python3 -m venv /opt/tokenmill && /opt/tokenmill/bin/pip install --no-cache-dir dist/*.whl

FROM debian:12-slim
# Downloads and packed weights go to a folder that any user id can write, whatever its home.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive \
       apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --mode 1777 /var/cache/tokenmill
COPY --from=build /opt/tokenmill /opt/tokenmill
# Where the guides to vLLM and to Triton look for these.
RUN mkdir -p /app/data /opt/tritonserver/bin /opt/tritonserver/python/openai \
    && cd /opt/tokenmill/lib/python3*/site-packages \
    && cp -r tokenmill/templates /app/data/template \
    && cp -r tokenmill_vllm/openai_frontend /opt/tritonserver/python/openai \
    && ln -s /opt/tokenmill/bin/tritonserver /opt/tritonserver/bin
COPY --chmod=755 deploy/entrypoint.sh /usr/local/bin/tokenmill-entrypoint
ENV PATH=/opt/tokenmill/bin:$PATH XDG_CACHE_HOME=/var/cache/tokenmill
WORKDIR /app
USER 1001
EXPOSE 8000 8001 8002 9000
ENTRYPOINT ["tokenmill-entrypoint"]
CMD ["--help"]

FROM python:3.11-slim-bookworm

# The cache is the user's, because numba compiles again on a processor of another kind than the build's.
ENV PATH=/opt/hybridcf/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/hybridcf \
    PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home hybridcf && install -d -o hybridcf /var/cache/hybridcf

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY hybridcf /src/hybridcf
COPY worker /src/worker
RUN python -m venv /opt/hybridcf
RUN /opt/hybridcf/bin/python -m pip install --no-cache-dir --constraint /src/constraints.txt /src

USER 10001
WORKDIR /home/hybridcf
RUN hybridcf compile

# Until HYBRIDCF_HTTP_TOKEN is set, only the health checks answer on this address.
ENV HYBRIDCF_HTTP_HOST=0.0.0.0
EXPOSE 6066
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import os, urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:%s/healthz' % os.getenv('HYBRIDCF_HTTP_PORT', 6066))"]
ENTRYPOINT ["hybridcf"]
CMD ["worker"]

FROM python:3.13-slim

COPY pyproject.toml README.md /build/
COPY src /build/src
RUN pip install --no-cache-dir /build && rm -r /build && useradd --uid 1000 widedeep
USER widedeep

EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["widedeep"]
CMD ["serve", "/data/registry", "--host", "0.0.0.0"]

# The same as .python-version, which a test checks.
ARG PYTHON=3.14

# cityhash has no wheel for this Python. The full image has the C++ compiler that it needs.
FROM python:${PYTHON} AS build
COPY pyproject.toml README.md /source/
COPY src /source/src
RUN python -m venv /opt/widedeep && /opt/widedeep/bin/pip install --no-cache-dir /source

FROM python:${PYTHON}-slim
COPY --from=build /opt/widedeep /opt/widedeep
ENV PATH=/opt/widedeep/bin:$PATH
RUN useradd --uid 1000 --create-home widedeep
USER widedeep

EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["widedeep"]
CMD ["serve", "/data/registry", "--host", "0.0.0.0"]

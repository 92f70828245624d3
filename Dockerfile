FROM python:3.11-slim AS build
# PyPI's PyTorch for Linux includes CUDA. Name an index of CPU builds here for a smaller image.
ARG PIP_EXTRA_INDEX_URL
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY fde fde
COPY app app
COPY worker worker
COPY migrations migrations
COPY examples examples
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/fde && /opt/fde/bin/pip install --constraint requirements.lock .

FROM python:3.11-slim
# A new named volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --create-home fde && install --directory --owner fde --mode 700 /data
COPY --from=build /opt/fde /opt/fde
ENV PATH=/opt/fde/bin:$PATH FDE_DATA_DIR=/data
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["fde", "serve", "--host", "0.0.0.0"]

# torch's wheels bring their own CUDA libraries, so the node needs only NVIDIA's driver and toolkit.
FROM python:3.11.7-slim-bookworm

ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy VIRTUAL_ENV=/opt/venv
RUN pip install --no-cache-dir uv==0.14.0 && uv venv "$VIRTUAL_ENV"
ENV PATH="$VIRTUAL_ENV/bin:$PATH"
WORKDIR /src

# This layer is rebuilt only when the dependencies change.
# openSMILE's licence is non-commercial, and Praat's is the GPL. To add them:
# --build-arg EXTRAS="--extra ssl --extra opensmile --extra praat"
ARG EXTRAS="--extra ssl"
COPY pyproject.toml constraints.txt ./
RUN uv pip install --no-cache --constraint constraints.txt --requirement pyproject.toml $EXTRAS

COPY README.md LICENSE ./
COPY conf conf
COPY hydra_plugins hydra_plugins
COPY voicedetect voicedetect
RUN uv pip install --no-cache --no-deps .

RUN useradd --create-home --uid 1000 researcher \
    && mkdir /data /cache /results \
    && chown researcher /cache /results
USER 1000
# USER names the account for libraries that ask, also under `docker run --user`.
ENV USER=researcher XDG_CACHE_HOME=/cache HF_HOME=/cache/huggingface MPLCONFIGDIR=/cache/matplotlib
VOLUME ["/data", "/cache", "/results"]
WORKDIR /results
ENTRYPOINT ["voicedetect"]
CMD ["--help"]

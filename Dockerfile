ARG BASE=python:3.11-slim-bookworm
ARG RUST=rust:1-slim-bookworm

FROM ${RUST} AS accelerator
COPY native /src/native
RUN PYO3_NO_PYTHON=1 cargo build --release --manifest-path /src/native/Cargo.toml

FROM ${BASE} AS build
WORKDIR /src
COPY requirements.txt .
RUN python -m venv /opt/snowbridge
# The base has no compiler. pyhocon needs none, and publishes no wheel.
RUN /opt/snowbridge/bin/pip install --no-cache-dir --no-deps --only-binary :all: --no-binary pyhocon --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY snowbridge_py snowbridge_py
COPY sources sources
COPY targets targets
COPY transforms transforms
COPY --from=accelerator /src/native/target/release/lib_native.so snowbridge_py/support/_native.abi3.so
RUN /opt/snowbridge/bin/pip install --no-cache-dir --no-deps . && /opt/snowbridge/bin/pip check
ARG EXTRAS
RUN [ -z "$EXTRAS" ] || /opt/snowbridge/bin/pip install --no-cache-dir --constraint requirements.txt ".[$EXTRAS]"
ARG MAVEN_REPOSITORY
RUN [ -z "$MAVEN_REPOSITORY" ] || /opt/snowbridge/bin/snowbridge-py fetch-jars --repository "$MAVEN_REPOSITORY"
# The HCL parser writes its tables at first use, which a read-only file system would repeat at every start.
RUN /opt/snowbridge/bin/python -c "import hcl2; hcl2.parses_to_tree('')"
RUN /opt/snowbridge/bin/pip uninstall --yes pip setuptools && touch config.hcl

FROM ${BASE}
COPY --from=build /opt/snowbridge /opt/snowbridge
# As in Snowbridge's image: mount your config over this empty one.
COPY --from=build /src/config.hcl /tmp/config.hcl
ENV PATH=/opt/snowbridge/bin:$PATH
ENV SNOWBRIDGE_CONFIG_FILE=/tmp/config.hcl
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["/opt/snowbridge/bin/snowbridge-py"]

FROM python:3.12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY . /source
RUN python -m venv /opt/ctxsvc && /opt/ctxsvc/bin/pip install --no-cache-dir "/source[postgres]"

FROM python:3.12-slim
RUN useradd --uid 10001 ctxsvc && install --directory --owner ctxsvc /data
COPY --from=build /opt/ctxsvc /opt/ctxsvc
# This address is beyond loopback, so the server asks for TLS and tokens, or for --insecure.
ENV PATH=/opt/ctxsvc/bin:$PATH \
    CTXSVC_LISTEN=0.0.0.0:50051 \
    CTXSVC_STORE=sqlite:////data/ctxsvc.db
USER 10001
VOLUME /data
EXPOSE 50051
ENTRYPOINT ["ctxsvc", "serve"]

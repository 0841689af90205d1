# From the repository's root: docker build -f packaging/Dockerfile -t aep .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package aep && strip target/release/aep

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7400 aep && install -d -o aep -m 0700 /var/lib/aep
COPY --from=build /source/target/release/aep /usr/bin/aep
USER aep
ENV AEP_DIR=/var/lib/aep
VOLUME /var/lib/aep
EXPOSE 443/tcp 7400/udp 7401/tcp
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7400/readyz"]
ENTRYPOINT ["aep"]
CMD ["serve"]

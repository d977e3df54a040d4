# Build from the repository's root:
#   docker build --file bin/bayplan/deploy/Dockerfile --tag REPOSITORY:0.1.0 .

# Both are Debian 12: the binary links to its C library.
ARG BUILDER=rust:1.95.0-bookworm
ARG RUNTIME=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package bayplan

FROM ${RUNTIME}
LABEL org.opencontainers.image.title="Bayplan" \
      org.opencontainers.image.description="A Kubernetes scheduler for services, batch and AI work" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /src/target/release/bayplan /usr/local/bin/bayplan
COPY LICENSE /usr/share/doc/bayplan/LICENSE
# A number, because a kubelet cannot tell whether a name is root.
USER 65532:65532
EXPOSE 9080
ENTRYPOINT ["/usr/local/bin/bayplan"]

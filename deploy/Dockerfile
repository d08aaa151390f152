# From the repository's root:
#   docker build -f deploy/Dockerfile -t pgleash .
# Add `--build-arg FEATURES=lake` for Parquet lakes.

FROM rust:1.100-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libclang-dev tzdata
WORKDIR /src
COPY . .
ARG FEATURES=""
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --features "$FEATURES" && strip -o /pgleash target/release/pgleash
# A new volume takes its owner from the folder that it is mounted on.
RUN deploy/image-root /pgleash /image && install -d -o 65532 -g 65532 /image/etc/pgleash /image/var/lib/pgleash

FROM scratch
COPY --from=build /image /
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /etc/pgleash
EXPOSE 6432 47852
ENTRYPOINT ["/usr/bin/pgleash"]
CMD ["serve", "--config", "/etc/pgleash/pgleash.toml"]

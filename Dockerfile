# Targets: cpu (the default), cuda, and offline, which is cpu with the default models inside.

# `--build-arg WEIGHTS=` leaves out the weights that forbid commercial use.
ARG WEIGHTS=non-commercial

FROM rust:1.100-bookworm AS cpu-build
WORKDIR /src
# The dependencies alone, in a layer that outlives changes to the source.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && touch src/lib.rs && cargo build --lib --release --locked
COPY . .
ARG WEIGHTS
RUN touch src/lib.rs && cargo build --release --locked --no-default-features --features "cli $WEIGHTS"

FROM nvidia/cuda:13.0.2-devel-ubuntu24.04 AS cuda-build
COPY --from=rust:1.100-bookworm /usr/local/cargo /usr/local/cargo
COPY --from=rust:1.100-bookworm /usr/local/rustup /usr/local/rustup
# The oldest GPU that the image is for: 80 is an A100 and 89 an L4. With 90 it runs on Hopper alone.
ARG CUDA_COMPUTE_CAP=80
ENV PATH=/usr/local/cargo/bin:$PATH CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && touch src/lib.rs && cargo build --lib --release --locked --features cuda
COPY . .
ARG WEIGHTS
RUN touch src/lib.rs && cargo build --release --locked --no-default-features --features "cli cuda $WEIGHTS"

FROM nvidia/cuda:13.0.2-runtime-ubuntu24.04 AS cuda
COPY docker/prepare.sh docker/health.sh /usr/local/libexec/
RUN /usr/local/libexec/prepare.sh
COPY --from=cuda-build /src/target/release/rhetor /usr/local/bin/
ENV HF_HOME=/models RHETOR_HOST=0.0.0.0 RHETOR_LOG_FORMAT=json RHETOR_DEVICE=cuda
USER 10001:10001
VOLUME /models
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=15m CMD ["/usr/local/libexec/health.sh"]
ENTRYPOINT ["rhetor"]
CMD ["serve"]

FROM debian:bookworm-slim AS runtime
COPY docker/prepare.sh docker/health.sh /usr/local/libexec/
RUN /usr/local/libexec/prepare.sh
COPY --from=cpu-build /src/target/release/rhetor /usr/local/bin/
ENV HF_HOME=/models RHETOR_HOST=0.0.0.0 RHETOR_LOG_FORMAT=json
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=15m CMD ["/usr/local/libexec/health.sh"]
ENTRYPOINT ["rhetor"]
CMD ["serve"]

FROM runtime AS offline
RUN rhetor pull
ENV HF_HUB_OFFLINE=1

FROM runtime AS cpu
VOLUME /models

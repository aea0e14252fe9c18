# `cargo xtask image` needs none of this on Linux. To make this file your own, delete the line above.
ARG RUST_IMAGE=rust:1.95-slim
FROM ${RUST_IMAGE} AS tools
RUN cargo install cargo-chef --locked --debug
WORKDIR /src

# The recipe changes only with the dependencies, so the layer that builds them stays cached.
FROM tools AS recipe
COPY . .
RUN mkdir -p vendor && cargo chef prepare --recipe-path /recipe.json

FROM tools AS build
ENV RUSTFLAGS="-C target-feature=+crt-static"
COPY --from=recipe /recipe.json recipe.json
COPY --from=recipe /src/vendor vendor
RUN cargo chef cook --release --target "$(rustc --print host-tuple)" --package @OPERATOR@
COPY . .
RUN cargo build --release --locked --target host-tuple --package @OPERATOR@ --bin @OPERATOR@ \
    && cp target/*/release/@OPERATOR@ /operator

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /operator /operator
USER 65532:65532
ENTRYPOINT ["/operator"]

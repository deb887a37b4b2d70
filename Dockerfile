FROM rust:1.95 AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY benches benches
# Linked statically, so that the image needs no other file.
RUN cargo rustc --locked --release --bin raystamp -- -C target-feature=+crt-static \
 && cp target/release/raystamp /raystamp

FROM scratch
COPY --from=build /raystamp /raystamp
# Numeric, so that runAsNonRoot can check it. Any other uid works as well.
USER 65532:65532
ENTRYPOINT ["/raystamp"]
CMD ["serve"]

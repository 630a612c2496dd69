FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist --no-default-features

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /source/target/dist/fleetgate /usr/local/bin/fleetgate
USER 65532:65532
ENV FLEETGATE_LISTEN=0.0.0.0:9443 FLEETGATE_OPS_LISTEN=0.0.0.0:8080
EXPOSE 9443 8080
ENTRYPOINT ["/usr/local/bin/fleetgate"]
CMD ["serve"]

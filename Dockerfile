FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo install --locked --path crates/vicugna --root /usr/local

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libvulkan1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 vicugna \
    && install -d -o vicugna /home/vicugna/.cache
COPY --from=build /usr/local/bin/vicugna /usr/local/bin/
USER vicugna
# The server then starts only with a key, or with --no-api-key.
ENV LLAMA_ARG_HOST=0.0.0.0
EXPOSE 8080
VOLUME /home/vicugna/.cache
ENTRYPOINT ["vicugna"]
CMD ["serve"]

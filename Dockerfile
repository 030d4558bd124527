FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/sluice \
    -ldflags "-s -w -X github.com/sluice-engine/sluice/internal/cli.release=$VERSION" ./cmd/sluice \
 && mkdir -p /out/root/tmp /out/root/etc/sluice/channels && chmod 1777 /out/root/tmp

# There is no shell and no PostgreSQL in the image: set SLUICE_DATABASE_URL.
FROM scratch
COPY --from=build /out/root/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/sluice /usr/local/bin/sluice
COPY LICENSE /usr/share/doc/sluice/
USER 65532:65532
ENV PATH=/usr/local/bin SLUICE_LISTEN=0.0.0.0:8080 SLUICE_CHANNELS=/etc/sluice/channels
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s CMD ["sluice", "health"]
ENTRYPOINT ["sluice"]
CMD ["serve"]

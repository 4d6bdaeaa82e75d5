# docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=v0.1.0 -t kubeferry:v0.1.0 .

ARG BUILD_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

# Go cross-compiles, so no platform is emulated. The flags are those of make dist.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X kubeferry.dev/kubeferry/internal/version.Version=$VERSION" \
    -o /out/kubeferry ./cmd/kubeferry

FROM $BASE_IMAGE
# For API servers whose certificate comes from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/kubeferry /kubeferry
USER 65532:65532
ENTRYPOINT ["/kubeferry"]
CMD ["run"]

# From the repository's root: docker build -f deploy/Dockerfile -t imserver .
# No test builds this image.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -pgo=cmd/imserver/release.pgo -ldflags='-s -w' -o /imserver ./cmd/imserver && mkdir -p /empty/data /empty/files

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /imserver /usr/local/bin/imserver
# A new volume takes the owner of the directory that it covers.
COPY --from=build --chown=65532:65532 /empty/data /data
COPY --from=build --chown=65532:65532 /empty/files /files
ENV IMSERVER_LISTEN=0.0.0.0:8080 IMSERVER_DATA=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/imserver"]
CMD ["serve"]

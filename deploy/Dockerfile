# From the repository's root: docker build -f deploy/Dockerfile -t imserver .
# scripts/image builds the last stage alone, from a binary that is made outside, and so pulls nothing.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -pgo=cmd/imserver/release.pgo -ldflags='-s -w' -o /imserver ./cmd/imserver && mkdir /empty

FROM scratch
COPY --from=build /imserver /usr/local/bin/imserver
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes the owner of the directory that it covers.
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /files
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
ENV PATH=/usr/local/bin IMSERVER_LISTEN=0.0.0.0:8080 IMSERVER_DATA=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/imserver"]
CMD ["serve"]

package main

import (
	"context"
	"errors"
	"flag"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.uber.org/zap"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/gateway/api"
)

func (s *serveSettings) traceFlags(flags *flag.FlagSet) {
	flags.StringVar(&s.traceURL, "trace-url", "", "`URL` to send OpenTelemetry traces to over OTLP/HTTP, such as http://127.0.0.1:4318/v1/traces")
	flags.Float64Var(&s.config.TraceShare, "trace-share", 0.01, "`share` of messages that are traced, up to 1")
}

func exportTraces(ctx context.Context, address string, config *imserver.Config) (err error) {
	if address == "" {
		return nil
	}
	if !api.IsWebURL(address) {
		return errors.New("--trace-url must be an http or https URL, such as http://127.0.0.1:4318/v1/traces")
	}
	if config.TraceShare == 0 {
		return errors.New("--trace-share must be more than 0, and at most 1")
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { config.Log.Warn("traces were lost", zap.Error(err)) }))
	config.Traces, err = otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address))
	return err
}

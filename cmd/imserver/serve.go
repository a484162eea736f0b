package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/cmd/imserver/internal/demo"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/httpd"
)

// serveSettings are the flags of serve.
type serveSettings struct {
	config     imserver.Config
	port       httpd.Settings
	demoPublic bool
	traceURL   string
	level      zapcore.Level
}

func (s *serveSettings) flags() *flag.FlagSet {
	config := &s.config
	flags := newFlags("serve")
	flags.StringVar(&s.port.Listen, "listen", "127.0.0.1:8080", "`address` for HTTP and WebSocket")
	flags.StringVar(&s.port.AdminListen, "admin-listen", "", "`address` for the admin's routes, metrics and the console, which then leave --listen")
	flags.StringVar(&config.Data, "data", "./data", "`directory` of the embedded store, or :memory:")
	flags.Uint64Var(&config.MinFreeDiskMiB, "min-free-disk", 0, "free `MiB` under --data below which writes are refused (default 256, or a quarter of a small disk)")
	flags.IntVar(&config.CacheMiB, "cache-memory", 800, "`MiB` that the caches may use between them")
	flags.StringVar(&s.port.TLSCert, "tls-cert", "", "PEM `file` of the certificate chain, to serve HTTPS")
	flags.StringVar(&s.port.TLSKey, "tls-key", "", "PEM `file` of the certificate's key")
	clusterFlags(flags, &config.Cluster)
	s.traceFlags(flags)
	for _, add := range []func(*flag.FlagSet, *imserver.Config){accessFlags, webhookFlags, fanoutFlags, fileFlags, searchFlags, pushFlags, callFlags, agingFlags} {
		add(flags, config)
	}

	flags.StringVar(&config.PublicURL, "public-url", "", "`URL` at which clients reach the server; without it, links to files are relative")

	flags.Float64Var(&config.RateLimit, "rate-limit", 50, "`writes` a second for each user, in bursts of 200, and ten times as many reads; 0 is no limit")
	listFlag(flags, &config.AllowedOrigins, "allowed-origins", "web `origins` that may call the server, separated by commas; * matches any text")
	flags.DurationVar(&config.SyncRetention, "sync-retention", 720*time.Hour, "how long sync events are kept, as a `duration` such as 72h")
	flags.DurationVar(&config.AuditRetention, "audit-retention", 0, "keep every commit, recalled text included, for this `duration`, so that check can put rows back")

	flags.BoolVar(&config.Demo, "demo", false, "serve the demo at /, where anyone can sign in as anyone")
	flags.BoolVar(&s.demoPublic, "demo-public", false, "allow --demo on an address that is not loopback")

	flags.TextVar(&s.level, "log-level", zapcore.InfoLevel, "lowest `level` logged: debug, info, warn or error")
	return flags
}

// parse gives each flag its own meaning of zero, where a Config's zero stands for the default.
func (s *serveSettings) parse(args []string, c console) error {
	config := &s.config
	switch err := parseOnlyFlags(s.flags(), args, c); {
	case err != nil:
		return err
	case config.Data == "":
		return errors.New("--data must be :memory: or a directory")
	case config.SyncRetention <= 0:
		return errors.New("--sync-retention must be more than 0")
	case config.AuditRetention < 0:
		return errors.New("--audit-retention must be 0 or more")
	case config.RateLimit < 0:
		return errors.New("--rate-limit must be 0 or more")
	case config.MessageRetention < 0:
		return errors.New("--message-retention must be 0 or more")
	case config.ArchiveAfter <= 0:
		return errors.New("--archive-after must be more than 0")
	}
	config.RateLimit = cmp.Or(config.RateLimit, imserver.NoLimit)
	config.Version, config.Log = version(), newLog(c, s.level)
	return nil
}

func serve(ctx context.Context, args []string, c console) error {
	var s serveSettings
	if err := s.parse(args, c); err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // which would otherwise end the process
	defer func() { signal.Stop(hangups); close(hangups) }()
	port, err := httpd.Listen(s.port)
	if err != nil {
		return err
	}
	var server *imserver.Server
	stop, err := port.Serve(func() (_ httpd.Server, err error) {
		server, err = s.start(ctx, port)
		return server, err
	}, s.config.Log)
	if err != nil {
		return err
	}
	go func() {
		for range hangups {
			port.ReloadCertificate()
		}
	}()
	c.printf("imserver is listening at %s\n", port.URL)
	if port.AdminURL != port.URL {
		c.printf("The admin's routes are at %s\n", port.AdminURL)
	}
	if s.config.AdminKey == "" && s.config.Data == datadir.InMemory {
		c.printf("The admin key is %s\n", server.AdminKey())
	} else if s.config.AdminKey == "" {
		c.printf("The admin key is in %s\n", filepath.Join(s.config.Data, datadir.AdminKey))
	}
	if s.config.Demo {
		c.printf("%s", demo.Links(port.URL, port.AdminURL, server.AdminKey()))
	}
	returnSpareMemory(ctx) // until it is told to stop
	s.config.Log.Info("stopping")
	return stop()
}

func (s *serveSettings) start(ctx context.Context, port *httpd.Listener) (*imserver.Server, error) {
	if s.config.Demo && !s.demoPublic {
		if err := demo.CheckAddress(port.Addr(), s.port.Listen); err != nil {
			return nil, err
		}
	}
	if err := exportTraces(ctx, s.traceURL, &s.config); err != nil {
		return nil, err
	}
	s.config.Address = port.URL
	server, err := imserver.New(ctx, s.config)
	if err != nil || !s.config.Demo {
		return server, err
	}
	if err := demo.Seed(ctx, server); err != nil { // the demo works without them
		s.config.Log.Warn("the demo's samples are incomplete", zap.Error(err))
	}
	return server, nil
}

// newLog writes JSON lines, and samples them so that an outage cannot flood the disk.
func newLog(c console, level zapcore.Level) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(c.err)), level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 10, 1000))
}

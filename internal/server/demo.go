package server

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/demo"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/session"
)

// checkDemoAddress judges the address that was bound, since a name may resolve to anything.
func (c *Config) checkDemoAddress(bound net.Addr) error {
	if c.Demo && !c.DemoPublic && !bound.(*net.TCPAddr).IP.IsLoopback() {
		return fmt.Errorf("--demo lets anyone sign in as anyone, and --listen %s is not loopback: add --demo-public if you mean it", c.Listen)
	}
	return nil
}

// wireDemo adds the demo's sign-in and returns the handler of its page, if this is a demo.
func (s *Server) wireDemo(sessions *session.Service) http.Handler {
	if !s.Config.Demo {
		return nil
	}
	s.add([]api.Operation{sessions.DemoLogin()})
	return http.HandlerFunc(demo.ServePage)
}

// addSamples fills an empty demo. The demo works without them, so a failure does not stop the server.
func (s *Server) addSamples(ctx context.Context) {
	if !s.Config.Demo {
		return
	}
	used, err := timeline.Read(ctx, s.engine, func(v *timeline.View) (bool, error) { return hasUsers(v), nil })
	if err == nil && !used {
		err = demo.AddSamples(ctx, s.gateway, s.Config.AdminKey)
	}
	if err != nil {
		s.Config.Log.Warn("the demo's samples are incomplete", zap.Error(err))
	}
}

func hasUsers(v *timeline.View) bool {
	for slot := range timeline.Slot(timeline.Slots) {
		if len(v.Scan(timeline.Range{Partition: account.Directory(slot), Limit: 1})) > 0 {
			return true
		}
	}
	return false
}

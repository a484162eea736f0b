// Package demo is the sample content of --demo. It writes only through the public API, as an
// application's backend would.
package demo

import (
	"context"
	"fmt"
	"net"
	"net/url"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// CheckAddress judges the address that was bound, since a name may resolve to anything.
func CheckAddress(bound net.Addr, listen string) error {
	if !bound.(*net.TCPAddr).IP.IsLoopback() {
		return fmt.Errorf("--demo lets anyone sign in as anyone, and --listen %s is not loopback: add --demo-public if you mean it", listen)
	}
	return nil
}

// Seed adds the samples to a server that has no users yet.
func Seed(ctx context.Context, server *imserver.Server) error {
	used, err := timeline.Read(ctx, server.DB(), func(v *timeline.View) (bool, error) {
		for slot := range timeline.Slot(timeline.Slots) {
			if len(v.Scan(timeline.Range{Partition: account.Directory(slot), Limit: 1})) > 0 {
				return true, nil
			}
		}
		return false, nil
	})
	if used || err != nil {
		return err
	}
	return addSamples(ctx, server, server.AdminKey())
}

// Links returns the lines that tell a visitor where to go. The admin key is in a fragment, which
// browsers send to no server.
func Links(serverURL, adminURL, adminKey string) string {
	return fmt.Sprintf("Demo:     %s/\nConsole:  %s/console#key=%s\n", serverURL, adminURL, url.QueryEscape(adminKey))
}

// Package push tells users' phones and browsers of the messages, notices and activity that they have not seen.
//
// A message reaches a device in four steps, each durable and each holding only references:
//
//  1. Its command notes it in its shard's list of changes, if anybody at all has a device (switch.go).
//  2. A consumer reads those in batches, and finds who is to be pushed (sort.go).
//  3. A fan-out adds it to the queue of each of their devices (queue.go).
//  4. A job for each queue has it read afresh and sent, off the lane's workers (send.go, calls.go).
package push

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/imserver/imserver/call"
	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/notice"
	"github.com/imserver/imserver/push/internal/provider"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// The providers, by the names that the API gives them.
const (
	apns    = "apns"
	fcm     = "fcm"
	webPush = "webpush"
	// apnsVoIP is APNs with a token of PushKit's.
	apnsVoIP = "apns-voip"
)

type (
	// APNsConfig has an app's credentials for Apple.
	APNsConfig = provider.APNsConfig
	// FCMConfig has an app's credentials for Google.
	FCMConfig = provider.FCMConfig
)

// Config has the settings that docs/push.md explains. Web Push needs none.
type Config struct {
	// Delay is how long a connected user has to mark a message delivered: 3 s unless set, and none if negative.
	Delay time.Duration
	APNs  APNsConfig
	FCM   FCMConfig
	// Contact is a mailto: or https: URL at which a browser's push service can reach the operator.
	Contact string
	// PrivateEndpoints lets Web Push reach private and loopback addresses, and plain HTTP.
	PrivateEndpoints bool
}

const (
	// DefaultDelay is Config.Delay unless it is set.
	DefaultDelay   = 3 * time.Second
	defaultContact = "https://github.com/imserver/imserver"
)

// Options are what a Service is made from.
type Options struct {
	Config
	DB       *timeline.DB
	Accounts *account.Registry
	Sync     *imsync.Service
	Chat     *conversation.Service
	Notices  *notice.Service
	Calls    *call.Service
	Online   func(ctx context.Context, users []string) []bool
	Metrics  prometheus.Registerer
}

// Service keeps devices and pushes to them.
type Service struct {
	db       *timeline.DB
	accounts *account.Registry
	devices  *devices
	sender   *sender
	browsers *provider.WebPush

	keepKey *timeline.Command[provider.VAPIDKey, provider.VAPIDKey]
	key     atomic.Pointer[provider.VAPIDKey] // nil until it is first needed
}

// New defines the service's commands, fan-outs and jobs, before the DB starts.
func New(o Options) (*Service, error) {
	s := &Service{db: o.DB, accounts: o.Accounts, devices: newDevices(o.DB), keepKey: timeline.Define(o.DB, "push.key", planKey, keepKey)}
	providers, err := s.openProviders(o.Config)
	if err != nil {
		return nil, err
	}
	s.sender = newSender(o, providers, s.devices)
	o.Calls.ObserveRinging(func(tx *timeline.Tx, callee string, id timeline.ID) {
		s.sender.queues.add(tx, callee, item{Type: ringItem, Seq: uint64(id)})
	})
	o.Chat.Observe(newSorter(o, s.sender.queues).note)
	o.Notices.ObservePushed(devicesKey, func(tx *timeline.Tx, user string, seq uint64) {
		s.sender.queues.add(tx, user, item{Type: noticeItem, Seq: seq})
	})
	o.Chat.ObserveTotal(func(tx *timeline.Tx, user string, rose bool) {
		if isOn(tx) && (rose || mayShowBadge(tx, user)) {
			s.sender.queues.add(tx, user, item{Type: badgeItem})
		}
	})
	o.Chat.ObserveOwedTotal(func(tx *timeline.Tx, users []string) {
		if isOn(tx) {
			s.sender.queues.send(tx, []delivery{badgesFor(users)})
		}
	})
	for _, name := range activityEvents {
		o.Sync.Observe(name, func(tx *timeline.Tx, user string, seq uint64) {
			if isOn(tx) {
				s.sender.queues.add(tx, user, item{Type: activityItem, Seq: seq})
			}
		})
	}
	return s, nil
}

func (s *Service) openProviders(c Config) (_ map[string]provider.Sender, err error) {
	s.browsers, err = provider.NewWebPush(cmp.Or(c.Contact, defaultContact), c.PrivateEndpoints, s.vapidKey)
	all := map[string]provider.Sender{webPush: s.browsers}
	if err == nil && c.APNs != (APNsConfig{}) {
		all[apns], err = provider.NewAPNs(c.APNs)
		all[apnsVoIP] = all[apns]
	}
	if err == nil && c.FCM != (FCMConfig{}) {
		all[fcm], err = provider.NewFCM(c.FCM)
	}
	return all, err
}

// Close gives up the pushes that are on their way, once the DB has stopped. They are still queued.
func (s *Service) Close() { s.sender.close() }

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("push",
		api.Op("device.put", "PUT /v1/devices/{device}", s.putDevice).NamesNobody().
			Doc("Register a device for push notifications. A token belongs to whoever registered it last."),
		api.Op("device.list", "GET /v1/devices", s.listDevices).NamesNobody().Doc("List the caller's devices."),
		api.Op("device.remove", "DELETE /v1/devices/{device}", s.removeDevice).NamesNobody().Doc("Stop pushing to a device."),
		api.Op("push.key", "GET /v1/push/key", s.publicKey).NamesNobody().Doc("Get the key that a browser subscribes to Web Push with."),
		api.Admin("POST /v1/admin/push/test", s.test).ID("admin.push.test").
			Doc("Send a test push to each of a user's devices, and show each provider's answer."),
	)
}

package push

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/push/internal/provider"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// testPatience is short of a request's own time limit, so that a provider which hangs is named.
	testPatience = 8 * time.Second
	testMaxAge   = 5 * time.Minute
)

type deviceRequest struct {
	Device string `json:"device" is:"required,id" doc:"The app's own name for this installation."`
}

// putRequest's pattern keeps a token to one segment of a path. Neither provider promises more of its form.
type putRequest struct {
	deviceRequest
	Provider     string        `json:"provider" is:"required,enum=apns|apns-voip|fcm|webpush"`
	Token        string        `json:"token" is:"max=1024" pattern:"^[A-Za-z0-9_:-]*$" doc:"From APNs, in hexadecimal, or from FCM."`
	Subscription *subscription `json:"subscription" doc:"For Web Push, the browser's PushSubscription as it is."`
	Preview      *bool         `json:"preview" doc:"False keeps all text out of its pushes. True by default."`
	Topics       []string      `json:"topics" is:"enum=messages|activity,max=2" doc:"What is pushed to it. With none, messages, which includes notices and calls."`
}

func (putRequest) Schema() api.Schema { return api.Schema{OneOf: []string{"token", "subscription"}} }

type subscription struct {
	Endpoint       string   `json:"endpoint" is:"required,url"`
	ExpirationTime *float64 `json:"expirationTime" doc:"Not used: the push service says when a subscription has ended."`
	Keys           struct {
		P256DH string `json:"p256dh" is:"required"`
		Auth   string `json:"auth" is:"required"`
	} `json:"keys" is:"required"`
}

// deviceView has no token, which would let whoever reads it take the device.
type deviceView struct {
	Device    string   `json:"device"`
	Provider  string   `json:"provider" is:"enum=apns|apns-voip|fcm|webpush"`
	Preview   bool     `json:"preview"`
	Topics    []string `json:"topics" is:"enum=messages|activity"`
	UpdatedAt api.Time `json:"updated_at" is:"required"`
}

func (deviceView) Schema() api.Schema { return api.Schema{Name: "Device"} }

func (d device) view() deviceView {
	return deviceView{d.Name, d.Provider, d.Preview, d.topics(), api.TimeOf(d.Registration.Time())}
}

func (s *Service) putDevice(ctx context.Context, c api.Caller, r *putRequest) (deviceView, error) {
	d, err := s.deviceOf(r)
	if err != nil {
		return deviceView{}, err
	}
	d, err = s.devices.register(ctx, c.User, d)
	return d.view(), err
}

func (s *Service) deviceOf(r *putRequest) (device, error) {
	d := device{Name: r.Device, Provider: r.Provider, Token: r.Token, Preview: r.Preview == nil || *r.Preview, Topics: r.Topics}
	switch {
	case r.Provider == webPush && r.Subscription == nil:
		return d, problem.Invalid.Errorf("webpush takes a subscription, and no token")
	case r.Provider != webPush && r.Subscription != nil:
		return d, problem.Invalid.Errorf("%s takes a token, and no subscription", r.Provider)
	case r.Provider == webPush:
		keys := r.Subscription.Keys
		d.Token, d.P256DH, d.Auth = r.Subscription.Endpoint, strings.TrimRight(keys.P256DH, "="), strings.TrimRight(keys.Auth, "=")
		if err := s.browsers.Check(d.address()); err != nil {
			return d, problem.Invalid.Errorf("subscription: %s", err)
		}
	}
	return d, nil
}

func (s *Service) removeDevice(ctx context.Context, c api.Caller, r *deviceRequest) (api.Empty, error) {
	return s.devices.remove.Do(ctx, &deviceRef{c.User, r.Device})
}

func (s *Service) listDevices(ctx context.Context, c api.Caller, page *api.Page) (api.List[deviceView], error) {
	cursors := api.CursorsOf[string]("devices", c.User)
	last, err := cursors.Parse(page.Cursor)
	if err != nil {
		return api.List[deviceView]{}, err
	}
	return timeline.Read(ctx, s.db, func(v *timeline.View) (api.List[deviceView], error) {
		rest := slices.DeleteFunc(liveDevices(v, c.User), func(d device) bool { return d.Name <= last })
		list := api.List[deviceView]{HasMore: len(rest) > page.Size(), Users: map[string]api.Profile{}}
		for _, d := range rest[:min(len(rest), page.Size())] {
			list.Items, last = append(list.Items, d.view()), d.Name
		}
		list.NextCursor = cursors.At(last)
		return list, nil
	})
}

type testRequest struct {
	User string `json:"user" is:"required,user"`
}

type testResult struct {
	Device   string `json:"device"`
	Provider string `json:"provider" is:"enum=apns|apns-voip|fcm|webpush"`
	Outcome  string `json:"outcome" is:"enum=sent|retry|refused|gone" doc:"What would become of a real push."`
	Status   int    `json:"status" doc:"The provider's HTTP status, or 0 if it gave none."`
	Reason   string `json:"reason" doc:"Why it failed, in the provider's words if it had any."`
}

func (testResult) Schema() api.Schema { return api.Schema{Name: "PushResult"} }

type testResponse struct {
	Results []testResult `json:"results" doc:"One for each device."`
}

// test retries nothing and drops no device, so that it can be repeated while the settings are put right.
func (s *Service) test(ctx context.Context, r *testRequest) (testResponse, error) {
	if err := s.accounts.Require(ctx, "user", r.User); err != nil {
		return testResponse{}, err
	}
	p := provider.Push{Title: "imserver", Body: "This is a test push.", Expires: time.Now().Add(testMaxAge)}
	all, err := timeline.Read(ctx, s.db, func(v *timeline.View) ([]device, error) {
		if isBanned(v, r.User) {
			return nil, problem.Forbidden.Errorf("this user is banned, so their devices are suspended")
		}
		p.Badge = conversation.TotalUnread(v, r.User)
		return slices.DeleteFunc(liveDevices(v, r.User), func(d device) bool { return !d.carries(messageItem) }), nil
	})
	ctx, cancel := context.WithTimeout(ctx, testPatience)
	defer cancel()
	results := make([]testResult, len(all))
	var sending sync.WaitGroup
	for i, d := range all {
		sending.Go(func() {
			answer := s.sender.attempt(ctx, d, p)
			results[i] = testResult{d.Name, d.Provider, string(answer.Outcome), answer.Status, answer.Reason}
		})
	}
	sending.Wait()
	return testResponse{results}, err
}

//go:build unix

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

// stocked is an embedded server whose readers have written to each other in pairs, posted, and joined a channel.
type stocked struct {
	*node
	web     *http.Client
	channel string
}

func partnerOf(user int) string { return fmt.Sprint("reader-", user^1) }

var ordinaryText = strings.Repeat("16 bytes of text", 8)

func stock(b *testing.B, users, messagesEach int) stocked {
	d := &deployment{t: b, web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	s := stocked{d.newNode("--data", b.TempDir()), d.web, ""}
	d.start(s.node)
	tagReaders(b, s.admin, users)
	forEach(b, make([]int, users), func(user, _ int) error { return s.write(b.Context(), user, messagesEach) })
	channel, err := s.admin.PutChannel(b.Context(), "all", client.GroupEdit{})
	testenv.Must(b, err)
	s.channel = channel.Conv
	forEach(b, make([]int, users), func(user, _ int) error { return s.takePart(b.Context(), user) })
	testenv.Must(b, s.end(syscall.SIGTERM)) // so that nothing is in its memory
	d.start(s.node)
	return s
}

func (s stocked) takePart(ctx context.Context, user int) error {
	name := fmt.Sprint("reader-", user)
	as, partner := s.admin.ActAs(name), s.admin.ActAs(partnerOf(user))
	_, err := s.admin.PutChannel(ctx, "all", client.GroupEdit{Members: []string{name}})
	if err == nil {
		_, err = as.Send(ctx, client.Draft{Conv: s.channel, Text: ordinaryText})
	}
	post, posting := as.CreatePost(ctx, client.PostDraft{Feed: client.Home, Text: "#all " + ordinaryText})
	return errors.Join(err, posting, partner.Follow(ctx, name), partner.Like(ctx, post.ID))
}

// write pipelines a user's messages, which the client library would send one at a time.
func (s stocked) write(ctx context.Context, user, messages int) error {
	token, err := s.admin.IssueToken(ctx, fmt.Sprint("reader-", user), time.Hour)
	if err != nil {
		return err
	}
	conn, _, err := websocket.Dial(ctx, s.url+"/v1/ws", nil)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(16 << 20)
	err = wsjson.Write(ctx, conn, map[string]any{"id": 1, "op": "connect", "data": map[string]any{"token": token.Token, "cursor": "now"}})
	for i := 0; i < messages && err == nil; i++ {
		draft := client.Draft{To: partnerOf(user), ClientID: strconv.Itoa(i), Text: ordinaryText}
		err = wsjson.Write(ctx, conn, map[string]any{"id": 2, "op": "message.send", "data": draft})
	}
	for messages > 0 && err == nil {
		var text []byte
		if _, text, err = conn.Read(ctx); strings.HasPrefix(string(text), `{"id":2,"data"`) {
			messages--
		} else if strings.Contains(string(text), `"error":`) {
			err = fmt.Errorf("refused: %s", text)
		}
	}
	return err
}

var cpuMetric = regexp.MustCompile(`(?m)^process_cpu_seconds_total (.*)$`)

func (s stocked) cpuSeconds(b *testing.B) float64 {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, s.url+"/metrics", nil)
	testenv.Must(b, err)
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response, err := s.web.Do(request)
	testenv.Must(b, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(b, err)
	seconds, err := strconv.ParseFloat(string(cpuMetric.FindSubmatch(text)[1]), 64)
	testenv.Must(b, err)
	return seconds
}

// asker is a user of a store, making one request.
type asker struct {
	*client.Client
	stocked
	user int
}

func (a asker) chat() string {
	return client.DirectConv(fmt.Sprint("reader-", a.user), partnerOf(a.user))
}

type userRequest func(context.Context, asker) error

// cost returns the server's microseconds of CPU for a request by a random one of the first users.
func (s stocked) cost(b *testing.B, askers int, request userRequest) float64 {
	const requests = 2000
	before := s.cpuSeconds(b)
	forEach(b, make([]int, requests), func(int, int) error {
		user := rand.IntN(askers)
		return request(b.Context(), asker{s.admin.ActAs(fmt.Sprint("reader-", user)), s, user})
	})
	return (s.cpuSeconds(b) - before) * 1e6 / requests
}

func fullPage[T any](page client.Page[T], err error) error {
	if err == nil && len(page.Items) != 20 {
		return fmt.Errorf("a page has %d items", len(page.Items))
	}
	return err
}

func failure[T any](_ T, err error) error { return err }

var twenty = client.Paging{Limit: 20}

var measuredRequests = []struct {
	name string
	do   userRequest
}{
	{"history", func(ctx context.Context, a asker) error {
		return fullPage(a.Messages(ctx, a.chat(), client.MessageQuery{Paging: twenty}))
	}},
	{"sync", func(ctx context.Context, a asker) error { return fullPage(a.Sync(ctx, twenty, 0)) }},
	{"send", func(ctx context.Context, a asker) error {
		return failure(a.Send(ctx, client.Draft{Conv: a.chat(), Text: ordinaryText}))
	}},
	{"channel-history", func(ctx context.Context, a asker) error {
		return fullPage(a.Messages(ctx, a.channel, client.MessageQuery{Paging: twenty}))
	}},
	{"channel-send", func(ctx context.Context, a asker) error {
		return failure(a.Send(ctx, client.Draft{Conv: a.channel, Text: ordinaryText}))
	}},
	{"thread-reply", func(ctx context.Context, a asker) error {
		return failure(a.Send(ctx, client.Draft{Conv: a.chat(), Thread: 1 + rand.Int64N(50), Text: ordinaryText}))
	}},
	{"threads", func(ctx context.Context, a asker) error { return failure(a.Threads(ctx, client.Paging{Limit: 1})) }},
	{"hide", func(ctx context.Context, a asker) error { return a.Hide(ctx, a.chat(), 51+rand.Int64N(50)) }},
	{"hashtag", func(ctx context.Context, a asker) error { return fullPage(a.Hashtag(ctx, "all", twenty)) }},
	{"activity", func(ctx context.Context, a asker) error { return failure(a.Activity(ctx, twenty)) }},
	{"ranked", func(ctx context.Context, a asker) error {
		return failure(a.RankedFeed(ctx, client.Home, "top", twenty))
	}},
	{"user-search", func(ctx context.Context, a asker) error { return failure(a.admin.FindUsers(ctx, "reader-1", twenty)) }},
}

// BenchmarkTenTimes compares what requests cost on a store of 2,000 users and 100,000 messages, on one
// with ten times the messages, and on one with ten times both. The last is asked by 2,000 of its users,
// and then by all, which also spreads the requests over ten times the rows. They take turns, and medians count.
func BenchmarkTenTimes(b *testing.B) {
	small, long, wide := stock(b, 2000, 50), stock(b, 2000, 500), stock(b, 20_000, 50)
	cases := []struct {
		name   string
		store  stocked
		askers int
	}{{"base", small, 2000}, {"messages", long, 2000}, {"users", wide, 2000}, {"askers", wide, 20_000}}
	for b.Loop() {
		for _, request := range measuredRequests {
			costs := make([][]float64, len(cases))
			for range 5 {
				for i, c := range cases {
					costs[i] = append(costs[i], c.store.cost(b, c.askers, request.do))
				}
			}
			median := func(i int) float64 { return slices.Sorted(slices.Values(costs[i]))[len(costs[i])/2] }
			b.ReportMetric(median(0), request.name+"-µs")
			for i := 1; i < len(cases); i++ {
				b.ReportMetric(median(i)/median(0), request.name+"-"+cases[i].name+"-ratio")
			}
		}
	}
	b.ReportMetric(0, "ns/op")
}

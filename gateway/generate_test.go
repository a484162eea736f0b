package gateway_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/openapi"
)

var generate = flag.Bool("generate", false, "write the generated files")

func TestGeneratedFilesAreFresh(t *testing.T) {
	t.Parallel()
	files, err := openapi.Generate(append(gateway.OwnOperations(), startWhole(t).Operations()...))
	check(t, err)
	for name, want := range files {
		path := filepath.Join("..", name)
		if *generate {
			check(t, os.WriteFile(path, want, 0o644))
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale: run make generate", name)
		}
	}
}

func TestNewOperationsAndFieldsReachTheGoClient(t *testing.T) {
	t.Parallel()
	type vote struct {
		Poll     string   `json:"poll"`
		ClientID *string  `json:"client_id"`
		Choices  []uint64 `json:"choices" doc:"Counted from 1."`
	}
	type tally struct {
		ClosesAt api.Time `json:"closes_at"`
	}
	type withReasons struct {
		User    string   `json:"user"`
		Reasons []string `json:"reasons"`
	}
	type friend struct {
		withReasons
		State string `json:"state"`
	}
	table := append(gateway.OwnOperations(), startWhole(t).Operations()...)
	for i, op := range table {
		switch op.Name {
		case "block.add":
			table[i] = op.Takes(withReasons{})
		case "friend.add":
			table[i] = op.Returns(friend{})
		}
	}
	voting := api.Operation{Name: "poll.vote", Route: "POST /v1/polls/{poll}/votes"}
	files, err := openapi.Generate(append(table, voting.Takes(vote{}).Returns(tally{}).Doc("Vote in a poll.")))
	check(t, err)
	source := strings.Join(strings.Fields(string(files["client/operations.go"])+string(files["client/types.go"])), " ")
	for _, want := range []string{
		"// PollVote calls poll.vote: vote in a poll. func (c *Client) PollVote(ctx context.Context, request PollVoteRequest) (PollVoteResult, error) {",
		`operation{name: "poll.vote", method: "POST", path: "/v1/polls/{poll}/votes"} request.ClientID = orNewID(request.ClientID)`,
		"ClientID string `json:\"client_id,omitzero\"` // Counted from 1. Choices []int64 `json:\"choices,omitempty\"`",
		"type PollVoteResult struct { ClosesAt time.Time `json:\"closes_at,omitzero\"` }",
		// A released signature stays, beside one that has room for the field.
		"Block(ctx context.Context, user string) error",
		"BlockAdd(ctx context.Context, request BlockAddRequest) error",
		// Friend was released as comparable, which a slice would end.
		"Reasons *[]string `json:\"reasons\"`",
	} {
		if !strings.Contains(source, want) {
			t.Errorf("the Go client lacks %s", want)
		}
	}
}

package control

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// DefaultActionRetention is how long an action is kept, unless another time is given.
const DefaultActionRetention = 90 * 24 * time.Hour

const (
	actionsKey = "admin"
	// recordTimeout is how long an answer waits for its record. A store in trouble must not hold up a ban.
	recordTimeout = 2 * time.Second
	maxFieldBytes = 1 << 10
	maxFields     = 32
)

// unrecorded is the minting of tokens, and the reads that programs poll and that show no user's data.
var unrecorded = []string{
	mintToken, ownKey, "admin.action.list", "admin.status", "admin.parked.list", "admin.notice.get", "admin.webhook.list", "metrics",
	"admin.notice.list", "admin.job.list",
}

// keptFields hold IDs, times and settings. Any other may hold what a person wrote or is called, which must not
// outlive its deletion here, so a field that is new is left out until it is listed.
var keptFields = []string{
	"user", "conv", "post", "comment", "id", "file", "key", "tag", "members", "add", "remove", "audience",
	"role", "ops", "state", "settings", "feed_mode", "score", "create", "column", "banned_until", "send_at", "expires_at",
}

// storedAction is an action as it is stored.
type storedAction struct {
	Op     string       `json:"op" doc:"The route's operationId."`
	By     string       `json:"by" doc:"The key's name, which is admin for --admin-key."`
	Method string       `json:"method"`
	Path   string       `json:"path"`
	Fields api.Custom   `json:"fields" doc:"The request's. All but IDs, numbers, times and settings, and any value over 1 KiB, reads as …"`
	Error  problem.Code `json:"error,omitzero" doc:"The code that it failed with."`
}

type action struct {
	ID timeline.ID `json:"id"`
	At api.Time    `json:"at" is:"required"`
	storedAction
}

func (action) Schema() api.Schema { return api.Schema{Name: "Action"} }

// Actions records what is done with the admin key. A nil *Actions records nothing.
type Actions struct {
	log      *zap.Logger
	timeline *timeline.Timelines[storedAction]
}

// NewActions declares the record, before the DB starts. A retention of 0 keeps it for good.
func NewActions(db *timeline.DB, retention time.Duration) *Actions {
	kind := timeline.Kind[storedAction]{Name: "adminactions", Author: timeline.Nobody[storedAction], Retention: retention}
	return &Actions{db.Log(), timeline.Declare(db, kind)}
}

// Operations returns the record's row of the gateway's table.
func (a *Actions) Operations() []api.Operation {
	return []api.Operation{
		api.Admin("GET /v1/admin/actions", a.list).ID("admin.action.list").
			Doc("List what was done with the admin keys, newest first."),
	}
}

func (a *Actions) list(ctx context.Context, r *api.Page) (api.List[action], error) {
	page, err := a.timeline.Page(ctx, actionsKey, timeline.Query{Cursor: r.Cursor, Limit: r.Size(), NewestFirst: true})
	list := api.List[action]{NextCursor: page.Next, HasMore: page.More}
	for _, e := range page.Events {
		e.Value.Fields = fieldsOf(e.Value.Op, e.Value.Fields) // a stored action may hold more fields than are shown
		e.Value.By = cmp.Or(e.Value.By, mainKey)
		list.Items = append(list.Items, action{e.ID, api.TimeOf(e.ID.Time()), e.Value})
	}
	return list, err
}

// Record notes a request that has been run, if it is an action. What cannot be stored is logged instead.
func (a *Actions) Record(r *http.Request, op *api.Operation, caller api.Caller, request any, failure error) {
	if a == nil || !caller.Admin || caller.User != "" || op.Access == api.ForAnyone || slices.Contains(unrecorded, session.NameOf(op)) {
		return
	}
	path := r.URL.EscapedPath()
	d := storedAction{Op: cmp.Or(session.NameOf(op), op.Route), Method: r.Method, Path: path[:min(len(path), maxFieldBytes)], Fields: fieldsOf(session.NameOf(op), request)}
	if caller.Key != nil {
		d.By = caller.Key.Name
	}
	if failure != nil {
		d.Error = problem.From(failure).Code
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), recordTimeout)
	defer cancel()
	if _, err := a.timeline.Append(ctx, actionsKey, "", d); err != nil {
		a.log.Warn("an admin action may not have been recorded",
			zap.String("by", cmp.Or(d.By, mainKey)), zap.String("method", d.Method), zap.String("path", d.Path), zap.ByteString("fields", d.Fields), zap.String("outcome", string(d.Error)), zap.Error(err))
	}
}

// fieldsOf returns nothing for a request that cannot be written as JSON.
func fieldsOf(op string, request any) api.Custom {
	var fields map[string]jsontext.Value
	text, err := json.Marshal(request, json.OmitZeroStructFields(true))
	if err != nil || json.Unmarshal(text, &fields) != nil {
		return nil
	}
	for name, value := range fields {
		kept := slices.Contains(keptFields, name) || op == "admin.key.create" // a key's name is no person's
		if len(fields) > maxFields || len(name) > api.MaxIDBytes {            // only a query can have such
			delete(fields, name)
		} else if len(value) > maxFieldBytes || mayHoldText(value) && !kept {
			fields[name] = jsontext.Value(`"…"`)
		}
	}
	text, _ = json.Marshal(fields, json.Deterministic(true)) // they were JSON a moment ago
	return text
}

func mayHoldText(value jsontext.Value) bool {
	return value.Kind() == '"' || value.Kind() == '{' || value.Kind() == '['
}

package control

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// mainKey is what the record of actions calls --admin-key.
	mainKey = "admin"
	maxKeys = 200
	// noteUseEvery is how exact last_used_at is, since each change of it is a commit.
	noteUseEvery = time.Minute
	// storeTimeout is how long a request with a named key waits for a store in trouble.
	storeTimeout = 2 * time.Second
	// revocationTopic carries the hash of each key with the role metrics that is revoked.
	revocationTopic = "revoked-keys"
)

// A key is "imkey_NAME_SECRET", so that its row can be found, and a scanner can spot one that has leaked.
var keyPattern = regexp.MustCompile(`^imkey_([\w.-]{1,64})_[A-Z2-7]+$`)

var keysOwner = timeline.NewOwner("adminkeys")

func keyRows() timeline.Partition { return keysOwner.Home() }

type keyName struct {
	Name string `json:"name" is:"required" pattern:"^[\\w-][\\w.-]{0,63}$"`
}

type keyRequest struct {
	keyName
	Role string   `json:"role,omitzero" is:"enum=metrics|support|broadcast|tokens"`
	Ops  []string `json:"ops,omitzero" is:"id,max=200" doc:"All that the key may call: IDs of admin operations, prefix.*, or read."`
}

func (keyRequest) Schema() api.Schema { return api.Schema{OneOf: []string{"role", "ops"}} }

type keyItem struct {
	Name       string   `json:"name"`
	Role       string   `json:"role" doc:"Empty for a key that was given ops."`
	Ops        []string `json:"ops" doc:"The entries that it was given, or those of its role."`
	CreatedAt  api.Time `json:"created_at" is:"required"`
	LastUsedAt api.Time `json:"last_used_at" doc:"To within a minute."`
}

func (keyItem) Schema() api.Schema { return api.Schema{Name: "AdminKey"} }

type newKey struct {
	keyItem
	Key string `json:"key" doc:"It is shown this once."`
}

func (newKey) Schema() api.Schema { return api.Schema{Name: "NewAdminKey"} }

type storedKey struct {
	keyItem
	Hash    []byte                 `json:"hash"`
	Unknown timeline.UnknownFields `json:",embed"`
}

// shown gives a role's entries as this version has them.
func (k keyItem) shown() keyItem {
	if k.Role != "" {
		k.Ops = roles[k.Role]
	}
	return k
}

// Keys are the admin keys that have a name and limited rights.
type Keys struct {
	db              *timeline.DB
	table           func() []api.Operation
	create          *timeline.Command[storedKey, api.Empty]
	remove, noteUse *timeline.Command[string, api.Empty]
	// monitors holds, by hash, the *storedKey of each key with the role metrics that this node has seen in use.
	// That of a revoked one is nil, so that a read which began earlier cannot put it back.
	monitors sync.Map
}

// NewKeys defines the commands, before the DB starts. table returns every operation, once the server has started.
func NewKeys(ctx context.Context, db *timeline.DB, table func() []api.Operation) *Keys {
	plan := timeline.Plan{Slot: keysOwner.Slot()}
	byName := func(*string) timeline.Plan { return plan }
	k := &Keys{
		db: db, table: table,
		create:  timeline.Define(db, "key.create", func(*storedKey) timeline.Plan { return plan }, runCreateKey),
		remove:  timeline.Define(db, "key.delete", timeline.Freeing(byName), runDeleteKey),
		noteUse: timeline.Define(db, "key.used", byName, runNoteUse),
	}
	db.Hub().Subscribe(ctx, revocationTopic, k)
	return k
}

// Receive implements bus.Listener.
func (k *Keys) Receive(m bus.Message) { k.monitors.Store(string(m.Data), (*storedKey)(nil)) }

// Missed implements bus.Listener. It forgets nothing, since hints are lost when the store goes away too.
// A key's next use while the store answers makes up for a lost one.
func (*Keys) Missed() {}

// Operations returns the keys' rows of the gateway's table.
func (k *Keys) Operations() []api.Operation {
	return []api.Operation{
		api.Admin("POST /v1/admin/keys", k.createKey).ID("admin.key.create").Doc("Make an admin key with a role, or with a list of operations."),
		api.Admin("GET /v1/admin/keys", k.listKeys).ID("admin.key.list").Doc("List the named keys."),
		api.Admin("DELETE /v1/admin/keys/{name}", k.deleteKey).ID("admin.key.delete").Doc("Revoke a key, on every node at once."),
		api.Op("", "GET /v1/admin/me", k.describeOwn).For(api.ForAdmin).ID(ownKey).Doc("Show what the caller's key may do. Any key may call it."),
	}
}

func (k *Keys) createKey(ctx context.Context, r *keyRequest) (newKey, error) {
	if strings.EqualFold(r.Name, mainKey) {
		return newKey{}, problem.At("name", problem.Invalid.Errorf("the name %s is reserved", mainKey))
	}
	if r.Role == "" && len(r.Ops) == 0 {
		return newKey{}, problem.At("ops", problem.Invalid.Errorf("ops must have an entry"))
	}
	for _, entry := range r.Ops {
		if len(callableWith(k.table(), entry)) == 0 {
			return newKey{}, problem.At("ops", problem.Invalid.Errorf("ops: %s matches no operation that a named key may call", api.Quote(entry)))
		}
	}
	secret := "imkey_" + r.Name + "_" + rand.Text()
	made := storedKey{keyItem: keyItem{Name: r.Name, Role: r.Role, Ops: r.Ops, CreatedAt: api.TimeOf(time.Now())}, Hash: hashOf(secret)}
	_, err := k.create.Do(ctx, &made)
	return newKey{made.shown(), secret}, err
}

// hashOf needs no salt and no stretching, since a key is random.
func hashOf(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func runCreateKey(tx *timeline.Tx, made *storedKey) (api.Empty, error) {
	existing, exists := timeline.GetJSON[storedKey](tx, keyRows().Key(made.Name))
	switch {
	case exists && slices.Equal(existing.Hash, made.Hash): // the same command, forwarded again
	case exists:
		return api.Empty{}, problem.At("name", problem.Conflict.Errorf("there is a key named %s already", api.Quote(made.Name)))
	case len(tx.Scan(keyRows().Prefix("", maxKeys))) == maxKeys:
		return api.Empty{}, problem.Invalid.Errorf("there may be at most %d keys", maxKeys)
	default:
		timeline.PutJSON(tx, keyRows().Key(made.Name), made)
	}
	return api.Empty{}, nil
}

func (k *Keys) listKeys(ctx context.Context, p *api.Page) (api.List[keyItem], error) {
	return timeline.Read(ctx, k.db, func(v *timeline.View) (api.List[keyItem], error) {
		return api.Rows(v, api.CursorsOf[string]("keys"), *p, keyRows(), func(row timeline.Row) (keyItem, int) {
			return timeline.DecodeJSON[storedKey](v, row.Value).shown(), len(row.Value)
		})
	})
}

func (k *Keys) deleteKey(ctx context.Context, r *keyName) (api.Empty, error) {
	return k.remove.Do(ctx, &r.Name)
}

func runDeleteKey(tx *timeline.Tx, name *string) (api.Empty, error) {
	row := tx.Get(keyRows().Key(*name))
	if row == nil {
		return api.Empty{}, problem.NotFound.Errorf("there is no key named %s", api.Quote(*name))
	}
	tx.Delete(keyRows().Key(*name))
	if revoked := (storedKey{}); json.Unmarshal(row, &revoked) == nil && revoked.Role == metricsRole { // a damaged one can be deleted too
		tx.Publish(bus.Message{Topic: revocationTopic, Kind: bus.Recheck, Data: revoked.Hash})
	}
	return api.Empty{}, nil
}

func runNoteUse(tx *timeline.Tx, name *string) (api.Empty, error) {
	if stored, exists := timeline.GetJSON[storedKey](tx, keyRows().Key(*name)); exists {
		stored.LastUsedAt = api.TimeOf(tx.Now())
		timeline.PutJSON(tx, keyRows().Key(*name), stored)
	}
	return api.Empty{}, nil
}

// Find returns the named key that a bearer token is, or nil. It reads the store each time, so that a revocation
// holds at once. A nil *Keys has none.
func (k *Keys) Find(ctx context.Context, token string) (*api.Key, error) {
	parts := keyPattern.FindStringSubmatch(token)
	if k == nil || parts == nil {
		return nil, nil
	}
	name := parts[1]
	stored, err := k.read(ctx, name, hashOf(token))
	if err != nil || stored == nil {
		return nil, err
	}
	if time.Since(stored.LastUsedAt.Time()) > noteUseEvery {
		k.noteUse.Bind(&name)(ctx, func(any, error) {}) // the request goes on whether or not its use can be stored
	}
	return &api.Key{Name: name, Role: stored.Role, Ops: stored.shown().Ops}, nil
}

// read goes by memory for a key with the role metrics while the store is away, which is when it is needed most.
// Such a key sees no user's data.
func (k *Keys) read(ctx context.Context, name string, hash []byte) (*storedKey, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := timeline.Read(ctx, k.db, func(v *timeline.View) (*storedKey, error) {
		if stored, _ := timeline.GetJSON[*storedKey](v, keyRows().Key(name)); stored != nil && subtle.ConstantTimeCompare(stored.Hash, hash) == 1 {
			return stored, nil
		}
		return nil, nil
	})
	switch remembered, known := k.monitors.Load(string(hash)); {
	case err != nil && known:
		return remembered.(*storedKey), nil
	case err == nil && stored != nil && stored.Role == metricsRole:
		k.monitors.LoadOrStore(string(hash), stored)
	case err == nil && known:
		k.Receive(bus.Message{Data: hash})
	}
	return stored, err
}

// Rules returns what imserver check knows of keys.
func (k *Keys) Rules() check.Rules {
	return check.Rules{Reconcile: func(_ timeline.Source, key timeline.Key, value []byte) []check.Finding {
		if key.Partition != keyRows() || json.Unmarshal(value, new(storedKey)) == nil {
			return nil
		}
		return check.Lost(keysOwner, func(tx *timeline.Tx) { tx.Delete(key) }, "the admin key %s is damaged", api.Quote(key.Row))
	}}
}

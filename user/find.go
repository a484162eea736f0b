package user

import (
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// catchUpFor is how long a search works on an index that is behind, before it makes do.
const catchUpFor = 2 * time.Second

type findRequest struct {
	Q    string `json:"q" is:"max=1024" doc:"The start of an ID or a name, in any case."`
	Team string `json:"team" is:"id" doc:"Lists only this team's users, in whom q matches as it does in user.search."`
	api.Page
}

type accountPage struct {
	api.List[adminProfile]
	Indexing bool `json:"indexing,omitzero" doc:"Some users may be missing, as just after an upgrade or a large import."`
}

// Rebuild returns the step that brings every user to the index. It is called before the DB starts.
func (p *Profiles) Rebuild() timeline.Visitor {
	return timeline.Derive(p.db, "user.announce", account.IsUnannounced, func(tx *timeline.Tx, key timeline.Key, _ []byte) {
		a, _ := account.Get(tx, key.Row)
		naming := account.NamingOf(tx, key.Row, a)
		naming.New = true
		account.Namings(tx.Shard()).Append(tx, naming)
	})
}

// awaitIndex brings the index up to date, and reports whether it had to make do.
func (p *Profiles) awaitIndex(ctx context.Context) (behind bool) {
	briefly, cancel := context.WithTimeout(ctx, catchUpFor)
	defer cancel()
	return p.index.catchUp(briefly) != nil // KeepIndex logs a failure that lasts
}

func (p *Profiles) findInTeam(ctx context.Context, r *findRequest) (page accountPage, _ error) {
	page.Indexing = p.awaitIndex(ctx)
	list, err := p.readDirectory(ctx, "", (*directoryRequest)(r))
	page.NextCursor, page.HasMore = list.NextCursor, list.HasMore
	for _, user := range list.Items {
		page.Items = append(page.Items, p.asAdmin(user))
	}
	return page, err
}

func (p *Profiles) find(ctx context.Context, r *findRequest) (page accountPage, _ error) {
	if r.Team != "" {
		return p.findInTeam(ctx, r)
	}
	cursors := api.CursorsOf[string]("accounts", termOf(r.Q))
	passed, err := cursors.Parse(r.Cursor)
	if err != nil {
		return page, err
	}
	rebuilt, err := p.db.AwaitRebuilt(ctx, catchUpFor)
	if err != nil {
		return page, err
	}
	page.Indexing = p.awaitIndex(ctx) || !rebuilt

	entries, err := timeline.Read(ctx, p.db, func(v *timeline.View) (entries []string, _ error) {
		entries, passed, page.HasMore = search(v, r.Q, passed, r.Size())
		return entries, nil
	})
	if err != nil {
		return page, err
	}
	users := make([]string, len(entries))
	for i, entry := range entries {
		users[i] = userOfEntry(entry)
	}
	found, through, err := p.read(ctx, "", users)
	if err != nil {
		return page, err
	}
	if through < len(entries) {
		passed, page.HasMore = entries[through-1], true
	}
	for _, user := range found {
		// An index that is behind may still have an old name.
		if slices.ContainsFunc(entriesOf(user.ID, user.Name), func(entry string) bool { return slices.Contains(entries, entry) }) {
			page.Items = append(page.Items, p.asAdmin(user))
		}
	}
	page.NextCursor = cursors.At(passed)
	return page, nil
}

package pebble

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

const secret = "a secret text"

// holders returns the files that have the secret. Tables are compressed, so they are also read row by row.
func (p *patient) holders(store *Store) (names []string) {
	for name, content := range p.files(store.dir) {
		if strings.HasSuffix(name, tableSuffix) {
			table, err := store.openTable(name)
			testenv.Must(p, err)
			for e := range readTable(table) {
				if strings.Contains(string(e.value), secret) {
					content = secret
				}
			}
			testenv.Must(p, table.Close())
		}
		if strings.Contains(content, secret) {
			names = append(names, name)
		}
	}
	return names
}

func (p *patient) put(store *Store, value []byte) {
	journal, err := store.Claim(p.Context(), 0)
	testenv.Must(p, err)
	testenv.Must(p, journal.Commit(p.Context(), []timeline.Write{{Key: timeline.NewOwner("the secret's owner").Key("row"), Value: value}}))
	delete(p.rows, "row")
	if value != nil {
		p.rows["row"] = string(value)
	}
}

func TestWhatIsDeletedLeavesTheFilesWithinADay(t *testing.T) {
	compact := func(p *patient, s *Store) { testenv.Must(p, s.db.Compact(p.Context(), nil, []byte{0xff}, false)) }
	for name, remove := range map[string]func(*patient, *Store){
		"in the log": func(p *patient, s *Store) { p.put(s, nil) },
		"in a table": func(p *patient, s *Store) { compact(p, s); p.put(s, nil) },
		"in the tail of a reused log": func(p *patient, s *Store) {
			p.put(s, nil)
			for range 3 {
				testenv.Must(p, s.flush(p.Context()))
			}
		},
		"replaced during a read": func(p *patient, s *Store) {
			reading, err := s.acquire()
			testenv.Must(p, err)
			p.put(s, []byte("edited"))
			compact(p, s)
			reading.release()
		},
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restarts ", restarts), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := &patient{t, vfs.NewCrashableMem(), map[string]string{}, rand.New(rand.NewPCG(1, 0))}
					store := p.open()
					p.write(store, 200)
					p.put(store, []byte(secret))
					remove(p, store)
					synctest.Wait()
					if len(p.holders(store)) == 0 {
						t.Error("no file had the secret to begin with")
					}
					testenv.Must(t, store.notePurge(time.Now().Add(-12*time.Hour+5*time.Minute))) // a whole wait would take seconds
					for range 2 {
						time.Sleep(6 * time.Minute)
						if restarts {
							testenv.Must(t, store.Close())
							store = p.open()
						}
					}
					time.Sleep(2 * time.Minute)
					if left := p.holders(store); len(left) > 0 {
						t.Errorf("the secret is still in %v", left)
					}
					testenv.Must(t, store.Close())
					if wrong := p.wrongRows(); wrong > 0 {
						t.Errorf("%d rows are wrong", wrong)
					}
				})
			})
		}
	}
}

func TestAPurgeBesideCommitsLosesNothingAtAPowerCut(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	for range 5 {
		store, purged := p.open(), make(chan error)
		go func() { purged <- store.purge(t.Context()) }()
		p.write(store, 1+p.random.IntN(1000))
		testenv.Must(t, errors.Join(syncDir(p.fs, "/"), syncDir(p.fs, "/data"), store.writeMark()))
		p.fs = p.fs.CrashClone(vfs.CrashCloneCfg{})
		testenv.Must(t, errors.Join(<-purged, store.Close()))
		if wrong := p.wrongRows(); wrong > 0 {
			t.Fatalf("%d rows are wrong", wrong)
		}
	}
}

package pebble

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
)

// ErrDamaged marks the refusal of a store whose files are damaged. Salvage keeps what can be read of it.
var ErrDamaged = timeline.ErrDamaged

const (
	tableSuffix = ".sst"
	logSuffix   = ".log"
	wayOut      = "restore a backup, or keep all that can be read with imserver check --repair --accept-loss"
)

// isObstacle reports whether an error keeps files from being read, and says nothing of what is in them.
func isObstacle(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// damage words a fault in the store's files.
func damage(fault error) error {
	if isObstacle(fault) {
		return fault
	}
	return fmt.Errorf("%w: %s. No file was changed: %s", ErrDamaged, strings.ReplaceAll(fault.Error(), "\n", "; "), wayOut)
}

// metDamage lets the read fail, where Pebble would end the process.
func (s *Store) metDamage(info pebble.DataCorruptionInfo) {
	if _, logged := s.damaged.LoadOrStore(info.Path, true); !logged {
		s.log.Error("a table is damaged, and whatever needs that part of it fails: stop the server, and "+wayOut, zap.String("file", info.Path))
	}
}

// readError marks a read that met damage.
func readError(err error) error {
	if err == nil {
		return nil
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return fmt.Errorf("%w: a part of %s cannot be read: %s", ErrDamaged, info.Path, wayOut)
	}
	return err
}

// inspect returns the store open for reading only, or nil if there is none yet. It changes no file.
func (s *Store) inspect(verify bool) (*pebble.DB, error) {
	names, err := s.fs.List(s.dir)
	if err != nil {
		return nil, err
	}
	found, err := pebble.Peek(s.dir, s.fs)
	switch {
	case err != nil:
		return nil, damage(err)
	case !found.Exists && slices.ContainsFunc(names, followsCreation):
		return nil, damage(errors.New("its file marker.manifest.* is missing"))
	case !found.Exists:
		return nil, nil
	}
	// Pebble stops reading a manifest where it is broken, since a power cut may tear its end.
	if slices.Contains(names, stoppedFile) && !s.isWhole(found.ManifestFilename) {
		return nil, damage(fmt.Errorf("%s is missing, cut short or corrupt", s.fs.PathBase(found.ManifestFilename)))
	}
	db, err := s.openForReading()
	if err != nil {
		return nil, damage(err)
	}
	if err := s.inspectTables(db, names, verify); err != nil {
		return nil, errors.Join(damage(err), db.Close())
	}
	if err := s.inspectLogs(found.ManifestFilename); err != nil {
		return nil, errors.Join(damage(err), db.Close())
	}
	if _, err := formatOf(db); err != nil {
		return nil, errors.Join(readError(err), db.Close())
	}
	return db, nil
}

// followsCreation reports whether a file shows that the store was once complete.
func followsCreation(name string) bool {
	return strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, logSuffix) || name == stoppedFile
}

func (s *Store) openForReading() (*pebble.DB, error) {
	options := s.options()
	options.ReadOnly = true
	return pebble.Open(s.dir, options)
}

func (s *Store) isWhole(manifest string) bool { return s.readManifest(manifest, func([]byte) {}) }

// readManifest shows each edit up to any damage, and reports whether there was none.
func (s *Store) readManifest(manifest string, visit func(edit []byte)) bool {
	file, err := s.fs.Open(manifest)
	if err != nil {
		return isObstacle(err) // which opening the store reports
	}
	defer file.Close()
	records := record.NewReader(file, 0)
	for count := 0; ; count++ {
		next, err := records.Next()
		if err != nil {
			return errors.Is(err, io.EOF) && count > 0
		}
		edit, err := io.ReadAll(next)
		if err != nil {
			return false
		}
		visit(edit)
	}
}

func (s *Store) inspectTables(db *pebble.DB, names []string, verify bool) error {
	listed, forgotten, err := s.tablesInUse(db, names)
	if err != nil {
		return err
	}
	if len(forgotten) > 0 {
		return fmt.Errorf("its MANIFEST has lost track of %d tables, such as %s, which hold data that is nowhere else", len(forgotten), slices.Min(forgotten))
	}
	if verify {
		return s.verifyTables(listed)
	}
	return nil
}

func (s *Store) verifyTables(names []string) (faults error) {
	for _, name := range names {
		table, err := s.openTable(name)
		if err == nil {
			err = errors.Join(table.ValidateBlockChecksums(), table.Close())
		}
		if isObstacle(err) {
			return err
		} else if err != nil {
			faults = errors.Join(faults, fmt.Errorf("a part of %s cannot be read", name))
		}
	}
	return faults
}

// tablesInUse returns the tables that the manifest lists, and those that it should. A crash leaves
// others, but they are either older than a listed one, or hold only what listed tables and logs do.
func (s *Store) tablesInUse(db *pebble.DB, names []string) (listed, forgotten []string, err error) {
	levels, err := db.SSTables()
	if err != nil {
		return nil, nil, err
	}
	newest := ""
	var unflushed pebble.SeqNum // no listed table has this write, or a later one
	for _, table := range slices.Concat(levels...) {
		name := table.BackingSSTNum.String() + tableSuffix
		listed, unflushed = append(listed, name), max(unflushed, table.LargestSeqNum+1)
		if madeAfter(name, newest) {
			newest = name
		}
	}
	later := slices.DeleteFunc(tablesAmong(names), func(name string) bool { return !madeAfter(name, newest) })
	if len(later) == 0 {
		return listed, nil, nil
	}
	tables, openErr := s.openTables(later)
	defer closeTables(tables)
	logs, err := s.readLogs(false)
	for name, table := range tables {
		for e := range readTable(table) {
			if e.seq >= unflushed && !slices.ContainsFunc(logs, func(l logged) bool { return l.first <= e.seq && e.seq < l.end }) {
				forgotten = append(forgotten, name)
				break
			}
		}
	}
	return listed, forgotten, errors.Join(openErr, err)
}

func tablesAmong(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return !strings.HasSuffix(name, tableSuffix) })
}

// madeAfter compares the numbers that two tables are named by.
func madeAfter(a, b string) bool { return len(a) > len(b) || len(a) == len(b) && a > b }

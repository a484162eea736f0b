package bleve

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/test/testenv"
)

func TestADeletedDocumentLeavesTheFilesOfAQuietIndex(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	x := New(Options{Dir: dir, Shards: 1, CheckRoom: func() error { return nil }, Log: zap.NewNop()})
	defer x.Close()
	testenv.Must(t, x.Reset(ctx, 0))
	batch := words.Batch{Checkpoint: []byte("here")}
	for i := range 100 {
		batch.Put = append(batch.Put, words.Document{Hit: words.Hit{Key: fmt.Sprint("document-", i, ".")}, Scope: "chat", Seq: 1, Terms: []string{fmt.Sprint("word", i)}})
	}
	testenv.Must(t, x.Apply(ctx, 0, batch))
	segments := func() []string {
		paths, err := filepath.Glob(filepath.Join(dir, "0", "*.zap"))
		testenv.Must(t, err)
		return paths
	}
	stored := func(key string) bool { // which a segment holds uncompressed
		for _, path := range segments() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(key)) {
				return true
			}
		}
		return false
	}
	for _, key := range []string{"document-7.", "document-8."} {
		testenv.Must(t, x.Apply(ctx, 0, words.Batch{Delete: []string{key}}))
		testenv.Must(t, x.purge(ctx, x.parts[0]))
		if !stored(key) {
			t.Fatal("a young segment was rewritten")
		}
		for _, path := range segments() {
			testenv.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-purgeAge)))
		}
		testenv.Eventually(t, "the purge", func() bool { return x.purge(ctx, x.parts[0]) == nil && !stored(key) })
	}
	if checkpoint, err := x.Checkpoint(ctx, 0); err != nil || string(checkpoint) != "here" || !stored("document-9.") {
		t.Fatalf("more was lost: the checkpoint is %q, %v", checkpoint, err)
	}
}

package timeline

import (
	"testing"
	"time"
)

func TestACommitClosesOnceItsCommandsHaveRunLong(t *testing.T) {
	slow := accepted{task: &localTask{body: func(*Tx) error { time.Sleep(maxRunTime + time.Millisecond); return nil }}}
	db := &DB{}
	w := &writer{db: db, group: []accepted{slow, slow, slow}, tx: Tx{db: db, cache: newCache(1), mint: newMint(0)}}
	if ran := w.run(t.Context(), t.Context()); len(ran) != 1 {
		t.Fatalf("%d slow commands shared a commit", len(ran))
	}
}

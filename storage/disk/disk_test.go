package disk_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/test/testenv"
)

func TestAnUploadTooNewForAStartIsRemovedLater(t *testing.T) {
	dir := disk.Dir(t.TempDir())
	testenv.Must(t, dir.Prepare())
	partial := filepath.Join(string(dir), "partial", "123")
	synctest.Test(t, func(t *testing.T) {
		testenv.Must(t, os.WriteFile(partial, nil, 0o600))
		testenv.Must(t, os.Chtimes(partial, time.Now(), time.Now()))
		testenv.Must(t, dir.Prepare())
		defer dir.StartTidying()()
		for _, kept := range []bool{true, false} {
			time.Sleep(50 * time.Minute)
			if _, err := os.Stat(partial); (err == nil) != kept {
				t.Fatalf("kept should be %v: %v", kept, err)
			}
		}
	})
}

func TestRemovingABlobRemovesWhatAKillLeftOfIt(t *testing.T) {
	dir, killed := disk.Dir(t.TempDir()), disk.Dir(t.TempDir())
	content, sender := io.Pipe()
	go func() {
		_, _ = sender.Write([]byte("secret"))
		_ = sender.CloseWithError(os.CopyFS(string(killed), os.DirFS(string(dir))))
	}()
	_, err := dir.Put(t.Context(), "name", content)
	testenv.Must(t, err)
	for _, want := range []int{1, 0} {
		if left, err := os.ReadDir(filepath.Join(string(killed), "partial")); err != nil || len(left) != want {
			t.Fatalf("%d partial files, want %d: %v", len(left), want, err)
		}
		testenv.Must(t, killed.Remove(t.Context(), "name"))
	}
}

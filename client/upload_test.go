package client_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

func TestAnUploadTakesItsOptions(t *testing.T) {
	w := newWorld(t)
	alice := client.New(w.server.URL, w.admin.Tokens("alice"))
	photo, err := os.ReadFile("../files/internal/location/testdata/sample.jpg")
	w.check(err)
	upload := func(options client.UploadOptions) (client.Attachment, error) {
		return alice.UploadWith(w.ctx, "a.jpg", "image/jpeg", bytes.NewReader(photo), options)
	}
	isWhole := func(file client.Attachment) (bool, error) {
		body, err := alice.Download(w.ctx, file.URL)
		if err != nil {
			return false, err
		}
		content, err := io.ReadAll(body)
		return bytes.Equal(content, photo), errors.Join(err, body.Close())
	}

	kept, err := upload(client.UploadOptions{Keep: true, Original: true})
	w.check(err)
	attached, err := upload(client.UploadOptions{Attached: true})
	w.check(err)
	if whole, err := isWhole(attached); whole || err != nil {
		t.Errorf("without Original, it kept its position: %t, %v", whole, err)
	}
	sent, err := alice.Send(w.ctx, client.Draft{To: "alice", Attachments: []client.Attachment{kept, attached}})
	w.check(err)
	_, err = alice.Recall(w.ctx, sent.Conv, sent.Seq)
	w.check(err)
	testenv.Eventually(t, "the file to go with its message", func() bool {
		_, err := isWhole(attached)
		return errors.Is(err, client.ErrNotFound)
	})
	if whole, err := isWhole(kept); !whole {
		t.Errorf("with Keep and Original, it changed or went: %v", err)
	}
	if _, err := upload(client.UploadOptions{Attached: true, Keep: true}); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("with Attached and Keep: %v", err)
	}
}

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/imserver/imserver/storage/lock"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const maxFile = 50 << 20

func filesIn(place string) Option { return func(c *Config) { c.Files = place } }

func uploadFile(user *Client, name, kind, content string) Value {
	user.Header.Set("Content-Type", kind)
	defer user.Header.Del("Content-Type")
	return user.Try("POST", "/v1/files?name="+url.QueryEscape(name), content)
}

// streamFile sends a body whose length the server cannot know beforehand.
func streamFile(t *testing.T, s *Server, user *Client, body io.Reader) Value {
	t.Helper()
	request, _ := http.NewRequest(http.MethodPost, s.URL+"/v1/files", body)
	request.Header.Set("Authorization", "Bearer "+user.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return Parse(t, text)
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func bytesUnder(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != lock.Name {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// checkFileLife follows files from upload to deletion. stored returns the bytes that are being kept.
func checkFileLife(t *testing.T, s *Server, stored func() int64) {
	t.Helper()
	alice, bob, anyone := s.User("alice"), s.User("bob"), otherNode(s).Bearer("")
	const name = `../照片 "1";.png`
	file := uploadFile(alice, name, "image/png", "0123456789")
	Expect(t, file, M{"name": name, "mime": "image/png", "size": 10})
	Expect(t, alice.Post("/v1/messages", M{"to": "bob", "attachments": []Value{file}}), M{"attachments": []Value{file}})
	link := file.At("url").Str()
	response, content := anyone.Raw("GET", link, nil)
	disposition, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	if string(content) != "0123456789" || response.Header.Get("Content-Type") != "image/png" || disposition != "inline" || parameters["filename"] != name {
		t.Fatalf("got %q with %v", content, response.Header)
	}
	anyone.Header.Set("Range", "bytes=3-5")
	if _, part := anyone.Raw("GET", link, nil); string(part) != "345" {
		t.Fatalf("the range is %q", part)
	}
	anyone.Header.Set("Range", "bytes=0-0"+strings.Repeat(",2-2", 99))
	if _, whole := anyone.Raw("GET", link, nil); string(whole) != "0123456789" {
		t.Fatalf("a hundred ranges gave %.80q", whole)
	}
	anyone.Header.Del("Range")
	empty := uploadFile(bob, "", "", "").At("url").Str()
	if response, content := anyone.Raw("GET", empty, nil); response.StatusCode != http.StatusOK || len(content) > 0 {
		t.Fatalf("the empty file is %s: %q", response.Status, content)
	}

	anyone.Fails("unauthorized", "POST", "/v1/files", "x")
	anyone.Fails("not_found", "GET", "/v1/files/..%2Fadmin-key", nil)
	bob.Fails("forbidden", "DELETE", link, nil)
	alice.Do("DELETE", link, nil)
	s.Admin().Do("DELETE", empty, nil)
	anyone.Fails("not_found", "GET", link, nil)
	anyone.Fails("not_found", "GET", empty, nil)
	testenv.Eventually(t, "the bytes to go", func() bool { return stored() == 0 })
}

// checkLargestFile takes the size on disk of a body that is on its way, and of what is stored.
func checkLargestFile(t *testing.T, s *Server, spooled, stored func() int64) {
	t.Helper()
	alice := s.User("alice")
	Expect(t, streamFile(t, s, alice, noise(maxFile+1)), M{"error": M{"code": "too_large", "message": "a file may be at most 50 MiB"}})
	if kept := stored(); kept != 0 {
		t.Fatalf("a refused file left %d bytes", kept)
	}
	sent, got := sha256.New(), sha256.New()
	rest, end := io.Pipe()
	answer := make(chan Value, 1)
	go func() { answer <- streamFile(t, s, alice, io.TeeReader(io.MultiReader(noise(maxFile), rest), sent)) }()
	testenv.Eventually(t, "the body to be on disk before it has ended", func() bool { return spooled() > maxFile-1<<20 })
	_ = end.Close()
	file := <-answer
	Expect(t, file, M{"size": maxFile})
	response, err := http.Get(s.URL + file.At("url").Str())
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(got, response.Body); err != nil || !bytes.Equal(sent.Sum(nil), got.Sum(nil)) {
		t.Fatalf("the download differs: %v", err)
	}
}

func TestFilesInADirectory(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		dir := t.TempDir()
		s.Restart(filesIn(dir))
		checkFileLife(t, s, func() int64 { return bytesUnder(dir) })
	})
}

func TestTheLargestFileIsStreamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	stored := func() int64 { return bytesUnder(dir) }
	checkLargestFile(t, Start(t, filesIn(dir)), stored, stored)
}

// largestOpenFile finds a scratch file, which is in no directory. It suits only a test that runs alone.
func largestOpenFile() (size int64) {
	descriptors, _ := filepath.Glob("/dev/fd/*")
	for _, descriptor := range descriptors {
		if info, err := os.Stat(descriptor); err == nil {
			size = max(size, info.Size())
		}
	}
	return size
}

func TestFilesOnS3(t *testing.T) {
	bucket := testenv.StartS3(t)
	address := func(secret, name string) string {
		return fmt.Sprintf("s3://%s:%s@%s/chat?endpoint=%s", testenv.S3Key, secret, name, bucket.EndpointURL())
	}
	stored := func() (total int64) {
		for object := range bucket.ListObjects(t.Context(), testenv.S3Bucket, minio.ListObjectsOptions{Prefix: "chat/", Recursive: true}) {
			if testenv.Must(t, object.Err); path.Base(object.Key) != lock.Name {
				total += object.Size
			}
		}
		return total
	}
	s := Start(t, filesIn(address(testenv.S3Secret, testenv.S3Bucket)))
	checkFileLife(t, s, stored)
	checkLargestFile(t, s, largestOpenFile, stored)
	if kept := stored(); kept != maxFile {
		t.Fatalf("the bucket holds %d bytes", kept)
	}
	for cause, place := range map[string]string{"does not exist": address(testenv.S3Secret, "missing"), "refuses this key": address("wrong", testenv.S3Bucket)} {
		config := s.Config
		config.Files, config.Test.FS = place, nil
		if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
}

func TestOnlyMediaIsServedInline(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice := s.User("alice")
	const download = "application/octet-stream attachment"
	for declared, want := range map[string]string{
		"text/html": download, "TEXT/HTML; charset=utf-8": download, "image/svg+xml": download, "Image/SVG+XML; x=y": download,
		"application/xhtml+xml": download, "text/xml": download, "video/x+xml": download, "text/javascript": download,
		"text/css": download, "image/png, text/html": download, "multipart/x-mixed-replace; boundary=x": download, "": download,
		"application/pdf": "application/pdf attachment", "text/plain; charset=utf-8": "text/plain attachment",
		"image/png": "image/png inline", "audio/ogg; codecs=opus": "audio/ogg inline", "video/mp4": "video/mp4 inline",
		"video/webm;codecs=vp8,opus": "video/webm inline", "video/mp4; codecs=avc1; codecs=mp4a": "video/mp4 inline",
		"image/png;a,text/html": "image/png inline", "text/html;a,image/png": download,
	} {
		response, _ := s.Bearer("").Raw("GET", uploadFile(alice, "", declared, "<svg><script>alert(1)</script></svg>").At("url").Str(), nil)
		header := response.Header
		if got := header.Get("Content-Type") + " " + header.Get("Content-Disposition"); got != want ||
			header.Get("X-Content-Type-Options") != "nosniff" || !strings.HasSuffix(header.Get("Content-Security-Policy"), "; sandbox") {
			t.Errorf("%q is served with %v, want %s", declared, header, want)
		}
	}
	Expect(t, uploadFile(alice, "a\r\nSet-Cookie: x", "image/png", "x"), M{"error": M{"code": "invalid"}})
	Expect(t, uploadFile(alice, "a", "multipart/form-data; boundary=x", "x"), M{"error": M{"code": "invalid"}})
}

func TestMediaThatComesWithNoTypeIsRecognised(t *testing.T) {
	t.Parallel()
	alice := Start(t).User("alice")
	const png, bytes = "\x89PNG\r\n\x1a\n", "application/octet-stream"
	for _, c := range []struct{ name, declared, content, want string }{
		{"IMG_1.HEIC", "", "x", "image/heic"},
		{"clip.webm", bytes, "x", "video/webm"},
		{"cat.jpg", "image/*", "x", "image/jpeg"},
		{"blob", "application/x-www-form-urlencoded", png, "image/png"},
		{"cat.png", "text/plain", png, "text/plain"},
		{"a.svg", "", "<svg/>", bytes},
		{"a.html", "*/*", "<html>", bytes},
	} {
		Expect(t, uploadFile(alice, c.name, c.declared, c.content), M{"name": c.name, "mime": c.want, "size": len(c.content)})
	}
}

func TestFilesAreKeptUnderTheDataAndLinkedByThePublicURL(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	s := Start(t, func(c *Config) { c.Data, c.PublicURL = data, "https://im.example/chat/" })
	link := uploadFile(s.User("alice"), "a.txt", "text/plain", "kept").At("url").Str()
	s.Restart()
	_, content := s.Bearer("").Raw("GET", "/v1/files/"+path.Base(link), nil)
	if want := "https://im.example/chat/v1/files/" + path.Base(link); link != want || string(content) != "kept" || bytesUnder(filepath.Join(data, "files")) != 4 {
		t.Fatalf("%s holds %q", link, content)
	}
}

func TestSeveralNodesRefuseUploadsWithoutAPlaceForThem(t *testing.T) {
	t.Parallel()
	if message := Start(t, Clustered(t)).User("alice").Fails("invalid", "POST", "/v1/files", "x"); !strings.Contains(message, "--files") {
		t.Fatal(message)
	}
}

package s3_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/storage/s3"
	"github.com/imserver/imserver/test/testenv"
)

type answer struct {
	status int
	code   string
}

func TestAStartFailsOnlyOnWhatTheOperatorMustChange(t *testing.T) {
	denied := answer{http.StatusForbidden, "AccessDenied"}
	missing := answer{http.StatusNotFound, "NoSuchKey"}
	for name, c := range map[string]struct {
		get, put           answer
		path, fails, warns string
	}{
		"a key for the prefix":      {get: missing},
		"one that may not list":     {get: denied, put: answer{status: http.StatusOK}},
		"one for another prefix":    {get: denied, put: denied, fails: "refuses this key"},
		"a wrong secret":            {get: answer{http.StatusForbidden, "SignatureDoesNotMatch"}, fails: "refuses this key"},
		"no bucket":                 {get: answer{http.StatusNotFound, "NoSuchBucket"}, fails: "does not exist"},
		"a redirect":                {get: answer{http.StatusMovedPermanently, "PermanentRedirect"}, fails: "?region=eu-west-1"},
		"a signature for elsewhere": {get: answer{http.StatusBadRequest, "AuthorizationHeaderMalformed"}, fails: "?region=eu-west-1"},
		"too many requests":         {get: answer{http.StatusTooManyRequests, "TooManyRequests"}, warns: "starting without"},
		"a wrong clock":             {get: answer{http.StatusForbidden, "RequestTimeTooSkewed"}, warns: "starting without"},
		"a path in the endpoint":    {get: missing, path: "/storage/v1", warns: "path in the S3 endpoint is ignored"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				a := map[string]answer{"GET": c.get, "PUT": c.put, "DELETE": {status: http.StatusNoContent}}[r.Method]
				if !strings.HasPrefix(r.URL.Path, "/chat/uploads/") {
					t.Errorf("%s %s is outside the prefix", r.Method, r.URL)
					a = denied
				}
				w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
				w.WriteHeader(a.status)
				if a.code != "" {
					_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", a.code)
				}
			}))
			defer bucket.Close()
			log, logged := observer.New(zap.WarnLevel)
			_, err := s3.Open(t.Context(), "s3://key:secret@chat/uploads?region=us-east-1&endpoint="+bucket.URL+c.path, zap.New(log))
			if (err == nil) != (c.fails == "") || err != nil && !strings.Contains(err.Error(), c.fails) {
				t.Errorf("got %v, want %q", err, c.fails)
			}
			if (logged.Len() == 0) != (c.warns == "") || logged.FilterMessageSnippet(c.warns).Len() != logged.Len() {
				t.Errorf("logged %v, want %q", logged.All(), c.warns)
			}
		})
	}
}

// versionedBucket holds one object as Amazon's does: a deletion that names no version only hides it.
type versionedBucket struct {
	versions           []string
	hidden, mayDestroy bool
}

func (b *versionedBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch version := r.URL.Query().Get("versionId"); {
	case r.Method == http.MethodDelete && version == "":
		b.hidden = true
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodDelete && b.mayDestroy:
		b.versions = slices.DeleteFunc(b.versions, func(v string) bool { return v == version })
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodHead && len(b.versions) > 0 && !b.hidden:
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("X-Amz-Version-Id", b.versions[len(b.versions)-1])
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func TestADeletionLeavesNoVersionOrSaysSo(t *testing.T) {
	for _, mayDestroy := range []bool{true, false} {
		stored := &versionedBucket{versions: []string{"first", "second"}, mayDestroy: mayDestroy}
		server := httptest.NewServer(stored)
		log, logged := observer.New(zap.ErrorLevel)
		bucket, err := s3.Open(t.Context(), "s3://key:secret@chat?region=us-east-1&endpoint="+server.URL, zap.New(log))
		testenv.Must(t, err)
		testenv.Must(t, bucket.Remove(t.Context(), "file"))
		server.Close()
		if gone := len(stored.versions) == 0; gone != mayDestroy || stored.hidden == gone || (logged.Len() == 0) != gone {
			t.Errorf("left %+v, and logged %v", stored, logged.All())
		}
	}
}

func TestNoLinkIsSignedPastARolesKey(t *testing.T) {
	for left, want := range map[time.Duration]time.Duration{6 * time.Hour: time.Hour, 45 * time.Minute: 45 * time.Minute, 10 * time.Minute: 0} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/role" {
				w.WriteHeader(http.StatusNotFound)
				return
			}
			_, _ = fmt.Fprintf(w, `{"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "c", "Expiration": %q}`, time.Now().Add(left).Format(time.RFC3339))
		}))
		t.Cleanup(server.Close)
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
		t.Setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "")
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", server.URL+"/role")
		bucket, err := s3.Open(t.Context(), "s3://chat?credentials=role&region=us-east-1&endpoint="+server.URL, zap.NewNop())
		testenv.Must(t, err)
		link, err := bucket.Sign(t.Context(), "file", time.Hour, http.Header{})
		testenv.Must(t, err)
		parsed, err := url.Parse(link)
		testenv.Must(t, err)
		if got, _ := time.ParseDuration(parsed.Query().Get("X-Amz-Expires") + "s"); got > want || got < want-5*time.Minute {
			t.Errorf("with %s of the key left, the link lasts %s", left, got)
		}
	}
}

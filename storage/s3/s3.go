// Package s3 keeps the bytes of uploaded files in an S3-compatible bucket.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/scratch"
)

const (
	checkTimeout = 5 * time.Second
	putTimeout   = 5 * time.Minute
	attempts     = 3
	probeName    = "imserver-probe"
)

// Bucket implements files.Blobs.
type Bucket struct {
	client       *minio.Client
	name, prefix string
	log          *zap.Logger
}

// Open takes s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME&credentials=role]. It fails on a
// bucket that is missing, elsewhere or refuses the key, but not on one that is out of reach: chat does not need it.
func Open(ctx context.Context, address string, log *zap.Logger) (*Bucket, error) {
	link, err := url.Parse(address)
	if err != nil || link.Host == "" || link.Port() != "" { // the parser would quote the secret
		return nil, errors.New("the URL must look like s3://BUCKET/PREFIX?endpoint=https://HOST:PORT")
	}
	client, err := newClient(link, log)
	if err != nil {
		return nil, err
	}
	b := &Bucket{client, link.Host, strings.Trim(link.Path, "/"), log}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err = b.probe(ctx)
	switch answer := minio.ToErrorResponse(err); {
	case err == nil:
	case answer.Code == minio.NoSuchBucket:
		return nil, fmt.Errorf("the bucket %q does not exist", b.name)
	case answer.StatusCode/100 == 3 || slices.Contains(wrongRegion, answer.Code):
		return nil, fmt.Errorf("the bucket %q is in another region or at another endpoint; set ?region=%s: %w", b.name, cmp.Or(answer.Region, "NAME"), err)
	case answer.StatusCode/100 == 4 && !isPassing(answer):
		return nil, fmt.Errorf("the bucket %q refuses this key or region: %w", b.name, err)
	default:
		log.Warn("starting without a bucket, which is out of reach", zap.String("bucket", b.name), zap.Error(err))
	}
	return b, nil
}

var wrongRegion = []string{minio.AuthorizationHeaderMalformed, minio.InvalidRegion, "IllegalLocationConstraintException"}

// isPassing reports whether a refusal may end with no change to the server's settings.
func isPassing(answer minio.ErrorResponse) bool {
	return answer.StatusCode == http.StatusTooManyRequests || answer.StatusCode == http.StatusRequestTimeout ||
		slices.Contains([]string{"SlowDown", "RequestTimeout", "RequestTimeTooSkewed"}, answer.Code)
}

// probe does only what serving files does, within the prefix, since the key may be allowed no more.
func (b *Bucket) probe(ctx context.Context) error {
	name := path.Join(b.prefix, probeName)
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, name, minio.GetObjectOptions{})
	switch code := minio.ToErrorResponse(err).Code; {
	case err == nil:
		return content.Close()
	case code == minio.NoSuchKey:
		return nil
	case code != minio.AccessDenied: // which is also how a key that may not list the bucket is told of a missing object
		return err
	}
	if _, err := b.client.PutObject(ctx, b.name, name, strings.NewReader(""), 0, minio.PutObjectOptions{}); err != nil {
		return err
	}
	_ = b.client.RemoveObject(ctx, b.name, name, minio.RemoveObjectOptions{}) // if it stays, the next start reads it
	return nil
}

func newClient(link *url.URL, log *zap.Logger) (*minio.Client, error) {
	query := link.Query()
	for name := range query {
		if name != "endpoint" && name != "region" && name != "credentials" {
			return nil, fmt.Errorf("unknown parameter %q; there are endpoint, region and credentials", name)
		}
	}
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("the endpoint must be an http or https URL")
	}
	if ignored := strings.Trim(endpoint.Path, "/"); ignored != "" { // using it now would lose the files stored so far
		log.Warn("the path in the S3 endpoint is ignored; a prefix goes after the bucket, as in s3://BUCKET/PREFIX", zap.String("path", ignored))
	}
	options := &minio.Options{Secure: endpoint.Scheme == "https", Region: cmp.Or(query.Get("region"), os.Getenv("AWS_REGION")), MaxRetries: attempts}
	switch secret, inURL := link.User.Password(); {
	case query.Get("credentials") == "role":
		options.Creds = credentials.NewIAM("")
	case query.Has("credentials"):
		return nil, errors.New("credentials can only be role")
	case inURL:
		options.Creds = credentials.NewStaticV4(link.User.Username(), secret, "")
	default:
		options.Creds = credentials.NewEnvAWS()
	}
	return minio.New(endpoint.Host, options)
}

// Put goes through a temporary file. The bucket then gets one request of a known size, which can be
// repeated, and a slow sender holds no buffer here and no connection there.
func (b *Bucket) Put(ctx context.Context, name string, content io.Reader) (int64, error) {
	spool, err := scratch.New()
	if err != nil {
		return 0, err
	}
	defer spool.Discard()
	whole, err := spool.Append(content)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()
	_, err = b.client.PutObject(ctx, b.name, path.Join(b.prefix, name), whole, whole.Size(), minio.PutObjectOptions{DisableMultipart: true})
	return whole.Size(), err
}

// Open implements files.Blobs.
func (b *Bucket) Open(ctx context.Context, name string) (io.ReadSeekCloser, error) {
	object, err := b.client.GetObject(ctx, b.name, path.Join(b.prefix, name), minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	if _, err = object.Stat(); err == nil {
		return object, nil
	}
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchKey:
		err = fs.ErrNotExist
	case minio.AccessDenied:
		err = fmt.Errorf("%w: %w", fs.ErrPermission, err)
	}
	return nil, errors.Join(err, object.Close())
}

// Sign implements files.Signer, for the headers that a bucket lets a link set.
func (b *Bucket) Sign(ctx context.Context, name string, life time.Duration, header http.Header) (string, error) {
	key, err := b.client.GetCreds()
	if err != nil {
		return "", err
	}
	if left := time.Until(key.Expiration); !key.Expiration.IsZero() && left < life { // a link dies with a role's key
		if left < life/2 {
			return "", nil
		}
		life = left
	}
	parameters := url.Values{}
	for _, field := range []string{"content-type", "content-disposition", "cache-control"} {
		parameters.Set("response-"+field, header.Get(field))
	}
	link, err := b.client.PresignedGetObject(ctx, b.name, path.Join(b.prefix, name), life, parameters)
	if err != nil {
		return "", err
	}
	return link.String(), nil
}

// Remove implements files.Blobs. It removes each version by its ID, since in a versioned bucket a plain deletion
// only hides the object.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	name = path.Join(b.prefix, name)
	for {
		newest, err := b.client.StatObject(ctx, b.name, name, minio.StatObjectOptions{})
		switch code := minio.ToErrorResponse(err).Code; {
		case code == minio.NoSuchKey:
			return nil
		case err != nil && code != minio.AccessDenied: // which is how a key that may not list is told of a missing object
			return err
		}
		if err != nil || newest.VersionID == "" {
			break
		}
		err = b.client.RemoveObject(ctx, b.name, name, minio.RemoveObjectOptions{VersionID: newest.VersionID})
		if minio.ToErrorResponse(err).Code == minio.AccessDenied {
			b.log.Error("a deleted object stays in the bucket as an old version; the key needs s3:DeleteObjectVersion", zap.String("object", name))
			break
		} else if err != nil {
			return err
		}
	}
	return b.client.RemoveObject(ctx, b.name, name, minio.RemoveObjectOptions{})
}

// List shows the name of every object directly under the prefix.
func (b *Bucket) List(ctx context.Context, visit func(name string)) error {
	prefix := strings.TrimPrefix(b.prefix+"/", "/")
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return object.Err
		}
		visit(strings.TrimPrefix(object.Key, prefix))
	}
	return ctx.Err()
}

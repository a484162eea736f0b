package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The one bucket of a test's S3 server, and its one key.
const (
	S3Bucket = "uploads"
	S3Key    = "test-key"
	S3Secret = "test-secret"
)

// StartS3 runs SeaweedFS until the test ends, and returns a client of it.
func StartS3(t testing.TB) *minio.Client {
	t.Helper()
	program, dir := Program(t, "weed"), t.TempDir()
	identities := `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "` + S3Key + `", "secretKey": "` + S3Secret + `"}]}]}`
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		t.Fatal(err)
	}
	endpoint := FreeAddress(t)
	port := func(address string) string { _, digits, _ := net.SplitHostPort(address); return digits }
	arguments := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=256",
		"-volume.max=32", "-volume.minFreeSpace=100MiB", "-s3", "-s3.config=s3.json", "-s3.port=" + port(endpoint), "-s3.port.iceberg=0",
		"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		arguments = append(arguments, "-"+flag+"="+port(FreeAddress(t)))
	}
	process := exec.Command(program, arguments...)
	process.Dir, process.Env = dir, []string{}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })

	client, err := minio.New(endpoint, &minio.Options{Creds: credentials.NewStaticV4(S3Key, S3Secret, ""), MaxRetries: 1})
	if err != nil {
		t.Fatal(err)
	}
	deadline := time.Now().Add(2 * time.Minute)
	await := func(step func() error) {
		for err := step(); err != nil; err = step() {
			if time.Now().After(deadline) {
				t.Fatalf("SeaweedFS did not start: %v", err)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	await(func() error { return client.MakeBucket(t.Context(), S3Bucket, minio.MakeBucketOptions{}) })
	// The first writes wait for seconds, and land even after their caller has given up.
	const first = "first"
	await(func() error {
		_, err := client.PutObject(t.Context(), S3Bucket, first, strings.NewReader(first), int64(len(first)), minio.PutObjectOptions{})
		return err
	})
	await(func() error { return client.RemoveObject(t.Context(), S3Bucket, first, minio.RemoveObjectOptions{}) })
	return client
}

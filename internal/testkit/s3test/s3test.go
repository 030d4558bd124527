// Package s3test gives tests an S3 bucket on loopback. It is on a small stand-in, unless
// SLUICE_TEST_S3_ENDPOINT has the URL of another server on loopback, such as moto.
package s3test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

const endpointVariable = "SLUICE_TEST_S3_ENDPOINT"

// A Bucket is a new, empty bucket that lasts as long as its test.
type Bucket struct {
	Name string
	// Endpoint is a proxy in front of the server, which injects the faults of [Bucket.Intercept].
	Endpoint string
	// Client goes to the server directly.
	Client *s3.Client

	t         testing.TB
	server    *url.URL
	standIn   *standIn
	transport *http.Transport
	// mu guards intercept, and is locked during its calls.
	mu        sync.Mutex
	intercept func(*http.Request) Fault
}

// Start returns a bucket on the server that the environment names, or else on the stand-in.
// It sets dummy AWS credentials in the environment, so the test cannot be parallel.
func Start(t testing.TB) *Bucket {
	t.Helper()
	if endpoint := os.Getenv(endpointVariable); endpoint != "" {
		return start(t, endpoint)
	}
	return StartStandIn(t)
}

// StartStandIn is [Start] that always uses the stand-in.
func StartStandIn(t testing.TB) *Bucket {
	t.Helper()
	s := &standIn{objects: map[string]object{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	b := start(t, server.URL)
	b.standIn = s
	return b
}

func start(t testing.TB, endpoint string) *Bucket {
	sqstest.Setenv(t)
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	server, err := url.Parse(endpoint)
	if err != nil || !net.ParseIP(server.Hostname()).IsLoopback() {
		t.Fatalf("%s must be a URL with a loopback address", endpointVariable)
	}
	b := &Bucket{Name: "sluice-test-" + strings.ToLower(rand.Text()), t: t, server: server}
	// Without idle connections, no goroutine is left for a test to count.
	b.transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	b.Client = s3.New(s3.Options{
		BaseEndpoint:               &endpoint,
		Region:                     "us-east-1",
		Credentials:                credentials.NewStaticCredentialsProvider("s3test-dummy", "s3test-dummy", ""),
		UsePathStyle:               true,
		HTTPClient:                 &http.Client{Transport: b.transport},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	})
	_, err = b.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &b.Name})
	b.check(err)
	proxy := httptest.NewServer(http.HandlerFunc(b.relay))
	t.Cleanup(proxy.Close)
	b.Endpoint = proxy.URL
	return b
}

func (b *Bucket) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Errorf("s3test: %v", err)
	}
}

// URL returns the s3:// URL of a key, a prefix or a template.
func (b *Bucket) URL(key string) string { return strings.TrimSuffix("s3://"+b.Name+"/"+key, "/") }

// Settings returns a device's setting endpoint, as one line of YAML.
func (b *Bucket) Settings() string { return fmt.Sprintf("endpoint: %s\n", b.Endpoint) }

// Put stores an object.
func (b *Bucket) Put(key, body string) {
	b.t.Helper()
	if b.standIn != nil {
		b.standIn.put(b.Name+"/"+key, []byte(body))
		return
	}
	_, err := b.Client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: &b.Name, Key: &key, Body: strings.NewReader(body)})
	b.check(err)
}

// Delete deletes an object.
func (b *Bucket) Delete(key string) {
	b.t.Helper()
	_, err := b.Client.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: &b.Name, Key: &key})
	b.check(err)
}

// Objects returns the body of each object with a prefix, by the rest of its key.
func (b *Bucket) Objects(prefix string) map[string]string {
	b.t.Helper()
	bodies := map[string]string{}
	pages := s3.NewListObjectsV2Paginator(b.Client, &s3.ListObjectsV2Input{Bucket: &b.Name, Prefix: &prefix, EncodingType: types.EncodingTypeUrl})
	for pages.HasMorePages() {
		page, err := pages.NextPage(context.Background())
		if err != nil {
			b.t.Fatalf("s3test: %v", err)
		}
		for _, o := range page.Contents {
			key, err := url.QueryUnescape(*o.Key)
			b.check(err)
			bodies[strings.TrimPrefix(key, prefix)] = b.get(key)
		}
	}
	return bodies
}

func (b *Bucket) get(key string) string {
	out, err := b.Client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &b.Name, Key: &key})
	if err != nil {
		b.t.Fatalf("s3test: %v", err)
	}
	defer out.Body.Close()
	body, err := io.ReadAll(out.Body)
	b.check(err)
	return string(body)
}

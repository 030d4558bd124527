package sqs

import (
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
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func refuseS3(w http.ResponseWriter, status int, code string) {
	http.Error(w, "<Error><Code>"+code+"</Code></Error>", status)
}

func serveS3(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// startS3 returns the endpoint in SLUICE_TEST_S3_ENDPOINT, or else that of a
// fake S3, and a new bucket there.
func startS3(t *testing.T) (endpoint, bucket string) {
	t.Helper()
	endpoint = os.Getenv("SLUICE_TEST_S3_ENDPOINT")
	if endpoint == "" {
		var stored sync.Map
		endpoint = serveS3(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
			if _, ok := stored.Load(bucket + "/"); !ok && key != "" {
				refuseS3(w, http.StatusNotFound, "NoSuchBucket")
			} else if r.Method == http.MethodPut {
				stored.Store(bucket+"/"+key, body)
			} else if object, ok := stored.Load(bucket + "/" + key); ok {
				_, _ = w.Write(object.([]byte))
			} else {
				refuseS3(w, http.StatusNotFound, "NoSuchKey")
			}
		})
	}
	if u, err := url.Parse(endpoint); err != nil || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		t.Fatalf("SLUICE_TEST_S3_ENDPOINT is %q; it must be on loopback", endpoint)
	}
	bucket = "sluice-test-" + strings.ToLower(rand.Text())
	s, err := testClient(t).connect(t.Context())
	if err == nil {
		_, err = S3Access{S3Endpoint: endpoint, S3Region: awsconfig.FallbackRegion}.api(s).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket})
	}
	if err != nil {
		t.Fatal(err)
	}
	return endpoint, bucket
}

// testClient returns a client for tests that make no call to SQS.
func testClient(t *testing.T) *client {
	c := newClient(Target{Queue: "q"})
	t.Cleanup(func() { c.Close() })
	return c
}

func marked(attribute, body string) types.Message {
	return types.Message{MessageId: aws.String("1"), Body: &body, MessageAttributes: map[string]types.MessageAttributeValue{attribute: toAttribute(devices.Number("5"))}}
}

func TestLargeBodiesGoThroughS3(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	endpoint, bucket := startS3(t)
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"SendMessage": func(x *sqsproxy.Request) bool {
		return x.Number == 1 && sqsproxy.Refusing(http.StatusServiceUnavailable, "ServiceUnavailable")(x)
	}})
	var keys []string
	device := openSender(t, "queue: %s\nendpoint: %s\nattributes: {a: '1'}\ns3_bucket: %s\ns3_prefix: big one/\ns3_endpoint: %s", url, p.URL, bucket, endpoint)
	// It is over the limit only with its attribute, and SQS could not carry its bytes.
	body := strings.Repeat("\xff", maxMessageBytes)
	delivery := func(key string) *devices.Message {
		m := text(body)
		m.IdempotencyKey = key
		return m
	}
	process(t, device, delivery("first"), devices.Cancelled)
	for _, key := range []string{"first", "second"} {
		m := delivery(key)
		process(t, device, m, devices.Passed)
		keys = append(keys, m.Meta["sqs_send_s3_key"].Data)
		if len(keys) > 1 {
			continue
		}
		in := peek(t, s, url)[0]
		want := fmt.Sprintf(`["software.amazon.payloadoffloading.PayloadS3Pointer",{"s3BucketName":%q,"s3Key":%q}]`, bucket, keys[0])
		if size := toValue(in.MessageAttributes["ExtendedPayloadSize"]); *in.Body != want || size != devices.Number("1048576") {
			t.Errorf("sent %s with the size %v", *in.Body, size)
		}
		got, err := PayloadOptions{S3Buckets: []string{bucket}, S3Access: S3Access{S3Endpoint: endpoint}}.unpack(t.Context(), testClient(t), in, maxMessageBytes)
		if err != nil || string(got.Body()) != body || got.Meta["a"].Data != "1" || got.Meta[sizeAttribute].Data != "" || got.Meta["sqs_s3_key"].Data != keys[0] {
			t.Errorf("read %d bytes with %v, and the error %v", len(got.Body()), got.Meta, err)
		}
	}
	if keys[0] == keys[1] || !strings.HasPrefix(keys[0], "big one/") {
		t.Errorf("the keys are %q", keys)
	}
}

func TestNoPointerIsSentWithoutItsObject(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	endpoint, bucket := startS3(t)
	device := openSender(t, "queue: %s\npass_errors: true\ns3_threshold: 1KB\ns3_bucket: %s-not\ns3_endpoint: %s", url, bucket, endpoint)
	results := processAll(t, device, keyless(strings.Repeat("x", 1025), strings.Repeat("x", 1024)), "cancel pass")
	wantText(t, results[0].Reason, "S3 bucket "+bucket+"-not", "does not exist")
	if depth := s.Depth(t, url); depth != 1 {
		t.Errorf("%d messages arrived", depth)
	}
}

func TestPointersAreRead(t *testing.T) {
	t.Parallel()
	endpoint, bucket := startS3(t)
	c, payload := testClient(t), PayloadOptions{UnwrapSNS: true, S3Buckets: []string{bucket}, S3Access: S3Access{S3Endpoint: endpoint}}
	at, long := pointer{bucket, "a b/é+?.json"}, pointer{bucket, "long"}
	for p, body := range map[pointer]string{at: "hello", long: "hello!"} {
		if err := c.putObject(t.Context(), payload.S3Access, p, []byte(body)); err != nil {
			t.Fatal(err)
		}
	}
	fromSNS := fmt.Sprintf(`{"Type": "Notification", "TopicArn": "t", "Message": %q, "MessageAttributes": {%q: {"Type": "Number", "Value": "5"}}}`, at.encode(), sizeAttribute)
	for name, tc := range map[string]struct {
		in         types.Message
		body, says string
	}{
		"current":    {in: marked(sizeAttribute, at.encode()), body: "hello"},
		"older":      {in: marked(legacySizeName, strings.Replace(at.encode(), pointerClass, legacyPointerClass, 1)), body: "hello"},
		"in SNS":     {in: marked("other", fromSNS), body: "hello"},
		"unmarked":   {in: marked("other", at.encode()), body: at.encode()},
		"no pointer": {in: marked(sizeAttribute, `["x"]`), says: "not a pointer"},
		"unlisted":   {in: marked(sizeAttribute, pointer{"private", "k"}.encode()), says: `"private", which s3_buckets does not list`},
		"gone":       {in: marked(sizeAttribute, pointer{bucket, "gone"}.encode()), says: "NoSuchKey"},
		"too large":  {in: marked(sizeAttribute, long.encode()), says: "limit of 5 bytes"},
		"climbing":   {in: marked(sizeAttribute, pointer{bucket, "../private/k"}.encode()), says: "not a pointer"},
	} {
		m, err := payload.unpack(t.Context(), c, tc.in, 5)
		if tc.says != "" {
			tc.body = *tc.in.Body
			wantText(t, fmt.Sprint(err), tc.says)
		}
		if string(m.Body()) != tc.body || (err != nil) != (tc.says != "") || err != nil && !devices.IsPermanent(err) {
			t.Errorf("%s: got %s, and the error %v", name, m.Body(), err)
		}
	}
	if m, err := (PayloadOptions{}).unpack(t.Context(), c, marked(sizeAttribute, at.encode()), 5); err != nil || string(m.Body()) != at.encode() {
		t.Errorf("with no bucket listed: got %s, and the error %v", m.Body(), err)
	}
}

func TestAFaultOfS3IsNotPermanent(t *testing.T) {
	t.Parallel()
	for want, handler := range map[string]http.HandlerFunc{
		"SlowDown":           func(w http.ResponseWriter, _ *http.Request) { refuseS3(w, http.StatusServiceUnavailable, "SlowDown") },
		"allow s3:GetObject": func(w http.ResponseWriter, _ *http.Request) { refuseS3(w, http.StatusForbidden, "AccessDenied") },
		"set s3_region": func(w http.ResponseWriter, _ *http.Request) {
			refuseS3(w, http.StatusMovedPermanently, "PermanentRedirect")
		},
		"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "5")
			fmt.Fprint(w, "he")
		},
	} {
		payload := PayloadOptions{S3Buckets: []string{"big"}, S3Access: S3Access{S3Endpoint: serveS3(t, handler)}}
		_, err := payload.unpack(t.Context(), testClient(t), marked(sizeAttribute, pointer{"big", "k"}.encode()), 5)
		wantText(t, fmt.Sprint(err), "S3 bucket big", want)
		if devices.IsPermanent(err) {
			t.Errorf("%v is permanent", err)
		}
	}
}

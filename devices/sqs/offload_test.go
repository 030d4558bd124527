package sqs

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestABodyAboveTheQueuesOwnLimitGoesThroughS3(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, map[string]string{"MaximumMessageSize": "262144"})
	endpoint, bucket := startS3(t)
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"GetQueueAttributes": sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")})
	settings := "queue: " + url + "\nendpoint: " + p.URL + "\ns3_bucket: " + bucket + "\ns3_endpoint: " + endpoint
	large := strings.Repeat("x", 300_000)

	device, m := openSender(t, "%s", settings), text(large)
	m.TraceID = strings.Repeat("a", 32)
	process(t, device, m, devices.Passed)
	got, err := PayloadOptions{S3Buckets: []string{bucket}, S3Access: S3Access{S3Endpoint: endpoint}}.unpack(t.Context(), testClient(t), peek(t, s, url)[0], maxMessageBytes)
	if err != nil || string(got.Body()) != large || got.Meta["sqs_s3_key"] != m.Meta["sqs_send_s3_key"] || got.TraceID != m.TraceID {
		t.Errorf("read %d bytes with %v, and the error %v", len(got.Body()), got.Meta, err)
	}
	process(t, device, text(large+large), devices.Passed)
	if n := len(p.Calls("SendMessage")); n != 3 {
		t.Errorf("%d sends, want 3: the second message needs no refusal", n)
	}

	batch := keyless("small", large, strings.Repeat("x", 200_000))
	processAll(t, openSender(t, "%s", settings), batch, "pass pass pass")
	for i, m := range batch {
		if key := m.Meta["sqs_send_s3_key"].Data; (key != "") != (i == 1) {
			t.Errorf("message %d has the key %q", i, key)
		}
	}
	if depth := s.Depth(t, url); depth != 5 {
		t.Errorf("%d messages arrived", depth)
	}
}

func TestEachTryThatMayHaveArrivedHasItsOwnObject(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	for fifo, wantDepth := range map[bool]int{false: 2, true: 1} {
		_, url := s.Queue(t, fifo, nil)
		var mu sync.Mutex
		var keys []string
		endpoint := serveS3(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			mu.Lock()
			defer mu.Unlock()
			keys = append(keys, strings.TrimPrefix(r.URL.Path, "/big/"))
		})
		p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"SendMessage": func(x *sqsproxy.Request) bool {
			if x.Number == 3 {
				x.Forward()
				return cutConnection(x)
			}
			return x.Number < 3 && sqsproxy.Refusing(http.StatusBadRequest, "RequestThrottled")(x)
		}})
		device := openSender(t, "queue: %s\nendpoint: %s\ns3_bucket: big\ns3_threshold: 1\ns3_endpoint: %s", url, p.URL, endpoint)
		for _, want := range []string{"outage", "outage", "unanswered", "pass"} {
			wantKinds(t, want, device.Process(t.Context(), keyed("body")[0]))
		}

		// The throttled tries did not reach SQS, so the next try reused their
		// object.
		mu.Lock()
		objects := slices.Compact(slices.Clone(keys))
		mu.Unlock()
		if len(objects) != 2 || s.Depth(t, url) != wantDepth {
			t.Fatalf("the objects are %q, for %d messages", objects, s.Depth(t, url))
		}
		var pointed []string
		for _, in := range peek(t, s, url) {
			at, _ := decodePointer([]byte(*in.Body))
			pointed = append(pointed, at.Key)
		}
		if !slices.Equal(slices.Sorted(slices.Values(pointed)), slices.Sorted(slices.Values(objects[:wantDepth]))) {
			t.Errorf("the messages point to %q, of %q", pointed, objects)
		}
	}
}

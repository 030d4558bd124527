package sqs

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// A faultyBucket is an S3 server whose bucket "faulty" refuses every read until
// repaired is set. An object's body is its key.
type faultyBucket struct {
	url      string
	repaired atomic.Bool
	refusals atomic.Int32
}

func startFaultyBucket(t *testing.T, status int, code, words string) *faultyBucket {
	b := new(faultyBucket)
	b.url = serveS3(t, func(w http.ResponseWriter, r *http.Request) {
		bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
		if bucket == "faulty" && !b.repaired.Load() {
			b.refusals.Add(1)
			http.Error(w, fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, words), status)
			return
		}
		fmt.Fprint(w, key)
	})
	return b
}

// queueWithPointers creates a FIFO queue with three messages: a pointer to the
// faulty bucket, a later message of the same group, and a pointer in another
// group. A second receive moves a message to the dead-letter queue.
func queueWithPointers(t *testing.T, s *sqstest.Server) (url, dead string) {
	_, dead = s.Queue(t, true, nil)
	_, url = s.Queue(t, true, map[string]string{"RedrivePolicy": s.RedrivePolicy(t, dead, 1)})
	sendPointer(t, s, url, "a", "faulty", "large")
	s.Send(t, url, "a", "behind")
	sendPointer(t, s, url, "b", "sound", "other")
	return url, dead
}

func TestListenerContinuesWhileMessagesWaitForTheirBucket(t *testing.T) {
	t.Parallel()
	for _, f := range []struct {
		status              int
		code, words, advice string
	}{
		{http.StatusNotFound, "NoSuchBucket", "The specified bucket does not exist", "create it"},
		{http.StatusMovedPermanently, "PermanentRedirect", "Use the specified endpoint", "set s3_region"},
		{http.StatusForbidden, "AccessDenied", "not authorized to perform: s3:GetObject", "allow s3:GetObject"},
	} {
		t.Run(f.code, func(t *testing.T) {
			t.Parallel()
			s := sqstest.Start(t)
			url, dead := queueWithPointers(t, s)
			bucket := startFaultyBucket(t, f.status, f.code, f.words)
			c := newChannel(t, url, "", "s3_buckets: [faulty, sound]", "s3_endpoint: "+bucket.url)
			c.intake.env.MaxBody = devices.KB
			c.start()
			eventually(t, "the other group is done, and the pointer was tried again", func() bool {
				return s.Depth(t, url) == 2 && bucket.refusals.Load() > 1
			})
			wantText(t, c.lastHealth(), "S3 bucket faulty", f.words, f.advice)

			bucket.repaired.Store(true)
			awaitEmpty(t, s, url)
			c.awaitHealth("healthy")
			if got := c.bodies(); !slices.Equal(got, []string{"other", "large", "behind"}) || s.Depth(t, dead) != 0 {
				t.Errorf("stored %v, with %d dead letters", got, s.Depth(t, dead))
			}
		})
	}
}

func TestStopReleasesMessagesThatWaitForTheirBucket(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, true, nil)
	sendPointer(t, s, url, "a", "faulty", "large")
	c := newChannel(t, url, "", "s3_buckets: [faulty]", "s3_endpoint: "+startFaultyBucket(t, http.StatusNotFound, "NoSuchBucket", "").url)
	c.start().awaitHealth("NoSuchBucket")
	c.stop()
	c.awaitStop()
	if left := peek(t, s, url); len(left) != 1 {
		t.Errorf("%d messages are visible", len(left))
	}
}

func TestAReceiveWaitsForItsBucketAndTakesTheRest(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.Start(t)
	url, dead := queueWithPointers(t, s)
	bucket := startFaultyBucket(t, http.StatusNotFound, "NoSuchBucket", "")
	f := open(t, ReceiveKind(), func(error) {}, "queue: %s\ns3_buckets: [faulty, sound]\ns3_endpoint: %s", url, bucket.url).(*fetcher)
	f.intake.env.MaxBody = devices.KB
	c := &channel{t: t}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result := f.Expand(ctx, text(""), c.emit)
	wantKinds(t, "outage", result)
	wantText(t, result.Reason, "S3 bucket faulty")

	bucket.repaired.Store(true)
	wantKinds(t, "pass", f.Expand(ctx, text(""), c.emit))
	if got := c.bodies(); !slices.Equal(got, []string{"other", "large", "behind"}) || s.Depth(t, dead) != 0 {
		t.Errorf("stored %v, with %d dead letters", got, s.Depth(t, dead))
	}
}

package sqs

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestListenKeepsTheContract(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	s := sqstest.Start(t)
	for _, commit := range []string{"at-least-once", "process-managed"} {
		_, url := s.Queue(t, false, nil)
		devicetest.CheckSource(t, ListenKind(), "queue: "+url+"\nwait: 1s\nconcurrency: 2\ncommit: "+commit, func() { s.Send(t, url, "", "x") })
	}
}

func TestReceiversRefuseSettingsThatCannotWork(t *testing.T) {
	for settings, want := range map[string]string{
		"max_messages: 11":        "from 1 to 10",
		"concurrency: 0":          "from 1 to 100",
		"visibility: 1500ms":      "whole seconds",
		"failure_visibility: 13h": "from 0s to 43200s",
		"commit: never":           "process-managed",
		"s3_buckets: [No_Bucket]": "not a bucket's name",
	} {
		devicetest.Refuse(t, ListenKind(), "queue: q\n"+settings, want)
	}
	devicetest.Refuse(t, ReceiveKind(), "queue: q\nlimit: 0", "leave it out")
	devicetest.Refuse(t, ReceiveKind(), "queue: q\nwait: 21s", "from 1s to 20s")
}

func TestSingletonFollowsItsSetting(t *testing.T) {
	if newChannel(t, "q", "").IsSingleton() || !newChannel(t, "q", "", "singleton: true").IsSingleton() {
		t.Error("the listener does not follow its setting")
	}
}

func TestBacklogInFlightIsBoundedByTheSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	s.Send(t, url, "", numbered("m", 20)...)
	p := sqsproxy.Start(t, s, nil)
	up := make(chan struct{})
	c := newChannel(t, name, p.URL, "concurrency: 3", "max_messages: 2", "visibility: 2s")
	c.verdict = blockedUntil(up)
	c.start()
	eventually(t, "the time-out has been outlasted", func() bool { return len(p.Calls("ChangeMessageVisibilityBatch")) >= 12 })
	receives := p.Calls("ReceiveMessage")
	if in := receives[0].Input; len(receives) != 3 || in.MaxNumberOfMessages != 2 || in.VisibilityTimeout != 2 {
		t.Errorf("%d receives, the first with %+v", len(receives), in)
	}
	close(up)
	awaitEmpty(t, s, url)
	if got := slices.Sorted(slices.Values(c.bodies())); !slices.Equal(got, numbered("m", 20)) {
		t.Errorf("stored %v", got)
	}
}

func TestGroupsKeepTheirOrderAtAnyConcurrency(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.SharesAGroup)
	name, url := s.Queue(t, true, nil)
	want := map[string][]string{}
	for _, group := range []string{"a", "b", "c", "d"} {
		want[group] = numbered(group, 15)
		s.Send(t, url, group, want[group]...)
	}
	c := newChannel(t, name, s.URL, "concurrency: 6", "max_messages: 3").start()
	awaitEmpty(t, s, url)
	got := map[string][]string{}
	for _, m := range c.emits() {
		got[m.Key] = append(got[m.Key], string(m.Body()))
	}
	if !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("by key, got %v", got)
	}
}

func TestAnEmptyQueueIsPolledByOneAtTheInterval(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, _ := s.Queue(t, false, nil)
	polls := make(chan time.Time, 100)
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		polls <- time.Now()
		x.Answer(http.StatusOK, struct{}{})
		return true
	}})
	newChannel(t, name, p.URL, "concurrency: 8", "poll_interval: 400ms").start()
	if first, second := <-polls, <-polls; second.Sub(first) < 400*time.Millisecond {
		t.Errorf("the polls were %v apart", second.Sub(first))
	}
}

func TestWhatTheChannelCannotTakeNowIsNotReceivedAgain(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "", "x")
	c := newChannel(t, url, "")
	c.verdict = func(context.Context, *devices.Message) devices.Verdict {
		if len(c.emits()) < 3 {
			return devices.Verdict{Err: errors.New("not now")}
		}
		return devices.Verdict{}
	}
	c.start()
	awaitEmpty(t, s, url)
	if count := c.emits()[2].Meta["sqs_receive_count"].Data; count != "1" {
		t.Errorf("it was received %s times", count)
	}
}

func TestListenEmitsALastingErrorOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for a backoff of a second")
	}
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	s.Send(t, url, "", "x")
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		return x.Number <= 3 && sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")(x)
	}})
	c := newChannel(t, name, p.URL, "pass_errors: true").start()
	awaitEmpty(t, s, url)
	if emits := c.emits(); len(emits) != 2 || emits[0].Meta["sqs_error"].Data != "AccessDenied" {
		t.Errorf("stored %v", c.bodies())
	}
}

func sendPointer(t *testing.T, s *sqstest.Server, url, group, bucket, key string) {
	t.Helper()
	_, err := s.Client.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: &url, MessageBody: aws.String(pointer{bucket, key}.encode()), MessageGroupId: &group, MessageDeduplicationId: &key,
		MessageAttributes: map[string]types.MessageAttributeValue{sizeAttribute: {DataType: aws.String("Number"), StringValue: aws.String("5")}},
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatCannotBeUnpackedStopsOnlyItsGroup(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.ReordersAfterExpiry)
	_, url := s.Queue(t, true, nil)
	var reads atomic.Int32
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/listed/denied":
			w.WriteHeader(http.StatusForbidden)
		case reads.Add(1) < 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			_, _ = w.Write([]byte("large"))
		}
	}))
	t.Cleanup(s3.Close)
	sendPointer(t, s, url, "a", "unlisted", "key")
	s.Send(t, url, "a", "behind")
	sendPointer(t, s, url, "b", "listed", "denied")
	sendPointer(t, s, url, "c", "listed", "slow")
	s.Send(t, url, "c", `{"Type":"Notification","TopicArn":"t","Message":"inner","MessageAttributes":{"sqs_queue":{"Type":"String","Value":"other"}}}`)

	c := newChannel(t, url, "", "unwrap_sns: true", "s3_buckets: [listed]", "s3_endpoint: "+s3.URL)
	c.intake.env.MaxBody = devices.KB
	c.start()
	eventually(t, "the good group is deleted", func() bool { return s.Depth(t, url) == 3 })
	emits := c.emits()
	if !slices.Equal(c.bodies(), []string{"large", "inner"}) || emits[0].Meta["sqs_receive_count"].Data != "1" || emits[1].Meta["sqs_queue"].Data != c.client.name {
		t.Errorf("stored %v, with %v and %v", c.bodies(), emits[0].Meta, emits[len(emits)-1].Meta)
	}
}

func TestMemoryIsReservedForAnObjectsTrueSize(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, true, nil)
	body := strings.Repeat("x", 5000)
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }))
	t.Cleanup(s3.Close)
	s.Send(t, url, "a", "before")
	sendPointer(t, s, url, "a", "listed", "understated")
	s.Send(t, url, "a", "behind")

	c := newChannel(t, url, "", "s3_buckets: [listed]", "s3_endpoint: "+s3.URL)
	var room atomic.Int64
	c.intake.env.MaxBody = 8 * devices.KB
	c.intake.env.Memory = func(ctx context.Context, size devices.Size) (devices.Hold, error) {
		room.Store(int64(size))
		return devices.Memory(nil).Take(ctx, size)
	}
	c.verdict = func(_ context.Context, m *devices.Message) devices.Verdict {
		if int64(len(m.Body())) > room.Load() {
			t.Errorf("%d bytes were read with room for %d", len(m.Body()), room.Load())
		}
		return devices.Verdict{}
	}
	c.start()
	awaitEmpty(t, s, url)
	if got := c.bodies(); !slices.Equal(got, []string{"before", body, "behind"}) {
		t.Errorf("stored %.20q", got)
	}
}

package sqs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func numbered(prefix string, n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%s%03d", prefix, i)
	}
	return bodies
}

// peek receives what is visible now.
func peek(t *testing.T, s *sqstest.Server, queueURL string) []types.Message {
	t.Helper()
	out, err := s.Client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{
		QueueUrl: &queueURL, MaxNumberOfMessages: 10,
		MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Messages
}

// blockedUntil returns a verdict function that blocks, like a database that is
// down, until up is closed.
func blockedUntil(up <-chan struct{}) func(context.Context, *devices.Message) devices.Verdict {
	return func(ctx context.Context, _ *devices.Message) devices.Verdict {
		select {
		case <-up:
			return devices.Verdict{}
		case <-ctx.Done():
			return devices.Verdict{Err: ctx.Err()}
		}
	}
}

func TestListenKeepsEachGroupInOrder(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.SharesAGroup)
	name, url := s.Queue(t, true, nil)
	for _, group := range []string{"a", "b"} {
		s.Send(t, url, group, numbered(group, 45)...)
	}
	c := newChannel(t, name, s.URL).start()
	awaitEmpty(t, s, url)
	got := map[string][]string{}
	for _, m := range c.emits() {
		got[m.Key] = append(got[m.Key], string(m.Body()))
	}
	if want := (map[string][]string{"a": numbered("a", 45), "b": numbered("b", 45)}); !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("by key, got %v", got)
	}
	c.wantAlwaysHealthy()
}

func TestListenDeletesInBatchesWhileItReceives(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	s.Send(t, url, "", numbered("m", 200)...)
	let := make(chan struct{})
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"DeleteMessageBatch": func(x *sqsproxy.Request) bool {
		blockedUntil(let)(x.HTTP.Context(), nil)
		return false
	}})
	c := newChannel(t, name, p.URL, "concurrency: 1").start()
	c.awaitEmits(20)
	eventually(t, "the first delete", func() bool { return len(p.Calls("DeleteMessageBatch")) > 0 })
	if n := len(p.Calls("ReceiveMessage")); n > 13 {
		t.Errorf("%d receives while the first delete hangs, want at most that one, six stored and six prefetched", n)
	}
	close(let)
	awaitEmpty(t, s, url)
	if got := slices.Sorted(slices.Values(c.bodies())); !slices.Equal(got, slices.Sorted(slices.Values(numbered("m", 200)))) {
		t.Errorf("stored %v", got)
	}
	if n := len(p.Calls("DeleteMessageBatch")); n != 20 {
		t.Errorf("%d deletes, want 20", n)
	}
	c.wantAlwaysHealthy()
}

func TestListenGivesTypedMetadata(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, true, nil)
	out, err := s.Client.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: &url, MessageBody: aws.String("x"), MessageGroupId: aws.String("g"), MessageDeduplicationId: aws.String("d"),
		MessageAttributes: map[string]types.MessageAttributeValue{
			"total":          {DataType: aws.String("Number.cents"), StringValue: aws.String("12345678901234567890123")},
			"logo":           {DataType: aws.String("Binary.image.png"), BinaryValue: []byte{0, 0xff}},
			"sqs_message_id": {DataType: aws.String("String"), StringValue: aws.String("another message's")},
			"sqs_group_id":   {DataType: aws.String("String"), StringValue: aws.String("the sender's own")},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	m := newChannel(t, url, "").start().awaitEmits(1)[0]
	if m.SourceID != *out.MessageId || m.Key != "g" {
		t.Errorf("source id %q and key %q", m.SourceID, m.Key)
	}
	sentAt := m.Meta["sqs_sent_at"]
	if at, err := time.Parse(time.RFC3339, sentAt.Data); err != nil || time.Since(at).Abs() > time.Minute {
		t.Errorf("sqs_sent_at is %q", sentAt.Data)
	}
	want := devices.Metadata{
		"total":               {Type: devices.TypeNumber, Label: "cents", Data: "12345678901234567890123"},
		"logo":                {Type: devices.TypeBinary, Label: "image.png", Data: "\x00\xff"},
		"sqs_group_id":        devices.Text("the sender's own"),
		"sqs_message_id":      devices.Text(*out.MessageId),
		"sqs_queue":           devices.Text(name),
		"sqs_dedup_id":        devices.Text("d"),
		"sqs_sequence_number": devices.Number(*out.SequenceNumber),
		"sqs_receive_count":   devices.Number("1"),
		"sqs_sent_at":         sentAt,
	}
	if !maps.Equal(m.Meta, want) {
		t.Errorf("metadata is\n%v, want\n%v", m.Meta, want)
	}
}

func TestFairQueueGroupIsNotAKey(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.DropsFairGroups)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "tenant", "x")
	m := newChannel(t, url, "").start().awaitEmits(1)[0]
	if m.Key != "" || m.Meta["sqs_group_id"] != devices.Text("tenant") {
		t.Errorf("key %q and metadata %v", m.Key, m.Meta)
	}
}

func TestBlockedEmitRenewsAndDoesNotPoll(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "2"})
	s.Send(t, url, "", "held")
	p := sqsproxy.Start(t, s, nil)
	up := make(chan struct{})
	c := newChannel(t, name, p.URL)
	c.verdict = blockedUntil(up)
	c.start().awaitEmits(1)

	// The fourth renewal comes after the first time-out would have ended.
	eventually(t, "four renewals are made", func() bool { return len(p.Calls("ChangeMessageVisibilityBatch")) >= 4 })
	if got := *p.Calls("ChangeMessageVisibilityBatch")[0].Input.Entries[0].VisibilityTimeout; got != 2 {
		t.Errorf("renewed by %d s, want the queue's 2", got)
	}
	if len(peek(t, s, url)) != 0 || s.Depth(t, url) != 1 || len(p.Calls("ReceiveMessage")) != 1 {
		t.Fatal("while emit was blocked, the message was shown or deleted, or the queue was polled")
	}
	close(up)
	awaitEmpty(t, s, url)
	if n := len(c.emits()); n != 1 {
		t.Errorf("emitted %d times", n)
	}
}

func TestExtensionStaysWithinTwelveHours(t *testing.T) {
	for _, c := range []struct{ visibility, held, want time.Duration }{
		{time.Minute, time.Hour, time.Minute},
		{12 * time.Hour, 4 * time.Hour, 8*time.Hour - time.Minute},
		{time.Minute, 12 * time.Hour, 0},
	} {
		if got := extension(c.visibility, c.held); got != c.want {
			t.Errorf("extension(%v, %v) = %v, want %v", c.visibility, c.held, got, c.want)
		}
	}
}

func TestRefusalStopsOnlyItsGroup(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t, sqstest.OneOfAGroup, sqstest.ReordersAfterExpiry)
	name, url := s.Queue(t, true, nil)
	s.Send(t, url, "a", "a1", "a2", "a3")
	s.Send(t, url, "b", "b1", "b2")
	p := sqsproxy.Start(t, s, nil)
	c := newChannel(t, name, p.URL)
	var refused atomic.Bool
	c.verdict = func(_ context.Context, m *devices.Message) devices.Verdict {
		if string(m.Body()) == "a2" && !refused.Swap(true) {
			return devices.Verdict{Err: devices.Permanent(errors.New("it failed"))}
		}
		return devices.Verdict{}
	}
	c.start()
	awaitEmpty(t, s, url)
	var got []string
	for _, m := range c.emits() {
		got = append(got, string(m.Body()))
	}
	if strings.Join(got, " ") != "a1 a2 a3 b1 b2 a2 a3" {
		t.Errorf("emitted %v", got)
	}
	for _, e := range p.Calls("ChangeMessageVisibilityBatch")[0].Input.Entries {
		if *e.VisibilityTimeout != 1 {
			t.Errorf("given back after %d s, want 1", *e.VisibilityTimeout)
		}
	}
}

func TestRefusalOnAStandardQueueKeepsOneMessage(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "tenant", "refused", "known", "new")
	c := newChannel(t, url, "")
	c.verdict = func(_ context.Context, m *devices.Message) devices.Verdict {
		if string(m.Body()) == "refused" {
			return devices.Verdict{Err: devices.Permanent(errors.New("too big"))}
		}
		return devices.Verdict{Duplicate: string(m.Body()) == "known"}
	}
	again := c.start().awaitEmits(4)[3]
	if string(again.Body()) != "refused" || again.Meta["sqs_receive_count"].Data != "2" || s.Depth(t, url) != 1 {
		t.Errorf("%q came again, and the queue has %d", again.Body(), s.Depth(t, url))
	}
}

func TestStopStoresWhatALatePollBrings(t *testing.T) {
	t.Parallel()
	s := sqstest.Start(t)
	name, url := s.Queue(t, false, nil)
	sent := make(chan struct{})
	p := sqsproxy.Start(t, s, sqsproxy.Interceptors{"ReceiveMessage": func(x *sqsproxy.Request) bool {
		blockedUntil(sent)(x.HTTP.Context(), nil)
		return false
	}})
	c := newChannel(t, name, p.URL).start()
	eventually(t, "a poll is under way", func() bool { return len(p.Calls("ReceiveMessage")) == 1 })
	c.stop()
	s.Send(t, url, "", "late")
	close(sent)
	c.awaitStop()
	if !slices.Equal(c.bodies(), []string{"late"}) || s.Depth(t, url) != 0 || len(p.Calls("ReceiveMessage")) != 1 {
		t.Errorf("stored %v, and left %d after %d polls", c.bodies(), s.Depth(t, url), len(p.Calls("ReceiveMessage")))
	}
}

func TestStopReleasesWhatCannotBeStored(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.Start(t)
	_, url := s.Queue(t, false, nil)
	s.Send(t, url, "", "1", "2")
	c := newChannel(t, url, "")
	c.verdict = blockedUntil(nil)
	c.start().awaitEmits(1)
	c.stop()
	c.awaitStop()
	if n := len(peek(t, s, url)); n != 2 {
		t.Errorf("%d messages are visible after the stop, want 2", n)
	}
}

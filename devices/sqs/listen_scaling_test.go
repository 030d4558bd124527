package sqs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// A distantQueue is a queue behind a proxy that delays and counts receives.
type distantQueue struct {
	*sqsproxy.Proxy
	t      *testing.T
	server *sqstest.Server
	url    string
	// throttled and undeletable make receives and deletes fail.
	throttled, undeletable atomic.Bool
	// open counts the receives that are not answered yet, and peak is its highest value.
	open, peak atomic.Int32
	// sent has the bodies of each group, in order.
	sent  map[string][]string
	total int
}

func newDistantQueue(t *testing.T, fifo bool) *distantQueue {
	q := &distantQueue{t: t, server: sqstest.StartLocal(t), sent: map[string][]string{}}
	_, q.url = q.server.Queue(t, fifo, map[string]string{"VisibilityTimeout": "600"})
	var mu sync.Mutex
	q.Proxy = sqsproxy.Start(t, q.server, sqsproxy.Interceptors{
		"ReceiveMessage": func(x *sqsproxy.Request) bool {
			mu.Lock()
			q.peak.Store(max(q.peak.Load(), q.open.Add(1)))
			mu.Unlock()
			// The reply is sent when this function has returned.
			defer q.open.Add(-1)
			time.Sleep(30 * time.Millisecond)
			if q.throttled.Load() {
				x.Refuse(http.StatusBadRequest, "RequestThrottled")
				return true
			}
			reply := x.Forward()
			x.Writer.WriteHeader(reply.Code)
			_, _ = x.Writer.Write(reply.Body.Bytes())
			return true
		},
		"DeleteMessageBatch": func(x *sqsproxy.Request) bool {
			return q.undeletable.Load() && sqsproxy.Refusing(http.StatusForbidden, "AccessDenied")(x)
		},
	})
	return q
}

// send adds messages to a group.
func (q *distantQueue) send(group string, n int) {
	bodies := numbered(fmt.Sprint(q.total, "-"), n)
	q.server.Send(q.t, q.url, group, bodies...)
	q.sent[group] = append(q.sent[group], bodies...)
	q.total += n
}

// listen returns a listener that takes two messages at a time, so that a few messages are a backlog.
func (q *distantQueue) listen(settings ...string) *channel {
	return newChannel(q.t, q.url, q.URL, append(settings, "max_messages: 2")...)
}

// awaitReceives keeps a backlog in eight groups until n receives are open at once.
func (q *distantQueue) awaitReceives(n int32) {
	q.t.Helper()
	eventually(q.t, "the listener has scaled up", func() bool {
		if q.total-2*q.receives() < 48 {
			for group := range 8 {
				q.send(fmt.Sprint(group), 6)
			}
		}
		return q.open.Load() >= n
	})
}

func (q *distantQueue) receives() int { return len(q.Calls("ReceiveMessage")) }

// awaitOneReceiver waits until two receives in a row have had no other beside them.
func (q *distantQueue) awaitOneReceiver() {
	q.t.Helper()
	since := q.receives()
	eventually(q.t, "one receiver is left", func() bool {
		if q.peak.Swap(0) > 1 {
			since = q.receives()
		}
		return q.receives() >= since+2
	})
}

func TestListenFollowsTheBacklogAndReturnsToOnePoll(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for long polls of a second")
	}
	t.Parallel()
	q := newDistantQueue(t, false)
	c := q.listen().start()
	q.awaitReceives(4)
	awaitEmpty(t, q.server, q.url)
	q.awaitOneReceiver()
	for range 2 * warmUpCycles {
		q.send("0", 1)
		c.awaitEmits(q.total)
	}
	if peak := q.peak.Load(); peak > 1 {
		t.Errorf("%d receives were open for a trickle", peak)
	}
	want := slices.Concat(slices.Collect(maps.Values(q.sent))...)
	if got := c.bodies(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("stored %v", got)
	}
	if n := len(q.Calls("GetQueueAttributes")); n != 1 {
		t.Errorf("the queue's settings were read %d times", n)
	}
	c.wantAlwaysHealthy()
}

func TestScalingNodesKeepEachGroupInOrder(t *testing.T) {
	t.Parallel()
	q := newDistantQueue(t, true)
	var mu sync.Mutex
	got := map[string][]string{}
	for range 2 {
		c := q.listen()
		c.verdict = func(_ context.Context, m *devices.Message) devices.Verdict {
			mu.Lock()
			defer mu.Unlock()
			got[m.Key] = append(got[m.Key], string(m.Body()))
			return devices.Verdict{}
		}
		c.start()
	}
	q.awaitReceives(5)
	awaitEmpty(t, q.server, q.url)
	mu.Lock()
	defer mu.Unlock()
	if !maps.EqualFunc(got, q.sent, slices.Equal) {
		t.Errorf("by key, got %v", got)
	}
}

func TestConcurrencyOfOneKeepsTheOrderOfReceives(t *testing.T) {
	t.Parallel()
	q := newDistantQueue(t, false)
	q.send("", 200)
	c := newChannel(t, q.url, q.URL, "concurrency: 1").start()
	c.awaitEmits(q.total)
	awaitEmpty(t, q.server, q.url)
	if got := c.bodies(); !slices.Equal(got, q.sent[""]) || q.peak.Load() != 1 {
		t.Errorf("%d receives at once stored %v", q.peak.Load(), got)
	}
}

func TestListenDoesNotScaleWhileMessagesStayInSQS(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*distantQueue) *channel{
		"refused": func(q *distantQueue) *channel {
			c := q.listen("failure_visibility: 10m")
			c.verdict = func(context.Context, *devices.Message) devices.Verdict {
				return devices.Verdict{Err: devices.Permanent(errors.New("it failed"))}
			}
			return c
		},
		"not deleted": func(q *distantQueue) *channel {
			q.undeletable.Store(true)
			return q.listen()
		},
		"left for sqs-delete": func(q *distantQueue) *channel {
			c := q.listen("commit: process-managed")
			c.intake.deletes = true // the fake engine stores no receipts
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q := newDistantQueue(t, false)
			q.send("", 30)
			prepare(q).start().awaitEmits(q.total)
			if peak := q.peak.Load(); peak != 1 {
				t.Errorf("%d receives were open at once", peak)
			}
		})
	}
}

func TestThrottlingLeavesOneReceiverToRetry(t *testing.T) {
	t.Parallel()
	q := newDistantQueue(t, false)
	c := q.listen().start()
	q.awaitReceives(4)
	q.throttled.Store(true)
	c.awaitHealth("RequestThrottled")
	q.peak.Store(0)
	before := len(c.emits())
	q.send("0", 20)
	q.throttled.Store(false)
	c.awaitEmits(before + 20)
	if peak := q.peak.Load(); peak != 1 {
		t.Errorf("%d receives were open soon after throttling", peak)
	}
	c.awaitHealth("healthy")
}

func TestStopReleasesWhatManyReceiversCannotStore(t *testing.T) {
	t.Parallel()
	q := newDistantQueue(t, false)
	c := q.listen()
	var full, hasRefused atomic.Bool
	c.verdict = func(context.Context, *devices.Message) devices.Verdict {
		if full.Load() {
			hasRefused.Store(true)
			return devices.Verdict{Err: errors.New("the queue is full")}
		}
		return devices.Verdict{}
	}
	c.start()
	q.awaitReceives(4)
	full.Store(true)
	q.send("0", 2*maxScaledReceivers)
	eventually(t, "polling has stopped", func() bool { return q.open.Load() == 0 && hasRefused.Load() })
	c.stop()
	c.awaitStop()

	visible, released := 0, 0
	for messages := peek(t, q.server, q.url); len(messages) > 0; messages = peek(t, q.server, q.url) {
		for _, m := range messages {
			visible++
			released += receiveCount(m) - 1
		}
	}
	if stored := len(c.bodies()); stored+visible != q.total || released == 0 || released > 2*maxScaledReceivers {
		t.Errorf("of %d messages, %d are stored and %d are visible, with %d earlier receives", q.total, stored, visible, released)
	}
}

func TestAnOpenPollDoesNotTakeWhatAStopReleases(t *testing.T) {
	t.Parallel()
	q := newDistantQueue(t, false)
	q.send("", 1)
	c := q.listen("concurrency: 2")
	c.verdict = func(context.Context, *devices.Message) devices.Verdict {
		return devices.Verdict{Err: errors.New("not now")}
	}
	c.start().awaitEmits(1)
	eventually(t, "the other receiver polls", func() bool { return q.open.Load() == 1 })
	c.stop()
	c.awaitStop()
	if left := peek(t, q.server, q.url); len(left) != 1 || receiveCount(left[0]) != 2 {
		t.Errorf("want one message, which the listener received once; got %+v", left)
	}
}

func TestLongestWaitUsesTheClockOfSQS(t *testing.T) {
	message := func(attributes string) types.Message {
		values := strings.Split(attributes, ",")
		return types.Message{Attributes: map[string]string{
			"SentTimestamp": values[0], "ApproximateFirstReceiveTimestamp": values[1], "ApproximateReceiveCount": values[2],
		}}
	}
	if got := longestWait([]types.Message{message("1000,1030,1"), message("1020,1030,1")}); got != 30*time.Millisecond {
		t.Errorf("got %v, want 30ms", got)
	}
	for _, unknown := range []string{"1000,1001,2", "1000,,1", ",,"} {
		if got := longestWait([]types.Message{message(unknown)}); got < minBacklogWait {
			t.Errorf("%s gave %v, which would never be a backlog", unknown, got)
		}
	}
}

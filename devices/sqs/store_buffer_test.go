package sqs

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs/internal/sqsproxy"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestPrefetchedReceivesAreRenewedAndReleasedAtStop(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs of a second or more")
	}
	t.Parallel()
	s := sqstest.StartLocal(t)
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "2"})
	s.Send(t, url, "", numbered("m", 25)...)
	p := sqsproxy.Start(t, s, nil)
	c := newChannel(t, name, p.URL, "concurrency: 1")
	var judged atomic.Int32
	c.verdict = func(ctx context.Context, m *devices.Message) devices.Verdict {
		if judged.Add(1) <= 10 {
			return devices.Verdict{}
		}
		return blockedUntil(nil)(ctx, m)
	}
	c.start().awaitEmits(11)

	// The second receive is blocked in the channel. The third is not full, and
	// waits behind it.
	eventually(t, "all that was received and not stored is renewed", func() bool {
		var handles []string
		for _, call := range p.Calls("ChangeMessageVisibilityBatch") {
			for _, e := range call.Input.Entries {
				handles = append(handles, e.ReceiptHandle)
			}
		}
		slices.Sort(handles)
		return len(slices.Compact(handles)) == min(25, 10*len(p.Calls("ReceiveMessage")))-10
	})
	c.stop()
	c.awaitStop()
	if n := len(c.emits()); n != 20 {
		t.Errorf("%d emits, want none after the stop timed out on the second receive", n)
	}
	if n := len(peek(t, s, url)) + len(peek(t, s, url)); n < 15 {
		t.Errorf("%d messages are visible after the stop, want 15", n)
	}
}

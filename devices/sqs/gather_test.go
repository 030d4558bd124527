package sqs

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sqstest"
)

func TestAnOutageAndAStopCoverEveryReceiveInHand(t *testing.T) {
	t.Parallel()
	s := sqstest.StartLocal(t)
	name, url := s.Queue(t, false, map[string]string{"VisibilityTimeout": "2"})
	s.Send(t, url, "", numbered("m", 25)...)
	p := startProxy(t, s, nil)
	c := newChannel(t, name, p.URL)
	var judged atomic.Int32
	c.judge = func(ctx context.Context, m *devices.Message) devices.Verdict {
		if judged.Add(1) <= 10 {
			return devices.Verdict{}
		}
		return blockedUntil(nil)(ctx, m)
	}
	c.start().awaitOffers(11)

	// The second receive is stuck in the channel. A third is short, and waits behind it.
	eventually(t, "all that was received and not stored is renewed", func() bool {
		var handles []string
		for _, call := range p.calls("ChangeMessageVisibilityBatch") {
			for _, e := range call.input.Entries {
				handles = append(handles, e.ReceiptHandle)
			}
		}
		slices.Sort(handles)
		return len(slices.Compact(handles)) == min(25, 10*len(p.calls("ReceiveMessage")))-10
	})
	c.stop()
	c.awaitStop()
	if n := len(c.offers()); n != 20 {
		t.Errorf("%d offers, want none after the stop has waited for the second receive in vain", n)
	}
	if n := len(peek(t, s, url)) + len(peek(t, s, url)); n < 15 {
		t.Errorf("%d messages are visible after the stop, want 15", n)
	}
}

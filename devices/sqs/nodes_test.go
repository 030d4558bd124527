package sqs_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// SQS gives a group to one receive at a time, and a node deletes only what it
// has stored. So the order of a group is kept without singleton.
func TestNodesThatPollOneFIFOQueueKeepItsOrder(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, true, 0, sqstest.ReordersAfterExpiry, sqstest.SharesAGroup)
	r.start(engine.Options{Node: "first"}, `
- {name: in, type: sqs-listen, queue: "${Q}", wait: 1s, visibility: 10m, max_messages: 2, concurrency: 2}
- {name: q, type: queue}
- {name: work, type: work}`)
	setup := r.Setup
	setup.Options.Node = "second"
	second := enginetest.Start(t, setup)
	hasStored := func(n *enginetest.Node) bool {
		c, err := n.Channel(context.Background(), "c0")
		return err == nil && c.Devices[0].Passed > 0
	}
	var sent []string
	send := func() {
		for range 20 {
			sent = append(sent, fmt.Sprint(len(sent)))
		}
		r.sqs.Send(t, r.url, "g", sent[len(sent)-20:]...)
	}
	enginetest.Eventually(t, func() error {
		send()
		if !hasStored(r.Node) || !hasStored(second) {
			return fmt.Errorf("one node has taken all %d messages", len(sent))
		}
		return nil
	})
	send()
	r.Stop()
	send()
	enginetest.AwaitCounts(t, second.MustQueue(t, "c0", "q"), counts{Processed: int64(len(sent))})
	second.Stop()
	if !slices.Equal(r.passed, sent) {
		t.Errorf("the order is %v", r.passed)
	}
}

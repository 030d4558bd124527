package sqs

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxBufferedReceives is how many receives may share one commit.
	// maxBufferedBytes limits the total body size of one buffered receive.
	maxBufferedReceives = 6
	maxBufferedBytes    = 64 << 10
	// fastStore is how fast the last batch must have been stored for the buffer
	// to be used.
	fastStore = 100 * time.Millisecond
)

// A storeBuffer lets a single receiver continue to receive while the channel
// commits. All receives that arrive during one commit are stored in the next,
// in the order of their arrival. The manual calls this prefetching.
type storeBuffer struct {
	*receiver
	inbox chan bufferedReceive
	// pending counts the receives that went into the inbox and are not stored yet.
	pending sync.WaitGroup
}

// A bufferedReceive is one receive in the inbox. Its messages are kept hidden until
// stopRenewing is called.
type bufferedReceive struct {
	messages     []types.Message
	visibility   time.Duration
	stopRenewing func()
}

// shouldBuffer reports whether the queue is busy and the channel is keeping
// up. The buffer does not help with several receivers, which share commits
// anyway. Nor does it help on a FIFO queue, which gives no more of a group
// until the delete.
func (s *storeBuffer) shouldBuffer(messages []types.Message) bool {
	if s.config.Concurrency != 1 || s.client.fifo {
		return false
	}
	size := 0
	for _, m := range messages {
		size += len(aws.ToString(m.Body))
	}
	return s.lastStoreFast.Load() && len(messages) == maxBatch && size <= maxBufferedBytes
}

// submit stores one batch of received messages, after all earlier batches. It
// either puts the batch in the inbox, or waits for the inbox to empty and stores
// the batch directly.
func (s *storeBuffer) submit(ctx context.Context, messages []types.Message) {
	workCtx := devices.Grace(ctx)
	b := newReceivedBatch(s.client, messages, s.visibility)
	if !s.shouldBuffer(messages) {
		b.renewDuring(workCtx, s.health, s.pending.Wait)
		s.store(ctx, messages, s.visibility)
		return
	}
	claimed := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		b.renewDuring(workCtx, s.health, func() { <-claimed })
	})
	stopRenewing := func() {
		close(claimed)
		renewing.Wait()
	}
	s.pending.Add(1)
	s.inbox <- bufferedReceive{messages, s.visibility, stopRenewing}
}

// storeAll stores the receives in the inbox. It returns when the inbox is
// closed and empty.
func (s *storeBuffer) storeAll(ctx context.Context) {
	for first := range s.inbox {
		first.stopRenewing()
		messages := first.messages
		more := len(s.inbox)
		for range more {
			next := <-s.inbox
			next.stopRenewing()
			messages = append(messages, next.messages...)
		}
		s.store(ctx, newestCopies(messages), first.visibility)
		s.pending.Add(-1 - more)
	}
}

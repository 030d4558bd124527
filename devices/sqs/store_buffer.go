package sqs

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxBufferedReceives is how many receives may share one commit.
	// maxBufferedBytes limits the total size of one buffered receive.
	maxBufferedReceives = 6
	maxBufferedBytes    = 64 * devices.KB
)

// A storeBuffer lets a single receiver continue to receive while the channel
// commits. All receives that arrive during one commit are stored in the next,
// in the order of their arrival. The manual calls this prefetching.
//
// The engine's group commit cannot replace it: that joins concurrent emits,
// which have no order.
type storeBuffer struct {
	*receiver
	inbox chan bufferedReceive
	// pending counts the receives that went into the inbox and are not stored yet.
	pending sync.WaitGroup
	storing sync.WaitGroup
}

// A bufferedReceive is one receive in the inbox. Its messages are kept hidden until
// stopRenewing is called.
type bufferedReceive struct {
	messages     []types.Message
	visibility   time.Duration
	stopRenewing func()
}

// usesStoreBuffer reports whether a buffer helps. Several receivers share commits
// anyway, and a FIFO queue gives no more of a group until the delete.
func (l *listener) usesStoreBuffer() bool {
	return !l.config.scales() && l.config.initialReceivers() == 1 && !l.client.fifo
}

func startStoreBuffer(ctx context.Context, r *receiver) *storeBuffer {
	s := &storeBuffer{receiver: r, inbox: make(chan bufferedReceive, maxBufferedReceives-1)}
	s.storing.Go(func() { s.storeAll(ctx) })
	return s
}

// close returns when all submitted messages are stored or released.
func (s *storeBuffer) close() {
	close(s.inbox)
	s.storing.Wait()
}

// submit stores one batch of received messages, after all earlier batches. If the
// queue is busy and the channel keeps up, it puts the batch in the inbox. Otherwise
// it waits for the inbox to empty, and stores the batch directly.
func (s *storeBuffer) submit(ctx context.Context, messages []types.Message, visibility time.Duration) {
	stopRenewing := newReceivedBatch(s.client, messages, visibility).startRenewing(devices.Grace(ctx), s.health)
	if s.lastStoreFast.Load() && len(messages) == maxBatch && totalSize(messages) <= maxBufferedBytes {
		s.pending.Add(1)
		s.inbox <- bufferedReceive{messages, visibility, stopRenewing}
		return
	}
	s.pending.Wait()
	stopRenewing()
	s.store(ctx, messages, visibility)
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

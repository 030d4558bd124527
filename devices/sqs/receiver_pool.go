package sqs

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
)

// A receiverPool has the receivers of one run of a listener, and what they share.
type receiverPool struct {
	*listener
	emit devices.Emit
	// idleSlot has capacity 1. While the queue is empty or failing, only the
	// receiver that has the slot polls.
	idleSlot chan struct{}
	// failedAttemptIDs has the ReceiveRequestAttemptId of each failed receive.
	// The next receive repeats it, even if the failed one's receiver has ended.
	failedAttemptIDs chan string
	retrier          *bucketRetrier
	receivers        sync.WaitGroup
	// scaler is nil if the number of receivers is fixed.
	scaler *scaler

	// mu guards running, and the scaler's fields.
	mu      sync.Mutex
	running int
}

func newReceiverPool(l *listener, emit devices.Emit) *receiverPool {
	p := &receiverPool{
		listener:         l,
		emit:             emit,
		idleSlot:         make(chan struct{}, 1),
		failedAttemptIDs: make(chan string, maxConcurrency),
		retrier:          &bucketRetrier{listener: l, emit: emit, slots: make(chan struct{}, maxWaitingBatches)},
		running:          l.config.initialReceivers(),
	}
	if l.config.scales() {
		p.scaler = newScaler()
	}
	return p
}

// run returns when ctx has ended and all received messages are stored or released.
func (p *receiverPool) run(ctx context.Context) {
	for range p.config.initialReceivers() {
		r := &receiver{receiverPool: p, idle: true}
		p.receivers.Go(func() { r.run(ctx) })
	}
	p.receivers.Wait()
	p.retrier.running.Wait()
}

// rescale takes the result of a receiver's cycle, and starts more receivers if
// the scaler asks for them. It reports whether this receiver is to continue.
func (p *receiverPool) rescale(ctx context.Context, from *receiver, c cycle) bool {
	if p.scaler == nil {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scaler.observe(c, p.running)
	if p.running > p.scaler.limit {
		p.running--
		return false
	}
	for p.running < p.scaler.limit {
		p.running++
		r := &receiver{receiverPool: p, settings: from.settings, settingsAt: from.settingsAt}
		p.receivers.Go(func() { r.run(ctx) })
	}
	return true
}

// recordFailure tells the scaler of a failed call that is not part of a cycle.
func (p *receiverPool) recordFailure() {
	if p.scaler == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scaler.observe(cycle{failed: true}, p.running)
}

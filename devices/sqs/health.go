package sqs

import (
	"slices"
	"sync"
	"time"
)

// health combines three results into the device's health: polls, calls that use
// a receipt handle, and reads from S3. If it used only polls, a device that
// cannot delete would look healthy.
type health struct {
	report func(error)

	mu         sync.Mutex
	pollErr    error
	receiptErr error
	// handleUntil is when handleErr expires. Its messages may have gone to
	// another consumer, and then no later call would clear the error.
	handleUntil time.Time
	// bucketWaits lists the batches that wait for a bucket, oldest first.
	bucketWaits []bucketWait
}

type bucketWait struct {
	batch *receivedBatch
	err   error
}

// recordBucketWait records why a batch's messages cannot be read. A nil error
// means that they no longer wait.
func (h *health) recordBucketWait(batch *receivedBatch, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.bucketWaits, func(w bucketWait) bool { return w.batch == batch })
	switch {
	case i < 0 && err != nil:
		h.bucketWaits = append(h.bucketWaits, bucketWait{batch, err})
	case err != nil:
		h.bucketWaits[i].err = err
	case i >= 0:
		h.bucketWaits = slices.Delete(h.bucketWaits, i, i+1)
	}
	h.update()
}

func (h *health) recordPoll(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pollErr = err
	h.update()
}

// recordReceiptErrors records the errors of one delete, renewal or release. Its
// messages are hidden for at most visibility.
func (h *health) recordReceiptErrors(errs []error, visibility time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.receiptErr
	h.receiptErr = firstFault(errs)
	h.handleUntil = time.Now().Add(visibility + time.Minute)
	if before != nil || h.receiptErr != nil {
		h.update()
	}
}

func (h *health) update() {
	err := h.pollErr
	if err == nil && time.Now().Before(h.handleUntil) {
		err = h.receiptErr
	}
	if err == nil && len(h.bucketWaits) > 0 {
		err = h.bucketWaits[0].err
	}
	h.report(err)
}

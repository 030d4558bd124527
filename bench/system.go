package main

import (
	"context"
	"slices"
	"time"
)

// batchSize is how many messages go in a commit, and in a batch.
const batchSize = 500

// A system is a queue that delivers to a checker. It delivers nothing until it is started.
type system interface {
	// put stores the messages with these numbers, in one commit.
	put(ctx context.Context, from, to int) error
	start(ctx context.Context) error
	// finished reports whether the database has the outcome of all n messages.
	finished(ctx context.Context, n int) (bool, error)
}

// A subject is a system with its checker and its database.
type subject struct {
	system
	*checker
	url string
}

// An opener makes a subject on a new database.
type opener func(context.Context) (subject, error)

// store stores n more messages, a batch at a time.
func (s subject) store(ctx context.Context, n, batch int) error {
	from := s.expect(n)
	for end := from + n; from < end; from += batch {
		if err := s.put(ctx, from, min(from+batch, end)); err != nil {
			return err
		}
	}
	return nil
}

func (s subject) awaitDelivery(ctx context.Context) error {
	_, err := s.await(ctx)
	return err
}

// check waits until the database has every outcome, and checks that no message was delivered twice in that time.
func (s subject) check(ctx context.Context) error {
	if err := waitUntil(ctx, func() (bool, error) { return s.finished(ctx, len(s.seen)) }); err != nil {
		return err
	}
	return s.awaitDelivery(ctx)
}

// timed runs the steps, and returns the rate of messages up to the last delivery.
func (s subject) timed(ctx context.Context, n int, steps ...func() error) (float64, error) {
	perSecond, err := rate(n, append(steps, func() error { return s.awaitDelivery(ctx) })...)
	if err != nil {
		return 0, err
	}
	return perSecond, s.check(ctx)
}

// storeThenDrain times the storing of a backlog, and then its processing.
func (s subject) storeThenDrain(ctx context.Context, n int) (float64, error) {
	return s.timed(ctx, n, func() error { return s.store(ctx, n, batchSize) }, func() error { return s.start(ctx) })
}

// drain times the processing of a backlog.
func (s subject) drain(ctx context.Context, n int) (float64, error) {
	if err := s.store(ctx, n, batchSize); err != nil {
		return 0, err
	}
	return s.timed(ctx, n, func() error { return s.start(ctx) })
}

// flow times intake and processing together.
func (s subject) flow(ctx context.Context, n int) (float64, error) {
	if err := s.start(ctx); err != nil {
		return 0, err
	}
	return s.timed(ctx, n, func() error { return s.store(ctx, n, batchSize) })
}

// latency returns the median milliseconds from the call that stores a message to its delivery, on an idle queue.
func (s subject) latency(ctx context.Context, n int) (float64, error) {
	if err := s.start(ctx); err != nil {
		return 0, err
	}
	const warmUp = 10
	var waits []float64
	for range warmUp + n {
		time.Sleep(5 * time.Millisecond) // longer than any system's cooldown
		began := time.Now()
		if err := s.store(ctx, 1, 1); err != nil {
			return 0, err
		}
		at, err := s.await(ctx)
		if err != nil {
			return 0, err
		}
		waits = append(waits, at.Sub(began).Seconds()*1000)
	}
	return median(slices.Delete(waits, 0, warmUp)), s.check(ctx)
}

// onNewSubject returns a measurement that does some work with n messages on a new subject.
func onNewSubject(name string, open opener, work func(subject, context.Context, int) (float64, error), n int) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		s, err := open(ctx)
		if err != nil {
			return 0, err
		}
		return work(s, ctx, n)
	}}
}

// intake returns the rate at which batches are stored.
func (s subject) intake(ctx context.Context, n int) (float64, error) {
	return rate(n, func() error { return s.store(ctx, n, batchSize) })
}

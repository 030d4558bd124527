package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxTries is how often one message meets a deadlock or a serialization
// failure in one call, before it is cancelled.
const maxTries = 4

// batchRoom is the size of answers past which a call postpones the rest of its messages.
const batchRoom = 16 * devices.MB

// A job is one message's statement.
type job struct {
	// place is the message's in its batch.
	place   int
	message *devices.Message
	params  [][]byte
	// answer counts only once its transaction has committed.
	answer answer
	// version is that of the message's journal entry, if it has one.
	version string
	// saved is set if an earlier try has committed.
	saved *savedResult
}

// A batch deals its messages into transactions.
//
// A transaction that is refused is rolled back whole, and its messages are
// dealt again. None is larger than the streak of messages committed since the
// last refusal, so a bad message ends up alone, and the work that is thrown
// away never exceeds the work that was done. The streak outlives the call
// because a key's later messages come back in another after each failure.
type batch struct {
	*database
	messages []*devices.Message
	results  []devices.Result
	// again is a stack of the jobs that were rolled back, with the earliest on top.
	again []*job
	// next is the place of the first message that has never been dealt.
	next int
	// failedAt has, for a key, the place of its first message that failed.
	failedAt map[string]int
	// used is the size of the answers that messages have taken.
	used devices.Size
}

func (d *database) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	b := &batch{database: d, messages: messages, results: make([]devices.Result, len(messages)), failedAt: map[string]int{}}
	undone := devices.Cancel(errors.New("an earlier message of its key failed"))
	if err := b.run(ctx); err != nil {
		undone = devices.Cancel(explain(err))
	} else if b.used >= batchRoom {
		undone = devices.Postpone()
	}
	for i, result := range b.results {
		if result.Outcome == "" {
			b.results[i] = undone
		}
	}
	return b.results
}

// run returns the outage that stopped it, if one did.
func (b *batch) run(ctx context.Context) error {
	streak, tries := b.streak.Load(), 0
	defer func() { b.streak.Store(min(streak, math.MaxInt32)) }()
	for b.used < batchRoom {
		room := batchRoom - b.used
		fitting := 1 + int64(room)/max(1, b.answerSize.Load())
		jobs := b.deal(ctx, int(max(1, min(streak, fitting, int64(len(b.messages))))))
		if len(jobs) == 0 {
			return ctx.Err()
		}
		jobs, err := b.withoutCommitted(ctx, jobs)
		if err != nil {
			return err
		}
		if len(jobs) == 0 {
			continue
		}
		err = b.transact(ctx, jobs, room)
		if err == nil {
			b.apply(jobs)
			streak, tries = streak+int64(len(jobs)), 0
			continue
		}
		if full, ok := errors.AsType[roomError](err); ok {
			streak = int64(full.fitted)
			b.putBack(jobs)
			continue
		}
		fault := classify(err)
		if fault != outage || ctx.Err() != nil {
			// After a time-out too, in case the transaction was too much for it.
			streak = 0
		}
		switch {
		case fault == outage:
			return err
		case len(jobs) == 1 && fault == badMessage:
			b.fail(jobs[0].place, explain(err))
			tries = 0
			continue
		case len(jobs) == 1:
			if tries++; tries == maxTries || !backoff.Sleep(ctx, backoff.Policy{Initial: 10 * time.Millisecond, Max: time.Second}.Wait(tries)) {
				return err
			}
		}
		b.putBack(jobs)
	}
	return nil
}

// withoutCommitted gives their saved results to the first jobs, if an earlier try
// has committed them. It returns the jobs to run now, which end before the next such one.
func (b *batch) withoutCommitted(ctx context.Context, jobs []*job) ([]*job, error) {
	if err := b.recall(ctx, jobs); err != nil {
		return nil, err
	}
	first := slices.IndexFunc(jobs, func(j *job) bool { return j.saved != nil })
	switch {
	case first < 0:
		return jobs, nil
	case first > 0:
		b.putBack(jobs[first:])
		return jobs[:first], nil
	}
	for ; len(jobs) > 0 && jobs[0].saved != nil && b.used < batchRoom; jobs = jobs[1:] {
		j := jobs[0]
		if b.stopped(j.place) {
			continue
		}
		j.saved.note(j.message)
		var err error
		j.answer, err = b.answerOf(ctx, j.message, pgconn.NewCommandTag(j.saved.Tag), j.saved.result)
		switch {
		case err == nil:
			b.apply(jobs[:1])
		case classify(err) == badMessage:
			b.fail(j.place, err)
		default:
			return nil, err
		}
	}
	b.putBack(jobs)
	return nil, nil
}

// apply gives the messages the answers of jobs that have committed.
func (b *batch) apply(jobs []*job) {
	var size devices.Size
	for _, j := range jobs {
		b.results[j.place] = j.answer.apply(j.message)
		size += j.answer.size()
	}
	b.used += size
	b.answerSize.Store(int64(size) / int64(len(jobs)))
}

// putBack has jobs dealt again, ahead of all others.
func (b *batch) putBack(jobs []*job) {
	for _, j := range slices.Backward(jobs) {
		j.answer, j.saved = answer{}, nil
		b.again = append(b.again, j)
	}
}

// deal returns the next jobs in order, up to size of them.
func (b *batch) deal(ctx context.Context, size int) []*job {
	jobs := make([]*job, 0, size)
	for len(jobs) < size && len(b.again) > 0 {
		top := len(b.again) - 1
		if j := b.again[top]; !b.stopped(j.place) {
			jobs = append(jobs, j)
		}
		b.again = b.again[:top]
	}
	for ; len(jobs) < size && b.next < len(b.messages) && ctx.Err() == nil; b.next++ {
		if b.stopped(b.next) {
			continue
		}
		j := &job{place: b.next, message: b.messages[b.next]}
		if err := b.bind(ctx, j); err == nil {
			jobs = append(jobs, j)
		} else if ctx.Err() == nil {
			b.fail(b.next, err)
		}
	}
	return jobs
}

// bind gives each parameter as text, which the server reads as the type that it needs.
func (b *batch) bind(ctx context.Context, j *job) error {
	j.params = make([][]byte, len(b.Params))
	for i, param := range b.Params {
		value, ok, err := param.Value(ctx, j.message)
		if err != nil {
			return fmt.Errorf("the parameter $%d: %w", i+1, err)
		} else if ok {
			j.params[i] = []byte(value.Data)
		}
	}
	return nil
}

func (b *batch) fail(place int, cause error) {
	b.results[place] = devices.Fail(cause)
	if key := b.messages[place].Key; key != "" {
		b.failedAt[key] = place
	}
}

func (b *batch) stopped(place int) bool {
	first, failed := b.failedAt[b.messages[place].Key]
	return failed && first < place
}

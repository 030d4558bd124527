package postgres

import (
	"cmp"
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

// maxDoubtsInRow is how many messages in a row may fail doubtfully before a call postpones the rest.
const maxDoubtsInRow = 32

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
	// size is the present streak, and so the most jobs of the next transaction.
	size int64
	// tries counts one job's conflicts, and doubtsInRow the doubtful failures since the last commit.
	tries, doubtsInRow int
	// ended says that the rest is postponed. So it is once a transaction ends after lastStart, unless that is zero.
	ended     bool
	lastStart time.Time
	// uncertain has the places of the messages that may have committed, and lostCommit the reason.
	uncertain  map[int]bool
	lostCommit error
}

func (d *database) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	b := &batch{
		database: d, messages: messages, results: make([]devices.Result, len(messages)),
		failedAt: map[string]int{}, uncertain: map[int]bool{},
	}
	if deadline, ok := ctx.Deadline(); ok {
		b.lastStart = time.Now().Add(time.Until(deadline) / 2)
	}
	err := b.run(ctx)
	for i, result := range b.results {
		if result.Outcome == "" {
			b.results[i] = b.undone(i, err)
		}
	}
	return b.results
}

// undone returns the result of a message that has none when the batch ends. err is the outage that ended it, or nil.
func (b *batch) undone(place int, err error) devices.Result {
	switch {
	case b.uncertain[place]:
		return devices.Cancel(devices.Unanswered(explain(cmp.Or(err, b.lostCommit))))
	case err != nil:
		return devices.Cancel(explain(err))
	case b.stopped(place):
		return devices.Cancel(errors.New("an earlier message of its key failed"))
	}
	return devices.Postpone()
}

// run returns the outage that stopped it, if one did.
func (b *batch) run(ctx context.Context) error {
	b.size = b.streak.Load()
	defer func() { b.streak.Store(min(b.size, math.MaxInt32)) }()
	for b.used < batchRoom && !b.ended {
		room := batchRoom - b.used
		fitting := 1 + int64(room)/max(1, b.answerSize.Load())
		jobs := b.deal(ctx, int(max(1, min(b.size, fitting, int64(len(b.messages))))))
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
			b.size += int64(len(jobs))
			b.tries, b.doubtsInRow = 0, 0
		} else if outage := b.afterFailure(ctx, jobs, err); outage != nil {
			return outage
		}
		// A message must not fail for the time that earlier ones have used.
		if !b.lastStart.IsZero() && time.Now().After(b.lastStart) {
			return b.lateError(err)
		}
	}
	return nil
}

// lateError returns the error of a call that has used its time, which is nil if it has made progress. err is the last transaction's.
func (b *batch) lateError(err error) error {
	if b.results[0].Outcome != "" {
		return nil
	}
	return cmp.Or(err, context.DeadlineExceeded)
}

// afterFailure fails the jobs of a transaction, or has them dealt again. It returns the error if that ends the batch.
func (b *batch) afterFailure(ctx context.Context, jobs []*job, err error) error {
	if full, ok := errors.AsType[roomError](err); ok {
		b.size = int64(full.fitted)
		b.putBack(jobs)
		return nil
	}
	fault := b.classify(err)
	if fault != outage || ctx.Err() != nil {
		// After a time-out too, in case the transaction was too much for it.
		b.size = 0
	}
	switch {
	case fault == outage:
		return err
	case fault == unanswered:
		return b.afterLostCommit(ctx, jobs, err)
	case len(jobs) > 1:
		b.putBack(jobs)
	case fault == conflict:
		b.tries++
		if b.tries == maxTries || !backoff.Sleep(ctx, backoff.Policy{Initial: 10 * time.Millisecond, Max: time.Second}.Wait(b.tries)) {
			return err
		}
		b.putBack(jobs)
	default:
		b.failJob(jobs[0], err)
	}
	return nil
}

// afterLostCommit deals with jobs that may have committed. With a journal they are dealt
// once more, since [database.recall] can then learn their outcome from the server.
func (b *batch) afterLostCommit(ctx context.Context, jobs []*job, err error) error {
	if b.journal == nil && len(jobs) == 1 {
		b.results[jobs[0].place] = devices.Fail(b.failure(err))
		return err
	}
	for _, j := range jobs {
		b.uncertain[j.place] = true
	}
	if b.journal == nil || b.lostCommit != nil || ctx.Err() != nil {
		return err
	}
	b.lostCommit = err
	b.putBack(jobs)
	return nil
}

// failJob fails a job that was alone in its transaction.
func (b *batch) failJob(j *job, err error) {
	b.fail(j.place, b.failure(err))
	b.results[j.place].ReadOnly = b.mayBeLookup && !b.hasWritten.Load()
	b.tries = 0
	if !b.results[j.place].Doubtful {
		return
	}
	b.doubtsInRow++
	// The message may pass later, and nothing else keeps messages without a key in order.
	b.ended = j.message.Key == "" || b.doubtsInRow == maxDoubtsInRow
}

// withoutCommitted gives their saved results to the first jobs, if an earlier try
// has committed them. It returns the jobs to run now, which end before the next such one.
func (b *batch) withoutCommitted(ctx context.Context, jobs []*job) ([]*job, error) {
	if err := b.recall(ctx, jobs); err != nil {
		return nil, err
	}
	for _, j := range jobs {
		if j.saved == nil {
			delete(b.uncertain, j.place)
		}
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
		case b.classify(err) == badMessage:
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
		b.results[j.place].ReadOnly = j.answer.readOnly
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

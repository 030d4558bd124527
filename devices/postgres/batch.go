package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxTries is how many deadlocks or serialization failures one message may have
// in one call. It is then cancelled.
const maxTries = 4

// maxAnswerBytes limits the total size of one call's answers. Above it, the
// remaining messages are postponed.
const maxAnswerBytes = 16 * devices.MB

// maxDoubtsInRow is how many messages in a row may have a doubtful failure. The
// remaining messages are then postponed.
const maxDoubtsInRow = 32

// A job is one message's statement.
type job struct {
	// index is the message's index in its batch.
	index   int
	message *devices.Message
	params  [][]byte
	// answer is valid only after its transaction has committed.
	answer answer
	// version is the version of the message's journal entry, if it has one.
	version string
	// saved is set if an earlier try has committed.
	saved *savedResult
}

// namedParams returns the parameters that are not null, as $1, $2 and so on.
func (j *job) namedParams() map[string]string {
	params := make(map[string]string, len(j.params))
	for i, value := range j.params {
		if value != nil {
			params["$"+strconv.Itoa(i+1)] = string(value)
		}
	}
	return params
}

// A batch splits the messages of one call into transactions.
//
// If the server refuses a transaction, all of it is rolled back and its
// messages are tried again. The streak is the number of messages committed
// since the last refusal. No transaction is larger than the streak. So a bad
// message ends up alone in its transaction, and the work that is rolled back
// never exceeds the work that is committed. The streak is kept between calls,
// because after a failure the later messages of that key return in another
// call.
type batch struct {
	*database
	messages []*devices.Message
	results  []devices.Result
	// retries is a stack of the jobs that were rolled back, with the earliest on
	// top.
	retries []*job
	// next is the index of the first message that has no job yet.
	next int
	// failedAt has, for each key, the index of its first message that failed.
	failedAt map[string]int
	// used is the total size of the answers that were applied to messages.
	used devices.Size
	// size is the current streak, which limits the next transaction.
	size int64
	// tries counts one job's conflicts. doubtsInRow counts the doubtful failures
	// since the last commit.
	tries, doubtsInRow int
	// ended is true if the remaining messages are to be postponed.
	ended bool
	// lastStart is the time after which no further transaction starts. Zero means no limit.
	lastStart time.Time
	// uncertain has the indexes of the messages that may have committed.
	// lostCommit is the reason.
	uncertain  map[int]bool
	lostCommit error
}

// ProcessBatch implements [devices.BatchProcessor].
func (d *database) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	b := &batch{
		database:  d,
		messages:  messages,
		results:   make([]devices.Result, len(messages)),
		failedAt:  map[string]int{},
		uncertain: map[int]bool{},
	}
	if deadline, ok := ctx.Deadline(); ok {
		b.lastStart = time.Now().Add(time.Until(deadline) / 2)
	}
	err := b.run(ctx)
	for i, result := range b.results {
		if result.Outcome == "" {
			b.results[i] = b.unprocessedResult(i, err)
		}
	}
	return b.results
}

// unprocessedResult returns the result of a message that has none when the
// batch ends. err is the outage that ended the batch, or nil.
func (b *batch) unprocessedResult(index int, err error) devices.Result {
	switch {
	case b.uncertain[index]:
		return devices.Cancel(devices.Unanswered(explain(cmp.Or(err, b.lostCommit))))
	case err != nil:
		return devices.Cancel(explain(err))
	case b.stopped(index):
		return devices.Cancel(errors.New("an earlier message of its key failed"))
	}
	return devices.Postpone()
}

// run runs transactions until the batch ends. It returns the outage that
// stopped it, or nil.
func (b *batch) run(ctx context.Context) error {
	b.size = b.streak.Load()
	defer func() { b.streak.Store(min(b.size, math.MaxInt32)) }()
	for b.used < maxAnswerBytes && !b.ended {
		room := maxAnswerBytes - b.used
		jobs := b.nextJobs(ctx, b.transactionSize(room))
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
			b.tries = 0
			b.doubtsInRow = 0
		} else {
			stopErr := b.afterFailure(ctx, jobs, err)
			if stopErr != nil {
				return stopErr
			}
		}
		// Stop early, so that no message fails because earlier ones used up the
		// time.
		if !b.lastStart.IsZero() && time.Now().After(b.lastStart) {
			return b.lateError(err)
		}
	}
	return nil
}

// transactionSize returns how many jobs the next transaction may have, given
// the room that is left for answers.
func (b *batch) transactionSize(room devices.Size) int {
	fitting := 1 + int64(room)/max(1, b.answerSize.Load())
	size := min(b.size, fitting, int64(len(b.messages)))
	return int(max(1, size))
}

// lateError returns the error of a call that has used up its time. It is nil if
// the call made progress. err is the error of the last transaction.
func (b *batch) lateError(err error) error {
	if b.results[0].Outcome != "" {
		return nil
	}
	return cmp.Or(err, context.DeadlineExceeded)
}

// afterFailure handles a failed transaction: it fails its job, or queues its
// jobs for another try. It returns an error if the batch must stop.
func (b *batch) afterFailure(ctx context.Context, jobs []*job, err error) error {
	if full, ok := errors.AsType[batchFullError](err); ok {
		b.size = int64(full.fitted)
		b.requeue(jobs)
		return nil
	}
	fault := b.classify(err)
	if fault != outage || ctx.Err() != nil {
		// A time-out also resets the streak, because the transaction may have been
		// too large.
		b.size = 0
	}
	switch {
	case fault == outage:
		return err
	case fault == unanswered:
		return b.afterLostCommit(ctx, jobs, err)
	case len(jobs) > 1:
		b.requeue(jobs)
	case fault == conflict:
		b.tries++
		if b.tries == maxTries {
			return err
		}
		pause := backoff.Policy{Initial: 10 * time.Millisecond, Max: time.Second}
		if !backoff.Sleep(ctx, pause.Wait(b.tries)) {
			return err
		}
		b.requeue(jobs)
	default:
		b.failJob(jobs[0], err)
	}
	return nil
}

// afterLostCommit handles jobs that may have committed. With a journal they are
// queued once more, because [database.loadSaved] can then ask the server for
// their outcome.
func (b *batch) afterLostCommit(ctx context.Context, jobs []*job, err error) error {
	if b.journal == nil && len(jobs) == 1 {
		b.results[jobs[0].index] = devices.Fail(b.markedError(err))
		return err
	}
	for _, j := range jobs {
		b.uncertain[j.index] = true
	}
	if b.journal == nil || b.lostCommit != nil || ctx.Err() != nil {
		return err
	}
	b.lostCommit = err
	b.requeue(jobs)
	return nil
}

// failJob fails a job that was alone in its transaction.
func (b *batch) failJob(j *job, err error) {
	j.message.Record(devices.Exchange{Protocol: devices.SQL, Code: -1, Request: b.summary, Status: "rolled back", Fields: j.namedParams()})
	b.fail(j.index, b.markedError(err))
	b.results[j.index].ReadOnly = b.mayBeLookup && !b.hasWritten.Load()
	b.tries = 0
	if !b.results[j.index].Doubtful {
		return
	}
	b.doubtsInRow++
	// The message may still pass later. If it has no key, only ending the batch
	// keeps later messages from overtaking it.
	b.ended = j.message.Key == "" || b.doubtsInRow == maxDoubtsInRow
}

// withoutCommitted handles the jobs that an earlier try has committed. If the
// first jobs are such jobs, it applies their saved results and returns none.
// Otherwise it returns the jobs before the first such job. It queues the rest
// again.
func (b *batch) withoutCommitted(ctx context.Context, jobs []*job) ([]*job, error) {
	if err := b.loadSaved(ctx, jobs); err != nil {
		return nil, err
	}
	for _, j := range jobs {
		if j.saved == nil {
			delete(b.uncertain, j.index)
		}
	}
	first := slices.IndexFunc(jobs, func(j *job) bool { return j.saved != nil })
	switch {
	case first < 0:
		return jobs, nil
	case first > 0:
		b.requeue(jobs[first:])
		return jobs[:first], nil
	}
	for len(jobs) > 0 && jobs[0].saved != nil && b.used < maxAnswerBytes {
		j := jobs[0]
		jobs = jobs[1:]
		if b.stopped(j.index) {
			continue
		}
		j.saved.logUse(j.message)
		var err error
		j.answer, err = b.answerOf(ctx, j.message, pgconn.NewCommandTag(j.saved.Tag), j.saved.result)
		switch {
		case err == nil:
			b.apply([]*job{j})
		case b.classify(err) == badMessage:
			b.fail(j.index, err)
		default:
			return nil, err
		}
	}
	b.requeue(jobs)
	return nil, nil
}

// apply applies the answers of committed jobs to their messages.
func (b *batch) apply(jobs []*job) {
	var size devices.Size
	for _, j := range jobs {
		j.answer.exchange.Fields = j.namedParams()
		b.results[j.index] = j.answer.apply(j.message)
		b.results[j.index].ReadOnly = j.answer.readOnly
		size += j.answer.size()
	}
	b.used += size
	b.answerSize.Store(int64(size) / int64(len(jobs)))
}

// requeue queues jobs for another try, before all others.
func (b *batch) requeue(jobs []*job) {
	for _, j := range slices.Backward(jobs) {
		j.answer = answer{}
		j.saved = nil
		b.retries = append(b.retries, j)
	}
}

// nextJobs returns up to size jobs, in order.
func (b *batch) nextJobs(ctx context.Context, size int) []*job {
	jobs := make([]*job, 0, size)
	for len(jobs) < size && len(b.retries) > 0 {
		top := len(b.retries) - 1
		j := b.retries[top]
		b.retries = b.retries[:top]
		if !b.stopped(j.index) {
			jobs = append(jobs, j)
		}
	}
	for len(jobs) < size && b.next < len(b.messages) && ctx.Err() == nil {
		index := b.next
		b.next++
		if b.stopped(index) {
			continue
		}
		j := &job{index: index, message: b.messages[index]}
		err := b.bind(ctx, j)
		if err == nil {
			jobs = append(jobs, j)
		} else if ctx.Err() == nil {
			b.fail(index, err)
		}
	}
	return jobs
}

// bind evaluates the job's parameters. Each is sent as text, and the server
// converts it to the type that it needs.
func (b *batch) bind(ctx context.Context, j *job) error {
	j.params = make([][]byte, len(b.Params))
	for i, param := range b.Params {
		value, ok, err := param.Value(ctx, j.message)
		if err != nil {
			return fmt.Errorf("the parameter $%d: %w", i+1, err)
		}
		if ok {
			j.params[i] = []byte(value.Data)
		}
	}
	return nil
}

func (b *batch) fail(index int, cause error) {
	b.results[index] = devices.Fail(cause)
	if key := b.messages[index].Key; key != "" {
		b.failedAt[key] = index
	}
}

// stopped reports whether an earlier message of the same key has failed.
func (b *batch) stopped(index int) bool {
	first, failed := b.failedAt[b.messages[index].Key]
	return failed && first < index
}

package poll

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
)

// maxSleep limits one sleep, because the wall clock can jump during it.
const maxSleep = 10 * time.Second

// A Step does one part of a poll, such as a page. due is true for the first step of a poll.
type Step func(ctx context.Context, due bool) (Result, error)

// A Result is what a [Step] has done. It also counts if the step has failed.
type Result struct {
	// Found counts the new messages.
	Found int
	// More says that the poll needs another step, after the wait Delay.
	More  bool
	Delay time.Duration
	// Waiting is [devices.PollStatus.Waiting].
	Waiting string
	// RetryAt is the earliest time for the next step, if the partner has named one.
	RetryAt time.Time
	// Problem is reported as an error is, but does not delay the next poll.
	Problem error
}

// A QuotingError has a detail that may quote the partner's data. The console shows that, and the server's log does not.
type QuotingError struct{ Summary, Detail string }

func (e QuotingError) Error() string { return strings.TrimSuffix(e.Summary+": "+e.Detail, ": ") }

// A Loop runs a source's polls. A source that embeds it is a [devices.Poller].
type Loop struct {
	env   devices.Env
	times Times
	retry backoff.Policy
	now   chan struct{}

	mu      sync.Mutex
	status  devices.PollStatus
	running bool
}

// NewLoop returns a loop that polls at the times. After a failure it waits for longer each time, up to a minute.
func NewLoop(env devices.Env, times Times) *Loop {
	return &Loop{env: env, times: times, retry: backoff.Policy{Initial: time.Second, Max: time.Minute}, now: make(chan struct{}, 1)}
}

// IsSingleton implements [devices.Singleton].
func (*Loop) IsSingleton() bool { return true }

// PollNow implements [devices.Poller].
func (l *Loop) PollNow() { wake.Signal(l.now) }

// PollStatus implements [devices.Poller].
func (l *Loop) PollStatus() (devices.PollStatus, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status, l.running
}

func (l *Loop) update(change func(*devices.PollStatus)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

// reset clears the status at the start and at the end of a run.
func (l *Loop) reset(running bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.status = devices.PollStatus{}
	l.running = running
}

// Poll runs polls until ctx ends. The first is at once, unless the times are those of a cron expression. Then it is
// at the first time after finished, which is when the last complete poll ended, on any node.
func (l *Loop) Poll(ctx context.Context, finished time.Time, step Step) {
	l.reset(true)
	defer l.reset(false)
	l.env.Health(nil)

	dueAt := time.Now()
	if l.IsCron() {
		dueAt = l.times.next(finished)
	}
	stepAt := dueAt
	found, failures := 0, 0
	hasFailed := false
	for {
		asked := l.sleep(ctx, stepAt)
		if ctx.Err() != nil {
			return
		}
		due := asked || hasFailed || !time.Now().Before(dueAt)
		if due {
			dueAt = l.times.next(time.Now())
		}
		result, err := step(ctx, due)
		if ctx.Err() != nil {
			return
		}
		found += result.Found
		if errors.Is(err, devices.ErrStateChanged) {
			// This is no failure. Either the next step loads the new state, or the engine stops this source.
			result, err = Result{More: true, Delay: 100 * time.Millisecond}, nil
			dueAt = time.Now()
		}

		hasFailed = err != nil
		switch {
		case hasFailed:
			failures++
			stepAt = time.Now().Add(l.retry.Wait(failures))
		case result.More:
			// Steps that only lead back to the one that has failed are no recovery.
			if result.Found > 0 {
				failures = 0
			}
			stepAt = time.Now().Add(result.Delay)
		default:
			failures = 0
			if !l.IsCron() {
				dueAt = l.times.next(time.Now())
			}
			stepAt = dueAt
		}
		if result.RetryAt.After(stepAt) {
			stepAt = result.RetryAt
		}
		l.report(found, result.Waiting, cmp.Or(err, result.Problem))
		if !result.More || result.Delay > 0 || err != nil {
			found = 0
		}
	}
}

// IsCron reports whether the polls are at the times of a cron expression.
func (l *Loop) IsCron() bool { return l.times.cron != nil }

// sleep waits until a time, or until ctx ends. It reports true if an operator has asked for a poll.
func (l *Loop) sleep(ctx context.Context, until time.Time) (asked bool) {
	defer l.update(func(s *devices.PollStatus) { s.NextPoll = time.Time{} })
	for time.Now().Before(until) {
		l.update(func(s *devices.PollStatus) { s.NextPoll = until })
		select {
		case <-ctx.Done():
			return false
		case <-l.now:
			return true
		case <-time.After(min(time.Until(until), maxSleep)):
		}
	}
	return false
}

func (l *Loop) report(found int, waiting string, err error) {
	if quoting, ok := errors.AsType[QuotingError](err); ok {
		l.env.Health(errors.New(quoting.Summary))
	} else {
		l.env.Health(err)
	}
	l.update(func(s *devices.PollStatus) {
		*s = devices.PollStatus{LastPoll: time.Now(), Found: found, Waiting: waiting}
		if err != nil {
			s.Error = err.Error()
		}
	})
}

package devicetest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// CheckSource checks a kind of source against the device contract. With the
// given settings, the source must:
//
//   - pass [CheckKind];
//   - emit only new messages;
//   - continue after a refusal;
//   - return nil when its context ends;
//   - work when it is run a second time;
//   - leave no goroutine running after it is closed.
//
// feed makes a message available to the source. It is called repeatedly while
// the source runs, so it may ignore an error if the source is not ready yet.
func CheckSource(t testing.TB, kind devices.Kind, settings string, feed func()) {
	t.Helper()
	check(t, kind, settings, func(ctx context.Context, device any) error {
		source, ok := device.(devices.Source)
		if !ok {
			return errors.New("it is not a source")
		}
		first := guard("a refusal", func() error {
			return runFaults(ctx, source, feed, devices.Permanent(errors.New("it is refused")))
		})
		second := guard("a second run", func() error {
			return runFaults(ctx, source, feed, devices.ErrFull)
		})
		return errors.Join(first, second)
	})
}

// runFaults runs a source until it has emitted twice. The first emit is refused
// with the given error.
func runFaults(ctx context.Context, source devices.Source, feed func(), refusal error) error {
	running, stop := context.WithTimeout(ctx, callTimeout-time.Second)
	defer stop()
	var feeder sync.WaitGroup
	feeder.Go(func() {
		tick := time.Tick(50 * time.Millisecond)
		for running.Err() == nil {
			feed()
			<-tick
		}
	})

	var mu sync.Mutex
	var fault error
	calls := 0
	seen := map[*devices.Message]bool{nil: true}
	err := source.Run(devices.WithGrace(running, ctx), func(_ context.Context, messages ...*devices.Message) []devices.Verdict {
		mu.Lock()
		defer mu.Unlock()
		verdicts := make([]devices.Verdict, len(messages))
		for i, m := range messages {
			if seen[m] {
				fault = errors.New("it emitted a message that is not new: use NewMessage for each")
			}
			seen[m] = true
			verdicts[i].ID = strconv.Itoa(len(seen))
			if calls == 0 {
				verdicts[i] = devices.Verdict{Err: refusal}
			}
		}
		if len(messages) > 0 {
			calls++
		}
		if calls == 2 {
			stop()
		}
		return verdicts
	})
	early := running.Err() == nil
	stop()
	feeder.Wait()
	switch {
	case early:
		return errors.Join(errors.New("it returned before its context had ended"), err)
	case err != nil:
		return fmt.Errorf("it returned an error at its stop: %w", err)
	case calls < 2:
		return fmt.Errorf("it emitted %d times, and then no more", calls)
	}
	return fault
}

// Run runs a source of the kind with the given emit, until the returned function is called or the test ends.
func Run(t testing.TB, kind devices.Kind, settings string, emit devices.Emit) (stop func()) {
	t.Helper()
	source := open[devices.Source](t, kind, settings, "a source")
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- source.Run(devices.WithGrace(ctx, context.Background()), emit) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("run %s: %v", kind.Type, err)
		}
	})
	t.Cleanup(stop)
	return stop
}

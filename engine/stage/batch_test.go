package stage_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

func never() bool { return false }

// A batchFake is a batch processor that records the bodies of each batch.
type batchFake struct {
	*fake
	batches []string
}

func (b *batchFake) ProcessBatch(ctx context.Context, messages []*devices.Message) (results []devices.Result) {
	var bodies []string
	for _, m := range messages {
		bodies = append(bodies, string(m.Body()))
		results = append(results, b.process(ctx, m))
	}
	b.batches = append(b.batches, strings.Join(bodies, " "))
	return results
}

type keyKeeperFake struct{ *batchFake }

func (keyKeeperFake) KeepsKeyOrder() {}

// newBatch makes a message of each word. The word without its digits is the message's key.
func newBatch(words string) (attempts []*stage.Attempt) {
	for word := range strings.FieldsSeq(words) {
		attempt := newAttempt(word)
		attempt.Message.Key = strings.TrimRight(word, "0123456789")
		attempts = append(attempts, attempt)
	}
	return attempts
}

func wantStates(t *testing.T, attempts []*stage.Attempt, want string) {
	t.Helper()
	var states []string
	for _, attempt := range attempts {
		if attempt.EndedByEngine {
			states = append(states, "stopped")
		} else {
			states = append(states, string(attempt.State))
		}
	}
	if got := strings.Join(states, " "); got != want {
		t.Errorf("the states are %q, want %q", got, want)
	}
}

func TestABatchKeepsTheOrderOfEachKey(t *testing.T) {
	kinds := map[string]func(*fake) devices.Processor{
		"processor":       func(f *fake) devices.Processor { return f },
		"batch processor": func(f *fake) devices.Processor { return &batchFake{fake: f} },
		"key keeper":      func(f *fake) devices.Processor { return keyKeeperFake{&batchFake{fake: f}} },
	}
	for name, c := range map[string]struct {
		result            devices.Result
		holds             bool
		states, delivered string
	}{
		"a retry":            {result: outage, states: "queued processed stopped processed", delivered: "b1 b2"},
		"an error with hold": {result: failure, holds: true, states: "errored processed stopped processed", delivered: "b1 b2"},
		"an error":           {result: failure, states: "errored processed processed processed", delivered: "b1 a2 b2"},
		"a filter":           {result: devices.Filter("no"), states: "filtered processed processed processed", delivered: "b1 a2 b2"},
	} {
		for kind, wrap := range kinds {
			t.Run(name+" at a "+kind, func(t *testing.T) {
				out := passing()
				s := build(processor("first", wrap(returningFor("a1", c.result))), destination("out", out))
				s.HoldsOnError = c.holds
				attempts := newBatch("a1 b1 a2 b2")
				s.RunBatch(t.Context(), attempts, false, never)
				wantStates(t, attempts, c.states)
				wantCalls(t, out, strings.Fields(c.delivered)...)
			})
		}
	}
}

func TestOnlyAKeyKeeperGetsSeveralMessagesOfAKeyInOneCall(t *testing.T) {
	plain := &batchFake{fake: passing()}
	keeper := &batchFake{fake: passing()}
	build(destination("plain", plain), destination("keeper", keyKeeperFake{keeper})).RunBatch(t.Context(), newBatch("a1 a2 b1 1 2 a3"), false, never)
	if want := []string{"a1 b1 1 2", "a2", "a3"}; !slices.Equal(plain.batches, want) {
		t.Errorf("the batch processor got %q, want %q", plain.batches, want)
	}
	if want := []string{"a1 a2 b1 1 2 a3"}; !slices.Equal(keeper.batches, want) {
		t.Errorf("the key keeper got %q, want %q", keeper.batches, want)
	}
}

func TestAMessageThatResumesLaterDoesNotHandOverBeforeAnEarlierOne(t *testing.T) {
	attempts := newBatch("a1 a2")
	attempts[1].Device = "next"
	build(destination("out", returning(outage)), queue("next")).RunBatch(t.Context(), attempts, false, never)
	wantStates(t, attempts, "queued stopped")
	if attempts[1].Successors != nil {
		t.Error("the later message has a successor")
	}
}

func TestAPanicInABatchErrorsOnlyItsMessage(t *testing.T) {
	d := &batchFake{fake: doing(func(m *devices.Message) devices.Result {
		if m.Key == "b" {
			panic("oops")
		}
		m.SetBody([]byte(string(m.Body()) + "!"))
		return devices.Pass()
	})}
	attempts := newBatch("a1 b1 c1")
	build(processor("d", d)).RunBatch(t.Context(), attempts, false, never)
	wantStates(t, attempts, "processed errored processed")
	wantBody(t, attempts[0], "a1!")
}

func TestAPostponedMessageEndsTheBatch(t *testing.T) {
	attempts := newBatch("a1 b1")
	d := &batchFake{fake: returningFor("b1", devices.Postpone())}
	fitted := build(processor("d", d)).RunBatch(t.Context(), attempts, false, never)
	wantStates(t, attempts, "processed stopped")
	if fitted != 1 {
		t.Errorf("%d messages fitted, want 1", fitted)
	}
}

func TestStoppingLeavesTheRestOfABatchQueued(t *testing.T) {
	out := passing()
	attempts := newBatch("a1 b1 c1")
	build(destination("out", out)).RunBatch(t.Context(), attempts, false, func() bool { return len(out.bodies) > 0 })
	wantStates(t, attempts, "processed stopped stopped")
	wantStopped(t, attempts[1], record.Queued, "out")
}

func TestAStrictBatchStopsAtAnOutageOfAMessageWithoutAKey(t *testing.T) {
	for strict, want := range map[bool]string{true: "queued stopped stopped", false: "queued processed processed"} {
		attempts := newBatch("1 2 3")
		build(destination("out", returningFor("1", outage))).RunBatch(t.Context(), attempts, strict, never)
		wantStates(t, attempts, want)
	}
}

package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// A statefulSource is a user's own source, which gives its environment to the test whenever it starts.
type statefulSource struct {
	env       devices.Env
	singleton bool
	started   chan devices.Env
	// paused gets what Env.Paused says whenever the source stops.
	paused chan bool
}

func (s statefulSource) IsSingleton() bool { return s.singleton }

func (s statefulSource) Run(ctx context.Context, _ devices.Emit) error {
	s.started <- s.env
	<-ctx.Done()
	s.paused <- s.env.Paused()
	return nil
}

func startStateful(t *testing.T, singleton bool, queueSettings string) (*rig, statefulSource) {
	source := statefulSource{singleton: singleton, started: make(chan devices.Env, 10), paused: make(chan bool, 10)}
	kind := devices.SourceKind("stateful", "Keeps a state.", struct{}{}, func(_ struct{}, env devices.Env) (devices.Source, error) {
		opened := source
		opened.env = env
		return opened, nil
	})
	text := "name: c\ndevices:\n- {name: in, type: stateful}\n- {name: q, type: queue, " + queueSettings + "}\n" + one
	return newRigWith(t, enginetest.Setup{Kinds: []devices.Kind{kind}, Channels: []string{text}}), source
}

func wantState(t *testing.T, state devices.State, want string) {
	t.Helper()
	if got, err := state.Load(t.Context()); err != nil || got != want {
		t.Errorf("the state is %q (%v), want %q", got, err, want)
	}
}

func TestAStateChangesOnlyFromTheValueThatWasRead(t *testing.T) {
	t.Parallel()
	r, source := startStateful(t, false, "")
	state := (<-source.started).State
	for _, step := range []struct {
		old, value string
		want       error
	}{
		{"x", "1", devices.ErrStateChanged},
		{"", "1\x00\xff", nil},
		{"", "1\x00\xff", nil}, // a repeat, as after a lost answer
		{"", "0", devices.ErrStateChanged},
		{"1\x00\xff", "2", nil},
	} {
		if err := state.CompareAndSet(t.Context(), step.old, step.value); !errors.Is(err, step.want) {
			t.Errorf("from %q to %q: got %v, want %v", step.old, step.value, err, step.want)
		}
	}
	r.restart()
	wantState(t, (<-source.started).State, "2")
}

func TestAnOldOwnerCannotMoveTheStateBack(t *testing.T) {
	t.Parallel()
	r, source := startStateful(t, true, "")
	state := (<-source.started).State
	r.must(state.CompareAndSet(t.Context(), "", "9"))

	// The node does not know yet that another has taken the queue, and it cannot take the queue back.
	r.must(r.PauseSource(t.Context(), "c", "test", ""))
	<-source.paused
	r.alter(`UPDATE sluice.queue SET epoch = epoch + 1`)
	if err := state.CompareAndSet(t.Context(), "9", "1"); !errors.Is(err, devices.ErrStateChanged) {
		t.Errorf("the old owner got %v", err)
	}
	wantState(t, state, "9")
}

func TestASourceKnowsThatItsSynchronousQueueIsPaused(t *testing.T) {
	t.Parallel()
	r, source := startStateful(t, true, "mode: synchronous")
	<-source.started
	r.must(r.q.Pause(t.Context(), "test", ""))
	equal(t, "paused by the queue", <-source.paused, true)
	r.must(r.q.Resume(t.Context()))
	<-source.started
	r.Stop()
	equal(t, "paused at a stop", <-source.paused, false)
}

func TestARepeatKeepsItsIDRemembered(t *testing.T) {
	t.Parallel()
	for name, file := range map[string]string{
		"whole": channel("", one),
		"parts": withPreQueue(channel("", one), "- {name: parts, type: split, by: lines}\n"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigWith(t, enginetest.Setup{
				Channels: []string{file}, Kinds: []devices.Kind{split.Kind()}, Options: engine.Options{Remember: time.Millisecond},
			})
			isRepeat := func() bool {
				m := enginetest.Message("a", "", "1\n2")
				m.RememberFor = 10 * time.Hour
				verdict := r.tap.Emit(t.Context(), m)[0]
				r.must(verdict.Err)
				return verdict.Duplicate
			}
			equal(t, "the first", isRepeat(), false)
			for range 3 {
				r.ageSourceIDs("6h")
				equal(t, "a repeat within the time", isRepeat(), true)
			}
			const rowsSQL = `SELECT k::text FROM sluice.known_id k ORDER BY 1`
			rows := r.sqlColumn(rowsSQL)
			equal(t, "a prompt repeat", isRepeat(), true)
			equalAll(t, "the rows after it", r.sqlColumn(rowsSQL), rows...)
			r.ageSourceIDs("11h")
			equal(t, "after the time", isRepeat(), false)
		})
	}
}

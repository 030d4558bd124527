package stage_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

func targetsOf(attempt *stage.Attempt) (targets []string) {
	for _, next := range attempt.Successors {
		targets = append(targets, next.To)
	}
	return targets
}

func TestTheEndOfAStageHandsOverToTheNextQueue(t *testing.T) {
	attempt := newAttempt("m")
	attempt.Message.ID = "7"
	build(processor("d", appending("1", devices.Pass())), queue("next")).Run(t.Context(), attempt)
	wantStopped(t, attempt, record.Processed, "")
	want := []string{"c/next"}
	if step := lastStep(attempt); step.Kind != record.Decision || !slices.Equal(step.Next, want) || !slices.Equal(targetsOf(attempt), want) {
		t.Fatalf("the step is %+v, and the targets are %q", step, targetsOf(attempt))
	}
	if m := attempt.Successors[0].Message; string(m.Body()) != "m1" || m.ID != "" || m.Attempt != 0 {
		t.Errorf("the successor is %+v", m)
	}

	before := attempt.BeforeHandover("full")
	wantStopped(t, before, record.Queued, "next")
	if len(before.Steps) != 1 || before.Successors != nil || attempt.State != record.Processed {
		t.Errorf("before the hand-over it is %+v, and the original is %s", before, attempt.State)
	}
}

func TestBranch(t *testing.T) {
	none := []config.Route{{When: constant{}, To: "x/no"}}
	some := slices.Concat(none, []config.Route{{When: constant{text: "yes"}, To: "x/a"}, {To: "x/b"}, {To: "x/a"}})
	broken := []config.Route{{To: "x/a"}, {When: constant{err: devices.Permanent(errors.New("bad"))}, To: "x/b"}}
	for name, c := range map[string]struct {
		settings  config.Branch
		hops      int32
		state     record.State
		targets   []string
		continues bool
	}{
		"all matches":         {settings: config.Branch{Routes: some}, state: record.Processed, targets: []string{"x/a", "x/b"}},
		"the first match":     {settings: config.Branch{Routes: some, Match: config.MatchFirst}, state: record.Processed, targets: []string{"x/a"}},
		"no match":            {settings: config.Branch{Routes: none}, state: record.Errored},
		"otherwise: filtered": {settings: config.Branch{Routes: none, Otherwise: config.OtherwiseFiltered}, state: record.Filtered},
		"otherwise: continue": {settings: config.Branch{Routes: none, Otherwise: config.OtherwiseContinue}, state: record.Processed, continues: true},
		"a failed condition":  {settings: config.Branch{Routes: broken}, state: record.Errored},
		"the hop limit":       {settings: config.Branch{Routes: some}, hops: maxHops, state: record.Errored},
	} {
		after := passing()
		attempt := newAttempt("m")
		attempt.Hops = c.hops
		build(branch(c.settings), processor("after", after)).Run(t.Context(), attempt)
		if attempt.State != c.state || !slices.Equal(targetsOf(attempt), c.targets) || (after.bodies != nil) != c.continues {
			t.Errorf("%s: %s with the targets %q, and the next device got %q", name, attempt.State, targetsOf(attempt), after.bodies)
		}
		if step := attempt.Steps[0]; !slices.Equal(step.Next, c.targets) || step.Parts != 0 {
			t.Errorf("%s: the step is %+v", name, step)
		}
		for _, next := range attempt.Successors {
			if next.Hops != 1 {
				t.Errorf("%s: a successor has %d hops", name, next.Hops)
			}
		}
	}
}

func TestACycleMayMultiplyAMessageOnlyUpToALimit(t *testing.T) {
	s := build(branch(config.Branch{Routes: []config.Route{{To: "x/a"}, {To: "x/b"}}}))
	s.Cyclic = func(string) bool { return true }
	attempt := newAttempt("m")
	attempt.LoopFanOut = 500
	s.Run(t.Context(), attempt)
	if len(attempt.Successors) != 2 || attempt.Successors[0].LoopFanOut != 1000 {
		t.Errorf("at the limit the successors are %+v", attempt.Successors)
	}
	attempt = newAttempt("m")
	attempt.LoopFanOut = 501
	s.Run(t.Context(), attempt)
	wantStopped(t, attempt, record.Errored, "route")
}

func TestThePartsOfASplitInheritFromTheirMessage(t *testing.T) {
	attempt := newAttempt("one two")
	m := attempt.Message
	m.Key = "key"
	m.TraceID = "trace"
	m.SourceID = "file"
	m.Restricted = true
	build(device("split", devices.RoleExpander, wordSplitter{}), queue("parts")).Run(t.Context(), attempt)
	wantStopped(t, attempt, record.Processed, "")
	var got []string
	for _, next := range attempt.Successors {
		part := next.Message
		got = append(got, fmt.Sprintf("%s %s %s %s %s %t", next.To, part.Body(), part.Key, part.TraceID, part.SourceID, part.Restricted))
	}
	if want := []string{"c/parts one key trace file#0 true", "c/parts two key trace file#1 true"}; !slices.Equal(got, want) {
		t.Errorf("the parts are %q, want %q", got, want)
	}
	if step := lastStep(attempt); step.Parts != 2 || !slices.Equal(step.Next, []string{"c/parts"}) {
		t.Errorf("the step is %+v", step)
	}
}

func TestASplitWithNoPartsOrTooLargePartsHasNoSuccessors(t *testing.T) {
	s := build(device("split", devices.RoleExpander, wordSplitter{}), queue("parts"))
	largest := strings.Repeat("x", int(maxBody)) + " "
	for body, state := range map[string]record.State{
		" ":                        record.Filtered,
		"x" + largest:              record.Errored,
		strings.Repeat(largest, 3): record.Errored,
	} {
		attempt := run(t, s, body)
		wantStopped(t, attempt, state, "split")
		if attempt.Successors != nil {
			t.Errorf("a body of %d bytes has %d successors", len(body), len(attempt.Successors))
		}
	}
}

func TestAFetchersMessagesAreStoredAtOnce(t *testing.T) {
	s := build(device("fetch", devices.RoleExpander, wordFetcher{}), queue("fetched"))
	var stored []string
	s.Store = func(_ context.Context, to, fetcher string, _ *devices.Message, messages []*devices.Message) []devices.Verdict {
		stored = append(stored, fmt.Sprintf("%s %s %s", to, fetcher, messages[0].Body()))
		return make([]devices.Verdict, len(messages))
	}
	attempt := run(t, s, "one two")
	wantStopped(t, attempt, record.Processed, "")
	if want := []string{"c/fetched fetch one", "c/fetched fetch two"}; !slices.Equal(stored, want) || attempt.Successors != nil {
		t.Errorf("stored %q with %d successors, want %q with none", stored, len(attempt.Successors), want)
	}
}

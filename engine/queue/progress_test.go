package queue

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

// attemptEnding returns a new item, and an attempt of it that has ended in the state at the device "d".
func attemptEnding(q *Queue, state record.State) (*item, *stage.Attempt) {
	it := q.intake.receive("source", newMessage("key", "card 4111"))
	attempt := it.beginAttempt(q.Stage)
	attempt.State = state
	attempt.Device = "d"
	attempt.Reason = "4111 is not valid"
	attempt.Steps = []record.Step{{Kind: record.Call, Device: "d", Outcome: string(devices.Failed), Reason: attempt.Reason}}
	return it, attempt
}

func TestTheHistorySettingDecidesWhichStatesKeepTheirSteps(t *testing.T) {
	all := []record.State{record.Queued, record.Delayed, record.Processed, record.Filtered, record.Errored}
	for _, c := range []struct {
		history string
		resends int32
		want    []record.State
	}{
		{history: config.HistoryAll, want: all},
		{history: config.HistoryErrors, want: []record.State{record.Queued, record.Delayed, record.Errored}},
		{history: config.HistoryErrors, resends: 1, want: all},
		{history: config.HistoryNone, resends: 1},
	} {
		q := newTestQueue(t, config.Queue{History: c.history})
		var got []record.State
		for _, state := range all {
			it, attempt := attemptEnding(q, state)
			attempt.Requeues = c.resends
			if q.progress(it, attempt).History != "" {
				got = append(got, state)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("history %s, %d requeues: %v keep their steps, want %v", c.history, c.resends, got, c.want)
		}
	}
}

func TestAChangedBodyIsKeptWholeOnlyIfTheMessageCanResume(t *testing.T) {
	const changed = "changed body"
	for _, c := range []struct {
		history  string
		state    record.State
		body     string
		fullSize int32
	}{
		{history: config.HistoryNone, state: record.Queued, body: changed},
		{history: config.HistoryNone, state: record.Delayed, body: changed},
		{history: config.HistoryNone, state: record.Errored, body: changed},
		{history: config.HistoryNone, state: record.Processed, fullSize: 12},
		{history: config.HistoryAll, state: record.Processed, body: "chan", fullSize: 12},
		{history: config.HistoryAll, state: record.Filtered, body: "chan", fullSize: 12},
	} {
		q := newTestQueue(t, config.Queue{History: c.history, HistoryMaxBytes: 4})
		it, attempt := attemptEnding(q, c.state)
		attempt.Message.SetBody([]byte(changed))
		if p := q.progress(it, attempt); string(p.FinalBody) != c.body || p.FullSize != c.fullSize {
			t.Errorf("history %s, %s: got %q with the full size %d", c.history, c.state, p.FinalBody, p.FullSize)
		}
	}
}

func TestOnlyChangedContentIsStoredAgain(t *testing.T) {
	q := newTestQueue(t, config.DefaultQueue())
	it, attempt := attemptEnding(q, record.Queued)
	if p := q.progress(it, attempt); p.Changed() {
		t.Errorf("without a change: %+v", p)
	}
	attempt.Message.SetMeta("name", devices.Text("value"))
	if p := q.progress(it, attempt); p.FinalBody != nil || record.DecodeMeta(p.FinalMeta)["name"].Data != "value" {
		t.Errorf("with new metadata: %+v", p)
	}
	attempt.Message.SetBody(nil)
	if p := q.progress(it, attempt); p.FinalBody == nil {
		t.Error("an emptied body is stored as unchanged")
	}
}

func TestAnEarlierAttemptsProgressIsKept(t *testing.T) {
	q := newTestQueue(t, config.DefaultQueue())
	it, attempt := attemptEnding(q, record.Queued)
	attempt.Message.SetBody([]byte("changed"))
	it.setProgress(q.progress(it, attempt))

	second := it.beginAttempt(q.Stage)
	second.State = record.Errored
	second.Steps = attempt.Steps
	p := q.progress(it, second)
	if string(p.FinalBody) != "changed" || p.Device != "d" || p.Attempts != 2 || len(record.Steps(p.History)) != 2 {
		t.Errorf("after the second attempt: %+v", p)
	}
	second.EndedByEngine = true
	if got := q.progress(it, second).Attempts; got != 1 {
		t.Errorf("an attempt that the engine stopped is counted: there are %d", got)
	}
}

func TestARestrictedMessageResumesAsRestricted(t *testing.T) {
	q := newTestQueue(t, config.DefaultQueue())
	it, attempt := attemptEnding(q, record.Queued)
	attempt.Message.Restricted = true
	it.setProgress(q.progress(it, attempt))
	if !it.row.AsFinal().Restricted {
		t.Errorf("the restriction is lost in %+v", it.row.Progress)
	}
}

func TestErasingTheBodyLeavesNothingThatQuotesIt(t *testing.T) {
	for _, history := range []string{config.HistoryAll, config.HistoryNone} {
		q := newTestQueue(t, config.Queue{History: history, DeleteBodyOn: []string{string(record.Errored)}})
		it, attempt := attemptEnding(q, record.Errored)
		attempt.Message.SetBody([]byte("4111"))
		attempt.Message.SetMeta("card", devices.Text("4111"))
		if p := q.progress(it, attempt); !p.ErasesBody || p.Changed() || strings.Contains(p.History+p.Reason, "4111") {
			t.Errorf("history %s: got %+v", history, p)
		}
		attempt.State = record.Queued
		if p := q.progress(it, attempt); p.ErasesBody {
			t.Errorf("history %s: the body of a queued message is erased", history)
		}
	}
}

func TestWhichErrorsHold(t *testing.T) {
	for name, c := range map[string]struct {
		onError, key  string
		lanes         int
		strictSegment bool
		want          bool
	}{
		"on_error: continue":         {key: "k", lanes: 1},
		"a key":                      {onError: config.OnErrorHold, key: "k", lanes: 2, want: true},
		"no key":                     {onError: config.OnErrorHold, lanes: 2},
		"no key, and one lane":       {onError: config.OnErrorHold, lanes: 1, want: true},
		"no key in a strict segment": {onError: config.OnErrorHold, lanes: 2, strictSegment: true, want: true},
	} {
		q := newTestQueue(t, config.Queue{OnError: c.onError, Concurrency: c.lanes})
		it, attempt := attemptEnding(q, record.Errored)
		it.message.Key = c.key
		it.strict = c.strictSegment
		if got := q.progress(it, attempt).HoldsKey; got != c.want {
			t.Errorf("%s: HoldsKey is %t", name, got)
		}
		attempt.State = record.Filtered
		if q.progress(it, attempt).HoldsKey {
			t.Errorf("%s: a filtered message holds its key", name)
		}
	}
}

func TestAMessageIsDueNoLaterThanItExpires(t *testing.T) {
	q := newTestQueue(t, config.Queue{ExpireAfter: time.Hour})
	it, attempt := attemptEnding(q, record.Delayed)
	since := it.row.QueuedAt
	for wait, want := range map[time.Duration]time.Duration{time.Minute: time.Minute, 2 * time.Hour: time.Hour} {
		attempt.DueAt = since.Add(wait)
		if got := q.progress(it, attempt).DueAt.Sub(since); got != want {
			t.Errorf("a delay of %v is due after %v, want %v", wait, got, want)
		}
	}
}

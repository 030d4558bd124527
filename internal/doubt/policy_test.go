package doubt_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/doubt"
)

// A history gives messages their results at one device, a second apart.
type history struct {
	policy  doubt.Policy
	partner doubt.Partner
	seconds int
	counts  map[string]*doubt.Counts
}

func (h *history) tick() time.Time {
	h.seconds++
	return start.Add(time.Duration(h.seconds) * time.Second)
}

func (h *history) record(name string) *doubt.Record {
	if c := h.counts[name]; c != nil {
		return new(c.Record)
	}
	return nil
}

func (h *history) pass(name string) { h.partner.RecordSuccess(h.record(name), h.tick()) }

func (h *history) fail(name string, result devices.Result) doubt.Decision {
	f := doubt.Failure{Result: result, At: h.tick(), Evidence: h.partner.Evidence()}
	h.partner.RecordFailure(h.record(name), &f)
	if h.counts == nil {
		h.counts = map[string]*doubt.Counts{}
	}
	if h.counts[name] == nil {
		h.counts[name] = new(doubt.Counts)
	}
	decision, _ := h.policy.Decide(h.counts[name], f)
	return decision
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	const retry, wait, fail, proven, giveUp = doubt.Retry, doubt.Wait, doubt.Fail, doubt.Proven, doubt.GiveUp
	type results = []devices.Result
	type verdicts = []doubt.Decision
	// other is another message that passes.
	other := devices.Pass()
	plain, transient := devices.Fail(errors.New("no")), devices.Fail(devices.Transient(errors.New("not yet")))
	refusal := devices.Fail(devices.Permanent(devices.Doubtful(errors.New("400"))))
	twice := doubt.Policy{Attempts: 2, Backoff: backoff.Policy{Initial: time.Second, Max: time.Second}}

	for name, c := range map[string]struct {
		policy  doubt.Policy
		results results
		want    verdicts
	}{
		"no evidence":                   {doubt.Policy{}, results{serverError, serverError, serverError, serverError}, verdicts{retry, retry, wait, wait}},
		"evidence":                      {doubt.Policy{}, results{notFound, other, notFound}, verdicts{wait, proven}},
		"a pass during the attempts":    {doubt.Policy{}, results{serverError, other, serverError, serverError, serverError}, verdicts{retry, retry, wait, wait}},
		"an outage after the pass":      {doubt.Policy{}, results{notFound, other, unavailable, notFound, notFound}, verdicts{wait, wait, wait, wait}},
		"no answer, and evidence":       {twice, results{noAnswer, noAnswer, other, noAnswer}, verdicts{retry, wait, proven}},
		"a refusal":                     {twice, results{refusal}, verdicts{fail}},
		"a plain failure":               {doubt.Policy{}, results{plain}, verdicts{fail}},
		"attempts after an outage":      {doubt.Policy{}, results{notFound, notFound, notFound, transient, transient, transient}, verdicts{wait, wait, wait, retry, retry, fail}},
		"giving up in an outage":        {doubt.Policy{GiveUpAfter: 2 * time.Second}, results{unavailable, notFound, unavailable}, verdicts{wait, wait, giveUp}},
		"a rehearsal":                   {doubt.Policy{Mode: doubt.Rehearsing}, results{serverError, serverError, serverError}, verdicts{retry, retry, fail}},
		"a message that is not stored":  {doubt.Policy{Mode: doubt.Returning}, results{serverError}, verdicts{fail}},
		"not stored, and has no answer": {doubt.Policy{Mode: doubt.Returning}, results{noAnswer}, verdicts{wait}},
	} {
		h := history{policy: c.policy}
		var got verdicts
		for _, result := range c.results {
			if result.Outcome == devices.Passed {
				h.pass("other")
			} else {
				got = append(got, h.fail("m", result))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestARequestThatWasInFlightIsNoEvidence(t *testing.T) {
	t.Parallel()
	var h history
	sentAt := h.tick()
	h.fail("m", notFound)
	h.partner.RecordSuccess(nil, sentAt)
	if got := h.fail("m", notFound); got != doubt.Wait {
		t.Errorf("got %v", got)
	}
}

func TestAShortRecoveryErrorsNothing(t *testing.T) {
	t.Parallel()
	var h history
	for range 2 {
		h.fail("a", notFound)
		h.fail("b", notFound)
	}
	h.pass("a")
	for range 3 {
		if got := h.fail("b", notFound); got != doubt.Wait {
			t.Fatalf("in the second outage: got %v", got)
		}
	}
	h.pass("c")
	if got := h.fail("b", notFound); got != doubt.Proven {
		t.Errorf("after the second outage: got %v", got)
	}
}

func TestOnePassIsEvidenceAgainstFewMessages(t *testing.T) {
	t.Parallel()
	var h history
	failAll := func() (errored int) {
		for n := range 1000 {
			if h.fail(string(rune(n)), notFound).IsError() {
				errored++
			}
		}
		return errored
	}
	failAll()
	if gap := h.partner.RetryGap(); gap != 50*time.Millisecond {
		t.Errorf("the gap between retries is %s", gap)
	}
	h.pass("new")
	if gap := h.partner.RetryGap(); gap != 0 {
		t.Errorf("after a pass, the gap between retries is %s", gap)
	}
	if errored := failAll(); errored != 32 {
		t.Errorf("%d were errored", errored)
	}
}

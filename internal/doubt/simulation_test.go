package doubt_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/doubt"
)

var (
	start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

	serverError = devices.Fail(devices.Doubtful(devices.Transient(errors.New("500"))))
	notFound    = devices.Fail(devices.Doubtful(errors.New("404")))
	unavailable = devices.Cancel(errors.New("503"))
	noAnswer    = devices.Fail(devices.Unanswered(errors.New("timed out")))
)

// probeDelay simulates the commits between a failure and the next probe.
const probeDelay = 5 * time.Millisecond

// A simulation is a queue's lanes and one partner, on a simulated clock.
type simulation struct {
	random  *rand.Rand
	policy  doubt.Policy
	partner doubt.Partner
	keys    []*keyQueue
	// answer simulates the partner. It returns the result of a request that arrives at a time, and whether the partner accepts the message.
	answer  func(m *message, at time.Time) (result devices.Result, takes bool)
	latency time.Duration

	requests, errored, reordered int
}

type message struct {
	number int
	counts doubt.Counts
	record *doubt.Record
	taken  bool
	sends  int
}

// A keyQueue is the messages of one key, with the lane that sends them.
type keyQueue struct {
	waiting []*message
	// highest is the highest number that the partner has taken.
	highest int
	// at is the time of the lane's next step. sending is the index of the message whose answer arrives then, or -1.
	at, sentAt, evidence time.Time
	sending              int
	result               devices.Result
	round                *doubt.Round
	dueAt, probeSentAt   time.Time
}

func newSimulation(random *rand.Rand, keys, messages int, latency time.Duration) *simulation {
	s := &simulation{random: random, latency: latency}
	for range keys {
		l := &keyQueue{at: start, sending: -1}
		for number := range messages {
			l.waiting = append(l.waiting, &message{number: number + 1})
		}
		s.keys = append(s.keys, l)
	}
	return s
}

// run goes on until nothing waits, or the time is over.
func (s *simulation) run(longest time.Duration) {
	for len(s.keys) > 0 {
		l := slices.MinFunc(s.keys, func(a, b *keyQueue) int { return a.at.Compare(b.at) })
		switch {
		case l.at.Sub(start) > longest:
			return
		case len(l.waiting) == 0:
			s.keys = slices.DeleteFunc(s.keys, func(other *keyQueue) bool { return other == l })
		case l.sending < 0:
			s.send(l, 0)
		default:
			s.receive(l)
		}
	}
}

func (s *simulation) send(l *keyQueue, index int) {
	m := l.waiting[index]
	took := time.Duration(float64(s.latency) * (0.5 + s.random.Float64()))
	result, takes := s.answer(m, l.at.Add(took/2))
	if result.Unanswered {
		took = max(time.Second, 10*s.latency)
	}
	if takes && !m.taken {
		if m.number < l.highest {
			s.reordered++
		}
		m.taken = true
		l.highest = max(l.highest, m.number)
	}
	s.requests++
	m.sends++
	l.sending = index
	l.result = result
	l.sentAt = l.at
	l.evidence = s.partner.Evidence()
	l.at = l.at.Add(took)
}

func (s *simulation) receive(l *keyQueue) {
	index, m := l.sending, l.waiting[l.sending]
	if l.result.Outcome == devices.Passed {
		s.partner.RecordSuccess(m.record, l.sentAt)
		s.errored += index
		l.waiting = l.waiting[index+1:]
		l.waitUntil(l.at)
		return
	}
	failure := doubt.Failure{Result: l.result, At: l.at, Evidence: l.evidence, Jitter: s.random.Float64()}
	s.partner.RecordFailure(m.record, &failure)
	decision, dueAt := s.policy.Decide(&m.counts, failure)
	m.record = new(m.counts.Record)
	switch {
	case decision.IsError():
		s.errored++
		l.waiting = slices.Delete(l.waiting, index, index+1)
		l.waitUntil(l.at)
	case index == 0:
		l.dueAt = dueAt
		if len(l.waiting) > 1 {
			l.round = s.partner.BeginRound(m.record, len(s.keys) > 1, l.at)
		}
		s.probe(l, 1)
	case l.result.Unanswered:
		s.errored += index
		l.waiting = l.waiting[index:]
		l.waitUntil(dueAt)
	case l.round.MayOvertakeNext() && s.policy.ShouldRepeatProbe(m.record, l.result):
		s.send(l, index)
	case m.record.Doubtful && !m.record.MayHaveArrived():
		l.round.ProbeFailed(l.probeSentAt, l.at)
		s.probe(l, index+1)
	default:
		l.waitUntil(l.dueAt)
	}
}

func (s *simulation) probe(l *keyQueue, index int) {
	if l.round != nil && index < len(l.waiting) && l.round.CanContinue(l.at) {
		l.at = l.at.Add(probeDelay)
		l.probeSentAt = l.at
		s.send(l, index)
	} else {
		l.waitUntil(l.dueAt)
	}
}

// waitUntil ends the lane's round, if it has one, and makes the lane wait until the given time.
func (l *keyQueue) waitUntil(until time.Time) {
	if l.round != nil {
		l.round.End(l.at)
	}
	l.round = nil
	l.sending = -1
	if until.After(l.at) {
		l.at = until
	}
}

// between returns a random duration whose logarithm is uniformly distributed.
func between(random *rand.Rand, shortest, longest time.Duration) time.Duration {
	return time.Duration(float64(shortest) * math.Pow(float64(longest)/float64(shortest), random.Float64()))
}

// outages returns the share of 10,000 outages that errored a good message. Each lasts from a
// second to an hour, and has a latency from a millisecond to a second. fail gives an outage's results.
func outages(t *testing.T, fail func(*rand.Rand) func() devices.Result) float64 {
	const count = 10_000
	random := rand.New(rand.NewPCG(1, 1))
	harmful := 0
	for n := range count {
		keys := []int{1, 1, 4}[n%3]
		s := newSimulation(random, keys, 2+random.IntN(100), between(random, time.Millisecond, time.Second))
		end := start.Add(between(random, time.Second, time.Hour))
		failure := fail(random)
		s.answer = func(_ *message, at time.Time) (devices.Result, bool) {
			if at.Before(end) {
				result := failure()
				return result, result.Unanswered && random.IntN(2) == 0
			}
			return devices.Pass(), true
		}
		s.run(2 * time.Hour)
		if s.reordered > 0 || len(s.keys) > 0 {
			t.Fatalf("outage %d reordered %d messages, and left %d keys waiting", n, s.reordered, len(s.keys))
		}
		if s.errored > 0 {
			harmful++
		}
	}
	share := 100 * float64(harmful) / count
	t.Logf("%.2f%% of the outages errored a good message", share)
	return share
}

func TestFewOutagesErrorAGoodMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: simulates 10,000 outages")
	}
	t.Parallel()
	// Only answers that are doubtful lead to probes, so these are the worst outages of one kind.
	share := outages(t, func(random *rand.Rand) func() devices.Result {
		result := []devices.Result{serverError, notFound}[random.IntN(2)]
		return func() devices.Result { return result }
	})
	if share >= 2 {
		t.Errorf("%.2f%% is not under 2%%", share)
	}
}

func TestAnOutageThatMixesAllFailuresReordersNothing(t *testing.T) {
	t.Parallel()
	outages(t, func(random *rand.Rand) func() devices.Result {
		return func() devices.Result {
			return []devices.Result{serverError, serverError, unavailable, noAnswer}[random.IntN(4)]
		}
	})
}

func TestARunOfBadMessagesIsErroredWithinTwoMinutes(t *testing.T) {
	t.Parallel()
	for _, failure := range []devices.Result{serverError, notFound} {
		for _, bad := range []int{1, 20} {
			s := newSimulation(rand.New(rand.NewPCG(1, 1)), 1, 100, 5*time.Millisecond)
			s.answer = func(m *message, _ time.Time) (devices.Result, bool) {
				if m.number > 10 && m.number <= 10+bad {
					return failure, false
				}
				return devices.Pass(), true
			}
			s.run(2 * time.Minute)
			if s.errored != bad || s.reordered > 0 || len(s.keys) > 0 {
				t.Errorf("of %d with %s, %d were errored and %d reordered; %d keys wait", bad, failure.Reason, s.errored, s.reordered, len(s.keys))
			}
		}
	}
}

func TestAFailingPartnerGetsFewRequests(t *testing.T) {
	t.Parallel()
	for _, failure := range []devices.Result{serverError, notFound, unavailable} {
		for _, length := range []time.Duration{time.Minute, time.Hour} {
			s := newSimulation(rand.New(rand.NewPCG(1, 1)), 1, 5000, 100*time.Microsecond)
			s.answer = func(*message, time.Time) (devices.Result, bool) { return failure, false }
			s.run(length)
			if rate := float64(s.requests) / length.Seconds(); rate > 5 || s.errored > 0 {
				t.Errorf("%s for %s: %.1f requests a second, and %d errors", failure.Reason, length, rate, s.errored)
			}
		}
	}
}

func TestAMessageWithoutAnAnswerIsSentAtMost15TimesIn16Minutes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		s := newSimulation(rand.New(rand.NewPCG(seed, 1)), 1, 10, time.Millisecond)
		first := s.keys[0].waiting[0]
		s.answer = func(*message, time.Time) (devices.Result, bool) { return noAnswer, true }
		s.run(16 * time.Minute)
		if first.sends > 15 || s.requests != first.sends || s.errored > 0 {
			t.Fatalf("seed %d: the first had %d of %d requests, and %d were errored", seed, first.sends, s.requests, s.errored)
		}
	}
}

func TestASlowCommitBeforeAProbeDoesNotDelayTheNextRound(t *testing.T) {
	t.Parallel()
	var partner doubt.Partner
	suspect := &doubt.Record{Doubtful: true, SuspectSince: start, At: start}
	round := partner.BeginRound(suspect, false, start)
	sentAt := start.Add(1900 * time.Millisecond)
	round.ProbeFailed(sentAt, sentAt)
	round.End(sentAt)
	if partner.BeginRound(suspect, false, sentAt.Add(5*time.Second)) != nil {
		t.Error("a round began with no pause")
	}
	if partner.BeginRound(suspect, false, sentAt.Add(15*time.Second)) == nil {
		t.Error("no round began 15 s after the last")
	}
}

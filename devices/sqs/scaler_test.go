package sqs

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// busyCycle returns a full receive from a long backlog.
func busyCycle(duration time.Duration) cycle {
	return cycle{requested: 10, received: 10, size: 10 * devices.KB, waited: time.Minute, duration: duration}
}

// randomCycle returns a busy cycle, which sometimes has one flaw.
func randomCycle(random *rand.Rand) cycle {
	c := busyCycle(time.Duration(20+random.IntN(20)) * time.Millisecond)
	switch random.IntN(200) {
	case 0:
		c = cycle{failed: random.IntN(4) == 0}
	case 1:
		c.slowStore = true
	case 2, 3, 4:
		c.refused = true
	case 5, 6, 7:
		c.received = 1 + random.IntN(5)
	case 8, 9, 10:
		c.waited = 0
	case 11, 12, 13:
		c.size = devices.Size(random.Int64N(int64(11 * devices.MB)))
	case 14, 15, 16:
		c.duration *= 10
	}
	return c
}

func TestScalerKeepsItsRulesForAnyCycles(t *testing.T) {
	highest := 0
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newScaler()
		running, sinceFailure := 1, coolDownCycles
		for step := range 1000 {
			c := randomCycle(random)
			before := s.limit
			s.observe(c, running)
			running = max(s.limit, running-1)
			highest = max(highest, s.limit)
			sinceFailure++
			if c.failed {
				sinceFailure = 0
			}
			hasFlaw := c.refused || c.received <= 5 || c.waited == 0
			for rule, broken := range map[string]bool{
				"stay in range":                          s.limit < 1 || s.limit > maxScaledReceivers,
				"add one at most":                        s.limit > before+1,
				"add only for a backlog that is stored":  s.limit > before && hasFlaw,
				"remove one after a refusal":             c.refused && s.limit >= max(before, 2),
				"remove one after a short receive":       c.received <= 5 && s.limit >= max(before, 2),
				"run one if idle or the channel is slow": (c.received == 0 || c.slowStore) && s.limit != 1,
				"run one for a while after a failure":    sinceFailure < coolDownCycles && s.limit != 1,
				"limit the memory":                       s.limit > 1 && devices.Size(s.limit)*c.size > maxScaledBytes,
			} {
				if broken {
					t.Fatalf("seed %d, step %d: the scaler must %s, but went from %d to %d after %+v", seed, step, rule, before, s.limit, c)
				}
			}
		}
		for range coolDownCycles + 2*maxScaledReceivers {
			s.observe(busyCycle(20*time.Millisecond), s.limit)
		}
		if s.limit != maxScaledReceivers {
			t.Fatalf("seed %d: the scaler is stuck at %+v", seed, s)
		}
	}
	if highest != maxScaledReceivers {
		t.Errorf("the random cycles reached only %d receivers", highest)
	}
}

func TestScalerAddsReceiversOnlyWhileTheyHelp(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		// cycle returns a cycle with n receivers.
		cycle func(n time.Duration) cycle
		want  int
	}{
		"a distant SQS":      {func(time.Duration) cycle { return busyCycle(300 * ms) }, maxScaledReceivers},
		"a distant database": {func(n time.Duration) cycle { return busyCycle(8*ms + min(n, 2)*20*ms) }, maxScaledReceivers},
		"one lane":           {func(n time.Duration) cycle { return busyCycle(max(70*ms, n*50*ms)) }, 3},
		"one FIFO group":     {func(n time.Duration) cycle { return busyCycle(n * 40 * ms) }, 3},
		"a trickle of single messages": {func(time.Duration) cycle {
			return cycle{requested: 1, received: 1, waited: ms, duration: 30 * ms}
		}, 1},
		"bodies of 256 KB": {func(time.Duration) cycle {
			large := busyCycle(20 * ms)
			large.size = 10 * 256 * devices.KB
			return large
		}, 4},
	} {
		s := newScaler()
		for range 200 {
			s.observe(c.cycle(time.Duration(s.limit)), s.limit)
		}
		if s.limit != c.want {
			t.Errorf("%s: %d receivers, want %d", name, s.limit, c.want)
		}
	}
}

func TestScalerRemovesReceiversThatHaveStoppedHelping(t *testing.T) {
	s := newScaler()
	for range 50 {
		s.observe(busyCycle(20*time.Millisecond), s.limit)
	}
	for range 50 {
		s.observe(busyCycle(time.Duration(s.limit)*20*time.Millisecond), s.limit)
	}
	if s.limit != 3 {
		t.Errorf("%d receivers wait for each other, want 3", s.limit)
	}
}

package queue

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// With one commit at a time, a lane waits for the rest of another's commit and then for its own. If the database
// is far away, nearly all of that time is spent on the network. So the lanes' commits then overlap. The server
// still runs them one after another, so they start no closer together than it can take them.

const (
	// minFarRoundTrip is the round trip from which commits overlap.
	minFarRoundTrip = time.Millisecond
	// commitsPerRoundTrip is about how many commits may be under way together.
	commitsPerRoundTrip = 4
	// measureEvery is the least time between two measurements of the round trip.
	measureEvery = 5 * time.Second
)

// An overlap decides how far apart the commits of a queue's lanes start.
type overlap struct {
	pool *repository.Pool

	mu                    sync.Mutex
	roundTrip, lastCommit time.Duration
	measuredAt            time.Time
}

// gap is for [groupCommit.overlapAfter]. Commits do not overlap while other queues need the connections.
func (o *overlap) gap() time.Duration {
	o.mu.Lock()
	gap := commitGap(o.roundTrip, o.lastCommit)
	o.mu.Unlock()
	if gap == 0 || !o.pool.HalfFree() {
		return 0
	}
	return gap
}

// commitGap returns the least time between the starts of two commits, or 0 if they must not overlap.
func commitGap(roundTrip, lastCommit time.Duration) time.Duration {
	if roundTrip < minFarRoundTrip {
		return 0
	}
	onServer := lastCommit - roundTrip
	return max(onServer, roundTrip/commitsPerRoundTrip)
}

// noteCommit records how long a commit took. Now and then it measures the round trip, which the caller waits for.
func (o *overlap) noteCommit(ctx context.Context, took time.Duration) {
	o.mu.Lock()
	o.lastCommit = took
	o.roundTrip = min(o.roundTrip, took)
	measures := took >= minFarRoundTrip && time.Since(o.measuredAt) >= measureEvery
	if measures {
		o.measuredAt = time.Now()
	}
	o.mu.Unlock()
	if !measures {
		return
	}

	roundTrip, err := o.pool.RoundTrip(ctx)
	if err != nil {
		return // the next commit meets the same error, and deals with it
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.roundTrip = roundTrip
}

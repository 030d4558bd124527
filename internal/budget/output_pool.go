package budget

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
)

// SmallOutput is how much one call of a device may produce without waiting.
const SmallOutput = 64 * devices.KB

// OutputPool is the memory for the data that devices produce: new bodies, parts and parsed documents.
//
// The size of such data is known only as it grows, so a [Usage] that waits already has
// some memory. To prevent a deadlock, one Usage at a time may overcommit: it may exceed
// the limit until its messages are done. If that one is stuck, another follows after
// overcommitTimeout. Only one of them may take the pool above its [ceiling].
type OutputPool struct {
	limit devices.Size

	mu      sync.Mutex
	used    devices.Size
	waiting []*Usage
	// overcommits counts the usages that may exceed the limit, and overcommitAt is when the last one began to.
	overcommits  int
	overcommitAt time.Time
	// aboveCeiling is the one among them that may also exceed the ceiling.
	aboveCeiling *Usage
}

// A Usage is the memory that devices use for one lane, or for one call of a source.
// It is safe for concurrent use, and a nil Usage has no limit.
type Usage struct {
	pool *OutputPool

	mu sync.Mutex
	// kept is the memory that earlier calls of devices left in the messages.
	kept devices.Size
	// reserved is the memory that the current call has reserved.
	reserved devices.Size

	// The fields below change only while both mu and pool.mu are locked.

	// counted is this usage's part of pool.used. It ignores changes of up to [SmallOutput].
	counted devices.Size
	// wanted is the value of counted that the usage waits for. granted is closed when it has it.
	wanted        devices.Size
	granted       chan struct{}
	overcommitted bool
}

type usageKey struct{}

// NewUsage returns a new usage, and a context whose reservations go to it.
func (p *OutputPool) NewUsage(ctx context.Context) (context.Context, *Usage) {
	u := &Usage{pool: p}
	return u.Attach(ctx), u
}

// Attach returns a further context whose reservations go to the usage.
func (u *Usage) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, usageKey{}, u)
}

// UsageOf returns the usage of a context, or nil.
func UsageOf(ctx context.Context) *Usage {
	u, _ := ctx.Value(usageKey{}).(*Usage)
	return u
}

// Reserve waits until size more bytes are available for data that a device is about to
// produce or read. They stay reserved until the device's call returns. The wait does not
// count toward the call's time-out. Reserve returns [devices.ErrBusy] if ctx ends first.
func Reserve(ctx context.Context, size devices.Size) error {
	ok := UsageOf(ctx).reserve(ctx, size, true)
	if !ok {
		return devices.ErrBusy
	}
	return nil
}

// TryReserve is [Reserve] without waiting. It reports whether the memory was reserved.
func TryReserve(ctx context.Context, size devices.Size) bool {
	return UsageOf(ctx).reserve(ctx, size, false)
}

// Reserved returns how much the current call of a device has reserved.
func Reserved(ctx context.Context) devices.Size {
	u := UsageOf(ctx)
	if u == nil {
		return 0
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.reserved
}

// Return frees size bytes of what the current call has reserved, so that the call can reserve them again.
func Return(ctx context.Context, size devices.Size) {
	u := UsageOf(ctx)
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reserved = max(0, u.reserved-size)
}

// ReadAll reads up to limit+1 bytes, and reserves memory for them as it reads.
// The extra byte lets the caller detect that there are too many.
func ReadAll(ctx context.Context, r io.Reader, limit devices.Size) ([]byte, error) {
	return io.ReadAll(reservingReader{ctx, io.LimitReader(r, int64(limit)+1)})
}

type reservingReader struct {
	ctx  context.Context
	from io.Reader
}

func (r reservingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p[:min(len(p), int(SmallOutput/4))])
	// Twice the size is needed, because io.ReadAll copies its chunks into one slice at the end.
	if reserveErr := Reserve(r.ctx, 2*devices.Size(n)); reserveErr != nil {
		return n, reserveErr
	}
	return n, err
}

func (u *Usage) reserve(ctx context.Context, size devices.Size, wait bool) bool {
	if u == nil {
		return true
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	total := u.kept + u.reserved + size
	if u.reserved+size > SmallOutput && total > u.counted {
		grown := u.pool.grow(ctx, u, total, wait)
		if !grown {
			return false
		}
	}
	u.reserved += size
	return true
}

// EndCall ends a call of a device. It frees what the call reserved, and adds change,
// which may be negative, to the memory that stays in the messages.
func (u *Usage) EndCall(change devices.Size) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.kept = max(0, u.kept+change)
	u.reserved = 0
	if u.kept > u.counted+SmallOutput || u.kept < u.counted {
		u.pool.set(u, u.kept)
	}
}

// Release frees all of the usage's memory. The usage can then be used for the next messages.
func (u *Usage) Release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.kept, u.reserved = 0, 0
	if u.counted > 0 {
		u.pool.set(u, 0)
	}
}

// Kept returns the memory that stays in the messages.
func (u *Usage) Kept() devices.Size {
	if u == nil {
		return 0
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.kept
}

// Full reports whether the usage should be released before devices work on any further message.
func (u *Usage) Full() bool { return u.FullSince(0) }

// FullSince is like [Usage.Full], but counts only the growth since [Usage.Kept] returned earlier.
func (u *Usage) FullSince(earlier devices.Size) bool {
	added := u.Kept() - earlier
	if added <= SmallOutput {
		return false
	}
	return added > u.pool.limit/2 || u.pool.stats().Used > u.pool.limit
}

func (p *OutputPool) stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{Used: p.used, Limit: p.limit, Waiting: len(p.waiting)}
}

// grow raises u.counted to total, and reports whether it could. The caller holds u.mu.
func (p *OutputPool) grow(ctx context.Context, u *Usage, total devices.Size, wait bool) bool {
	granted := make(chan struct{})
	p.mu.Lock()
	u.wanted = total
	u.granted = granted
	admitted := false
	if len(p.waiting) == 0 || u.overcommitted {
		admitted = p.admit(u)
	}
	if admitted || !wait {
		p.mu.Unlock()
		return admitted
	}
	index := len(p.waiting)
	if u.overcommitted {
		index = 0 // the others may be waiting for it to finish
	}
	p.waiting = slices.Insert(p.waiting, index, u)
	p.mu.Unlock()

	done := activity.MarkWaiting(ctx, "memory")
	defer done()
	for {
		select {
		case <-granted:
			return true
		case <-time.After(congestionTimeout):
			p.mu.Lock()
			p.grant()
			p.mu.Unlock()
		case <-ctx.Done():
			p.mu.Lock()
			defer p.mu.Unlock()
			p.waiting = slices.DeleteFunc(p.waiting, func(other *Usage) bool { return other == u })
			p.grant()
			return false
		}
	}
}

// set sets u.counted to size. It never waits, even if that exceeds the limit.
func (p *OutputPool) set(u *Usage, size devices.Size) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += size - u.counted
	u.counted = size
	if u.overcommitted && (size <= SmallOutput || p.used <= p.limit) {
		u.overcommitted = false
		p.overcommits--
		if p.aboveCeiling == u {
			p.aboveCeiling = nil
		}
	}
	p.grant()
}

// grant admits the waiting usages, first come, first served. The caller holds p.mu.
func (p *OutputPool) grant() {
	for len(p.waiting) > 0 {
		next := p.waiting[0]
		admitted := p.admit(next)
		if !admitted {
			return
		}
		close(next.granted)
		p.waiting = slices.Delete(p.waiting, 0, 1)
	}
}

// admit raises u.counted to u.wanted if that is allowed now, and reports whether it did. The caller holds p.mu.
func (p *OutputPool) admit(u *Usage) bool {
	more := u.wanted - u.counted
	passesCeiling := p.used+more > ceiling(p.limit)
	if passesCeiling && p.aboveCeiling != nil && p.aboveCeiling != u {
		return false
	}
	if p.used+more > p.limit && !u.overcommitted {
		nextMayFollow := time.Since(p.overcommitAt) >= overcommitTimeout && p.used <= ceiling(p.limit)
		if p.overcommits > 0 && !nextMayFollow {
			return false
		}
		u.overcommitted = true
		p.overcommitAt = time.Now()
		p.overcommits++
	}
	if passesCeiling {
		p.aboveCeiling = u
	}
	p.used += more
	u.counted = u.wanted
	return true
}

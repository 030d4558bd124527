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

// Small is how much one call of a device may produce without waiting.
const Small = 64 * devices.KB

// Products is the memory for what devices make: new bodies, parts and parsed documents.
//
// Their size is known only as they grow, so those who wait already hold some.
// To keep them from waiting for each other, one [Usage] at a time may pass the
// limit until its messages are done. If that one is stuck, another follows
// after overdraftTerm. Only one of them may take the pool above its [ceiling].
type Products struct {
	limit devices.Size

	mu      sync.Mutex
	used    devices.Size
	waiting []*Usage
	// overdrafts counts the usages that may pass the limit, and overdraftAt is when the last began to.
	overdrafts  int
	overdraftAt time.Time
	// aboveCeiling is the one of them that may pass the ceiling too.
	aboveCeiling *Usage
}

// A Usage is what devices have made for one lane, or for one call of a source.
// It is safe for concurrent use, and a nil Usage has no limit.
type Usage struct {
	pool *Products

	mu sync.Mutex
	// kept is what earlier calls of devices left in the messages, and reserved what the present one has asked for.
	kept, reserved devices.Size

	// These change under both locks.
	counted, wanted devices.Size
	overdraft       bool
	granted         chan struct{}
}

type usageKey struct{}

// Open returns a new usage, and a context whose reservations go to it.
func (p *Products) Open(ctx context.Context) (context.Context, *Usage) {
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

// Reserve waits for room for size more bytes that a device is about to make or
// read. The room is the device's until its call returns, and the wait does not
// count toward its time-out. It fails with [devices.ErrBusy] when ctx ends.
func Reserve(ctx context.Context, size devices.Size) error {
	if !UsageOf(ctx).reserve(ctx, size, true) {
		return devices.ErrBusy
	}
	return nil
}

// TryReserve is [Reserve] for a caller who must not wait. It reports whether there was room.
func TryReserve(ctx context.Context, size devices.Size) bool {
	return UsageOf(ctx).reserve(ctx, size, false)
}

// Reserved returns how much the present call of a device has reserved.
func Reserved(ctx context.Context) devices.Size {
	u := UsageOf(ctx)
	if u == nil {
		return 0
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.reserved
}

// Return lets the present call use size bytes of what it has reserved again.
func Return(ctx context.Context, size devices.Size) {
	u := UsageOf(ctx)
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reserved = max(0, u.reserved-size)
}

// ReadAll reads up to limit+1 bytes, so that the caller can tell when there are too many, and reserves room as it goes.
func ReadAll(ctx context.Context, r io.Reader, limit devices.Size) ([]byte, error) {
	return io.ReadAll(reservingReader{ctx, io.LimitReader(r, int64(limit)+1)})
}

type reservingReader struct {
	ctx  context.Context
	from io.Reader
}

func (r reservingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p[:min(len(p), int(Small/4))])
	// The pieces that were read are joined in a copy at the end.
	if full := Reserve(r.ctx, 2*devices.Size(n)); full != nil {
		return n, full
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
	if u.reserved+size > Small && total > u.counted && !u.pool.grow(ctx, u, total, wait) {
		return false
	}
	u.reserved += size
	return true
}

// Keep ends a call of a device: it gives back what was reserved, and counts change more bytes as staying in the messages.
func (u *Usage) Keep(change devices.Size) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.kept, u.reserved = max(0, u.kept+change), 0
	if u.kept > u.counted+Small || u.kept < u.counted {
		u.pool.set(u, u.kept)
	}
}

// Release gives everything back. The usage can then serve the next messages.
func (u *Usage) Release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.kept, u.reserved = 0, 0
	if u.counted > 0 {
		u.pool.set(u, 0)
	}
}

// Kept returns what stays in the messages.
func (u *Usage) Kept() devices.Size {
	if u == nil {
		return 0
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.kept
}

// Full reports whether the usage should be released before devices work on any further message.
func (u *Usage) Full() bool { return u.Outgrew(0) }

// Outgrew is [Usage.Full] for what has been added since [Usage.Kept] returned earlier.
func (u *Usage) Outgrew(earlier devices.Size) bool {
	added := u.Kept() - earlier
	return added > Small && (added > u.pool.limit/2 || u.pool.use().Used > u.pool.limit)
}

func (p *Products) use() Use {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Use{Used: p.used, Limit: p.limit, Waiting: len(p.waiting)}
}

// grow raises what is counted for u, and reports whether it could.
func (p *Products) grow(ctx context.Context, u *Usage, total devices.Size, wait bool) bool {
	granted := make(chan struct{})
	p.mu.Lock()
	u.wanted, u.granted = total, granted
	if (len(p.waiting) == 0 || u.overdraft) && p.admit(u) {
		p.mu.Unlock()
		return true
	}
	if !wait {
		p.mu.Unlock()
		return false
	}
	place := len(p.waiting)
	if u.overdraft {
		place = 0 // the others may be waiting for it to finish
	}
	p.waiting = slices.Insert(p.waiting, place, u)
	p.mu.Unlock()

	defer activity.Wait(ctx, "memory")()
	for {
		select {
		case <-granted:
			return true
		case <-time.After(patience):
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

// set counts size for u, and never waits.
func (p *Products) set(u *Usage, size devices.Size) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += size - u.counted
	u.counted = size
	if u.overdraft && (size <= Small || p.used <= p.limit) {
		u.overdraft = false
		p.overdrafts--
		if p.aboveCeiling == u {
			p.aboveCeiling = nil
		}
	}
	p.grant()
}

// grant gives room to those who wait, in the order that they asked.
func (p *Products) grant() {
	for len(p.waiting) > 0 && p.admit(p.waiting[0]) {
		close(p.waiting[0].granted)
		p.waiting = slices.Delete(p.waiting, 0, 1)
	}
}

// admit gives u what it wants, if it may have it now.
func (p *Products) admit(u *Usage) bool {
	more := u.wanted - u.counted
	passesCeiling := p.used+more > ceiling(p.limit)
	if passesCeiling && p.aboveCeiling != nil && p.aboveCeiling != u {
		return false
	}
	if p.used+more > p.limit && !u.overdraft {
		if p.overdrafts > 0 && (time.Since(p.overdraftAt) < overdraftTerm || p.used > ceiling(p.limit)) {
			return false
		}
		u.overdraft, p.overdraftAt = true, time.Now()
		p.overdrafts++
	}
	if passesCeiling {
		p.aboveCeiling = u
	}
	p.used += more
	u.counted = u.wanted
	return true
}

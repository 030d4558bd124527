package budget

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// congestionTimeout is how long a waiting reservation blocks later ones, before the pool counts as congested.
	congestionTimeout = time.Second
	// overcommitTimeout is how long one overcommit prevents the next.
	overcommitTimeout = 5 * time.Second
	// smallDivisor defines a small reservation: at most the pool's limit divided by it.
	// The share of its account does not apply to a small reservation.
	smallDivisor = 1024
)

// A Pool grants reservations first come, first served, and at most half of its limit to one [Account].
//
// The owners of the memory may be stuck, or may be waiting for those who have none.
// So a congested pool overcommits: one reservation at a time may exceed the limit,
// if its account has little else reserved. If that one gets stuck too, another follows
// after overcommitTimeout, provided that it is small or the pool is below its [ceiling].
type Pool struct {
	limit devices.Size

	mu      sync.Mutex
	used    devices.Size
	waiting []*Reservation
	// congested is set when a reservation has waited for congestionTimeout, and cleared when half of the pool is free.
	congested bool
	// overcommit is the last reservation that exceeded the limit, until it is released.
	overcommit   *Reservation
	overcommitAt time.Time
	// recheckTimer calls grant while reservations wait, because the time-outs can change its decision.
	recheckTimer *time.Timer
	// scan counts the scans of the waiting list.
	scan int
}

// An Account is one user of a pool, such as a source or a queue's lanes.
type Account struct {
	pool     *Pool
	reserved devices.Size
	// skippedInScan is the last scan in which one of the account's reservations was not granted.
	skippedInScan int
}

// A Reservation is memory that is reserved in a pool, or is waiting to be. It implements [devices.Hold].
type Reservation struct {
	account     *Account
	size        devices.Size
	requestedAt time.Time
	granted     chan struct{}
}

// Account opens an account, which needs no closing.
func (p *Pool) Account() *Account { return &Account{pool: p} }

// Share is the most that one account may reserve. A single reservation may be larger.
func (p *Pool) Share() devices.Size { return p.limit / 2 }

func (p *Pool) stats(part string) Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{part, p.used, p.limit, len(p.waiting)}
}

// Take implements [devices.Memory].
func (a *Account) Take(ctx context.Context, size devices.Size) (devices.Hold, error) {
	c := a.Request(size)
	if err := c.Wait(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Request returns a reservation without waiting. It is either granted, or in the waiting list.
func (a *Account) Request(size devices.Size) *Reservation {
	p := a.pool
	c := &Reservation{account: a, size: size}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 && p.used+size <= p.limit && c.withinShare() {
		c.add(size)
		return c
	}
	c.requestedAt = time.Now()
	c.granted = make(chan struct{})
	p.waiting = append(p.waiting, c)
	p.grant()
	return c
}

// Granted reports whether the reservation has its memory.
func (c *Reservation) Granted() bool {
	select {
	case <-c.granted:
		return true
	default:
		return c.granted == nil // one that never waited has no channel
	}
}

// Wait returns when the reservation is granted. If ctx ends first, it releases
// the reservation and returns [devices.ErrBusy].
func (c *Reservation) Wait(ctx context.Context) error {
	if c.Granted() {
		return nil
	}
	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
		c.Release()
		return devices.ErrBusy
	}
}

// Resize corrects the size of a granted reservation.
func (c *Reservation) Resize(size devices.Size) {
	if size == c.size {
		return
	}
	p := c.account.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.add(size - c.size)
	c.size = size
	p.grant()
}

// Release frees the memory, or removes the reservation from the waiting list. A second call does nothing.
func (c *Reservation) Release() {
	p := c.account.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.Granted() {
		c.add(-c.size)
	} else {
		p.waiting = slices.DeleteFunc(p.waiting, func(other *Reservation) bool { return other == c })
	}
	c.size = 0
	if p.overcommit == c {
		p.overcommit = nil
	}
	if p.used <= p.limit/2 {
		p.congested = false
	}
	p.grant()
}

func (c *Reservation) add(size devices.Size) {
	c.account.reserved += size
	c.account.pool.used += size
}

func (c *Reservation) isSmall() bool { return c.size <= c.account.pool.limit/smallDivisor }

// dominatesAccount reports whether the account has at most half of this reservation's size reserved already.
func (c *Reservation) dominatesAccount() bool { return c.account.reserved <= c.size/2 }

func (c *Reservation) withinShare() bool {
	return c.account.reserved+c.size <= c.account.pool.Share() || c.isSmall() || c.dominatesAccount()
}

// grant grants the waiting reservations that may have their memory now. The caller holds p.mu.
func (p *Pool) grant() {
	if len(p.waiting) == 0 {
		return
	}
	p.scan++
	now := time.Now()
	blocked := false // an earlier reservation makes all later ones wait
	stillWaiting := p.waiting[:0]
	for _, c := range p.waiting {
		granted := false
		if !blocked {
			granted, blocked = p.tryGrant(c, now)
		}
		if !granted {
			stillWaiting = append(stillWaiting, c)
		}
	}
	clear(p.waiting[len(stillWaiting):])
	p.waiting = stillWaiting
	if len(p.waiting) > 0 && p.recheckTimer == nil {
		p.recheckTimer = time.AfterFunc(congestionTimeout/4, p.recheck)
	}
}

// tryGrant grants c if it may have its memory now. If it may not, blocksLater
// says whether the reservations behind it must wait too.
func (p *Pool) tryGrant(c *Reservation, now time.Time) (granted, blocksLater bool) {
	// The large reservations of one account are granted in the sequence of their requests.
	behindOwnAccount := c.account.skippedInScan == p.scan && !c.isSmall()
	if behindOwnAccount || !c.withinShare() {
		c.account.skippedInScan = p.scan
		return false, false
	}
	if p.used+c.size > p.limit {
		if now.Sub(c.requestedAt) >= congestionTimeout {
			p.congested = true
		}
		if !p.mayOvercommit(c, now) {
			c.account.skippedInScan = p.scan
			return false, !p.congested
		}
		p.overcommit = c
		p.overcommitAt = now
	}
	c.add(c.size)
	close(c.granted)
	return true, false
}

// mayOvercommit reports whether c may take the pool above its limit.
func (p *Pool) mayOvercommit(c *Reservation, now time.Time) bool {
	if p.used <= 0 {
		return true // c is larger than the whole pool, so it runs alone
	}
	if !p.congested || !c.dominatesAccount() {
		return false
	}
	if p.overcommit != nil && now.Sub(p.overcommitAt) < overcommitTimeout {
		return false
	}
	return c.isSmall() || p.used <= ceiling(p.limit)
}

func (p *Pool) recheck() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recheckTimer = nil
	p.grant()
}

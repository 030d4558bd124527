package budget

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// patience is how long a claim keeps later ones behind it, before the pool counts as jammed.
	patience = time.Second
	// overdraftTerm is how long a claim beyond the limit keeps the next from going beyond it.
	overdraftTerm = 5 * time.Second
	// smallPart is the fraction of a pool up to which a claim is exempt from its account's share.
	smallPart = 1024
)

// A Pool gives out room in the order that it was asked for, and at most half to one [Account].
//
// Those who hold room may be stuck, or may be waiting for those who have none.
// So in a jam one claim at a time goes beyond the limit, for an account that
// holds next to nothing. If that one sticks too, another follows after
// overdraftTerm, as long as it is small or the pool is below its [ceiling].
type Pool struct {
	limit devices.Size

	mu      sync.Mutex
	used    devices.Size
	waiting []*Claim
	// jammed lasts until half of the pool is free.
	jammed bool
	// overdraft is the last claim that went beyond the limit, until it is released.
	overdraft   *Claim
	overdraftAt time.Time
	// alarm looks at the waiting claims when only time has passed.
	alarm *time.Timer
	// round numbers the looks at the waiting claims.
	round int
}

// An Account is one user of a pool, such as a source or a queue's lanes.
type Account struct {
	pool *Pool
	held devices.Size
	// passedOver is the last round in which one of its claims had to wait on.
	passedOver int
}

// A Claim is room in a pool. It implements [devices.Hold].
type Claim struct {
	account *Account
	size    devices.Size
	came    time.Time
	granted chan struct{}
}

// Account opens an account, which needs no closing.
func (p *Pool) Account() *Account { return &Account{pool: p} }

// Share is the most that one account gets, but for a claim that is larger by itself.
func (p *Pool) Share() devices.Size { return p.limit / 2 }

func (p *Pool) use(part string) Use {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Use{part, p.used, p.limit, len(p.waiting)}
}

// Take is a [devices.Memory].
func (a *Account) Take(ctx context.Context, size devices.Size) (devices.Hold, error) {
	c := a.Ask(size)
	if err := c.Wait(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Ask returns a claim that is granted, or else has its place in the line.
func (a *Account) Ask(size devices.Size) *Claim {
	p, c := a.pool, &Claim{account: a, size: size}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 && p.used+size <= p.limit && c.withinShare() {
		c.add(size)
		return c
	}
	c.came, c.granted = time.Now(), make(chan struct{})
	p.waiting = append(p.waiting, c)
	p.grant()
	return c
}

// Granted reports whether the claim has its room.
func (c *Claim) Granted() bool {
	select {
	case <-c.granted:
		return true
	default:
		return c.granted == nil
	}
}

// Wait returns when the claim is granted. If ctx ends first, it releases the claim and fails with [devices.ErrBusy].
func (c *Claim) Wait(ctx context.Context) error {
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

// Resize corrects the size of a granted claim.
func (c *Claim) Resize(size devices.Size) {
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

// Release gives back the claim's room, or its place in the line. A second call does nothing.
func (c *Claim) Release() {
	p := c.account.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.Granted() {
		c.add(-c.size)
	} else {
		p.waiting = slices.DeleteFunc(p.waiting, func(other *Claim) bool { return other == c })
	}
	if c.size = 0; p.overdraft == c {
		p.overdraft = nil
	}
	p.jammed = p.jammed && p.used > p.limit/2
	p.grant()
}

func (c *Claim) add(size devices.Size) {
	c.account.held += size
	c.account.pool.used += size
}

func (c *Claim) small() bool { return c.size <= c.account.pool.limit/smallPart }

// alone reports whether the account holds next to nothing beside the claim.
func (c *Claim) alone() bool { return c.account.held <= c.size/2 }

func (c *Claim) withinShare() bool {
	return c.account.held+c.size <= c.account.pool.Share() || c.small() || c.alone()
}

// grant gives room to the waiting claims that may have it.
func (p *Pool) grant() {
	if len(p.waiting) == 0 {
		return
	}
	p.round++
	now, reserved := time.Now(), false
	p.waiting = slices.DeleteFunc(p.waiting, func(c *Claim) bool {
		switch {
		case reserved:
			return false
		case !c.withinShare() || c.account.passedOver == p.round && !c.small():
			c.account.passedOver = p.round
			return false
		case p.used+c.size > p.limit:
			p.jammed = p.jammed || now.Sub(c.came) >= patience
			vacant := p.overdraft == nil || now.Sub(p.overdraftAt) >= overdraftTerm
			vacant = vacant && (c.small() || p.used <= ceiling(p.limit))
			if p.used > 0 && (!p.jammed || !vacant || !c.alone()) {
				c.account.passedOver, reserved = p.round, !p.jammed
				return false
			}
			p.overdraft, p.overdraftAt = c, now
		}
		c.add(c.size)
		close(c.granted)
		return true
	})
	if len(p.waiting) > 0 && p.alarm == nil {
		p.alarm = time.AfterFunc(patience/4, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.alarm = nil
			p.grant()
		})
	}
}

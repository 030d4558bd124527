package engine

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
)

// A lifecycle tracks the users of one version of a channel. Whatever uses the channel's devices enters it first,
// so that a reload knows when it can close them.
type lifecycle struct {
	// activeCtx ends when the channel is retired and must start nothing new. workCtx ends when its devices are interrupted.
	activeCtx, workCtx context.Context
	stop               context.CancelFunc
	interrupt          context.CancelCauseFunc

	mu    sync.Mutex
	users sync.WaitGroup
	// sources are those of the users that run a source or a probe.
	sources sync.WaitGroup
}

func (l *lifecycle) begin(workCtx context.Context) {
	l.activeCtx, l.stop = context.WithCancel(context.Background())
	l.workCtx, l.interrupt = context.WithCancelCause(workCtx)
}

// enter registers a user, who must call leave later. It returns false if the channel has been retired.
func (l *lifecycle) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.activeCtx.Err() != nil {
		return false
	}
	l.users.Add(1)
	return true
}

func (l *lifecycle) leave() { l.users.Done() }

// retire refuses new users, and tells the present ones to finish.
func (l *lifecycle) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop()
}

// start runs the channel's source and start-up checks, until ctx ends or the channel is retired.
func (c *Channel) start(ctx context.Context) {
	run := func(do func(context.Context)) {
		if !c.lifecycle.enter() {
			return
		}
		c.lifecycle.sources.Go(func() {
			defer c.lifecycle.leave()
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			stopWatching := context.AfterFunc(c.lifecycle.activeCtx, stop)
			defer stopWatching()
			do(ctx)
		})
	}
	for _, d := range c.OpenDevices {
		if d.health.Fault() == nil {
			d.Results.ForgetFault() // it was that of the version before a reload
		}
		switch opened := d.opened.(type) {
		case devices.Source:
			run(func(ctx context.Context) { d.runSource(ctx, c.lifecycle.workCtx, opened) })
		case devices.Prober:
			run(func(ctx context.Context) { d.runStartupCheck(ctx, opened) })
		}
	}
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/internal/wake"
)

// A Reload is what reading the channel files again has changed, or would change.
type Reload struct {
	// These hold names of channels.
	Added, Changed, Removed, Unchanged []string
	// Warnings tell of messages that are left without their queue or device, of those
	// that a new order makes skip or repeat a device, and of devices that would not stop.
	Warnings []string
	// Findings are the mistakes in the files. With any, nothing has changed, and there is an error too.
	Findings config.Findings
}

// PreviewReload says what [Engine.Reload] would do now. It opens no device, and changes nothing.
func (e *Engine) PreviewReload(ctx context.Context) (Reload, error) {
	_, r, err := e.planReload(ctx)
	return r, err
}

// Reload reads this node's channel files again, and replaces the channels that
// differ. It returns when their old versions have drained. After an error
// nothing has changed. Once the change has begun, the end of ctx does not stop it.
func (e *Engine) Reload(ctx context.Context) (Reload, error) {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	r, err := e.reload(ctx)
	if err != nil {
		cause := err.Error()
		if r.Findings != nil {
			cause = r.Findings[:min(len(r.Findings), 20)].String()
		}
		e.options.Log.Error("the reload was refused, and the channels run as before", "event", "reload.refused", "cause", cause)
		return r, err
	}
	e.options.Log.Info("the channel files have been reloaded", "event", "reload.done",
		"added", len(r.Added), "changed", len(r.Changed), "removed", len(r.Removed), "unchanged", len(r.Unchanged))
	return r, nil
}

// ReloadOthers asks every other node to reload its own files, and returns how many that is.
func (e *Engine) ReloadOthers(ctx context.Context) (int, error) {
	n, err := e.db.AskToReload(ctx)
	return n, unavailable(err)
}

// reloadWhenAsked serves the requests of other nodes.
func (e *Engine) reloadWhenAsked(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.reloadAsked:
			_, _ = e.Reload(ctx) // which logs how it went
		}
	}
}

func (e *Engine) planReload(ctx context.Context) (files []*config.Channel, r Reload, err error) {
	if e.options.Load == nil {
		return nil, r, refuse(ErrInvalid, "this server's channels are built in, and have no files to read again")
	}
	if files, r.Findings = e.options.Load(); r.Findings != nil {
		return nil, r, refuse(ErrFailed, "nothing has changed, since the channel files have mistakes; the first is %s", r.Findings[0])
	}
	loaded := e.loaded()
	for _, file := range files {
		switch old := loaded.channel(file.Name); {
		case old == nil:
			r.Added = append(r.Added, file.Name)
		case old.Inputs != file.Inputs:
			r.Changed = append(r.Changed, file.Name)
		default:
			r.Unchanged = append(r.Unchanged, file.Name)
		}
	}
	for _, c := range loaded.channels {
		if !slices.ContainsFunc(files, func(file *config.Channel) bool { return file.Name == c.Name }) {
			r.Removed = append(r.Removed, c.Name)
		}
	}
	stranded, err := e.strandedBy(ctx, files)
	for _, s := range stranded {
		r.Warnings = append(r.Warnings, s.String())
	}
	if err != nil {
		return nil, r, err
	}
	reordered, err := e.reorderedBy(ctx, loaded, files)
	r.Warnings = append(r.Warnings, reordered...)
	return files, r, err
}

// warnOfStranded is the warning of a reload, for files that have changed while the node was down.
func (e *Engine) warnOfStranded(ctx context.Context) {
	stranded, _ := e.Stranded(ctx) // an outage is reported by those who need the database
	for _, s := range stranded {
		e.warnStranded(s.String())
	}
}

func (e *Engine) warnStranded(sentence string) {
	e.options.Log.Warn(sentence, "event", "messages.stranded")
}

func (e *Engine) reload(ctx context.Context) (Reload, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	files, r, err := e.planReload(ctx)
	if err != nil {
		return r, err
	}
	if e.running != nil && e.running.Err() != nil {
		return Reload{}, refuse(ErrUnavailable, "the server is stopping")
	}
	before := e.loaded()
	if err := e.load(ctx, files); err != nil {
		return Reload{}, refuse(ErrFailed, "nothing has changed: %v", err)
	}
	after := e.loaded()
	for _, warning := range r.Warnings {
		e.warnStranded(warning)
	}

	var replacing sync.WaitGroup
	names := slices.Concat(r.Added, r.Changed, r.Removed)
	stuck := make([]error, len(names))
	for i, name := range names {
		replacing.Go(func() { stuck[i] = e.replace(before.channel(name), after.channel(name)) })
	}
	wake.Nudge(e.beatNow)
	replacing.Wait()
	for _, err := range stuck {
		if err != nil {
			r.Warnings = append(r.Warnings, err.Error())
		}
	}
	return r, nil
}

// replace drains one version of a channel and starts the next. Either may be nil.
// The owner starts each of the next one's queues when the old queue has drained.
func (e *Engine) replace(old, next *channel) error {
	start := sync.OnceFunc(func() {
		if next != nil && e.running != nil {
			next.start(e.running)
		}
	})
	if old == nil {
		start()
		next.log.Info("the channel has been added", "event", "channel.added", "version", next.Version)
		return nil
	}
	if next != nil && e.running != nil && old.overlaps() && next.overlaps() {
		start()
		next.devices[0].awaitWord(time.Second)
	}
	old.shift.retire()
	drained, markDrained := context.WithCancel(context.Background())
	go func() {
		defer markDrained()
		old.shift.sources.Wait()
		start()
		old.shift.users.Wait()
		old.close()
	}()
	if backoff.Sleep(drained, e.options.StopTimeout) {
		old.shift.interrupt(fmt.Errorf("the channel was reloaded after waiting %s", units.FormatDuration(e.options.StopTimeout)))
	}
	if backoff.Sleep(drained, lastCall) {
		start()
		old.log.Warn("a device did not return when a reload interrupted it", "event", "channel.stuck")
		return errors.New("a device of " + old.Name + " did not return when it was interrupted; its queue goes on when it does, or after a restart")
	}
	if next == nil {
		old.log.Info("the channel has been removed", "event", "channel.removed", "version", old.Version)
	} else {
		next.log.Info("the channel has been reloaded", "event", "channel.reloaded", "version", next.Version, "was", old.Version)
	}
	return nil
}

// overlaps reports whether the channel's source can run beside another version
// of itself, so that no caller is turned away. It only stores what it takes.
func (c *channel) overlaps() bool {
	_, responds := c.devices[0].opened.(devices.Responder)
	return responds && c.queues[0].queue.Settings.Mode != config.Synchronous
}

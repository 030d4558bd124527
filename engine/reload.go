package engine

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// maxCauses is how many mistakes or risks a refusal names.
const maxCauses = 20

// ReloadOptions say how to reload.
type ReloadOptions struct {
	// DryRun only says what would happen. It opens no device.
	DryRun bool
	// Force confirms the risks: those that Plan's preview listed, or without one, any.
	Force bool
	// Plan, unless empty, is from a preview. The reload is refused if it would do anything else.
	Plan string
	// AllNodes asks the other nodes to reload their own files, once this one has succeeded.
	AllNodes bool

	// asked is set if another node has asked for the reload.
	asked *reloadRequest
}

// A Reload is what reading the channel files again has changed, or would change.
type Reload struct {
	// These hold names of channels. One that was renamed is among the changed.
	Added, Changed, Removed, Unchanged []string
	// Renamed has an entry "old to new" for each channel and device.
	Renamed []string
	// Risks say which waiting messages would be stranded or overtaken, which messages would skip or repeat
	// a device, and which pauses, holds and remembered ids would be dropped. They need [ReloadOptions.Force].
	Risks []string
	// Warnings tell of other messages that are left without their queue or device, and of devices that would not stop.
	Warnings []string
	// Findings are the mistakes in the files. With any, nothing has changed, and there is an error too.
	Findings config.Findings
	// Plan identifies all of this, for [ReloadOptions.Plan].
	Plan string
	// OtherNodes is how many were asked to reload.
	OtherNodes int
}

// Reload is [Engine.ReloadWith] for this node, with nothing confirmed.
func (e *Engine) Reload(ctx context.Context) (Reload, error) {
	return e.ReloadWith(ctx, ReloadOptions{})
}

// ReloadWith reads this node's channel files again, and replaces the channels
// that differ. It returns when their old versions have drained. Once the change
// has begun, the end of ctx does not stop it. After an error nothing has changed,
// unless it says that the other nodes could not be asked. With [ErrConflict], the
// result is a new preview.
func (e *Engine) ReloadWith(ctx context.Context, o ReloadOptions) (Reload, error) {
	if o.DryRun {
		return e.previewReload(ctx, o)
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	p, r, err := e.reload(ctx, o)
	if err != nil {
		cause := err.Error()
		if r.Findings != nil {
			cause = r.Findings[:min(len(r.Findings), maxCauses)].String()
		}
		e.options.Log.Error("the reload was refused, and the channels run as before", "event", "reload.refused", "cause", cause)
		return r, err
	}
	e.options.Log.Info("the channel files have been reloaded", "event", "reload.done",
		"added", len(r.Added), "changed", len(r.Changed), "removed", len(r.Removed), "unchanged", len(r.Unchanged))
	if !o.AllNodes {
		return r, nil
	}
	request, _ := json.Marshal(newReloadRequest(p, o)) // it holds only text
	if r.OtherNodes, err = e.db.RequestReload(ctx, request); err != nil {
		return r, refuse(ErrUnavailable, "this node has reloaded, but could not ask the others: %s", repository.Cause(err))
	}
	return r, nil
}

// reloadWhenAsked serves the requests of other nodes.
func (e *Engine) reloadWhenAsked(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.reloadAsked:
		}
		var request reloadRequest
		err := e.persist(ctx, func() error { return e.db.ReadReloadRequest(ctx, &request) })
		if err == nil {
			_, _ = e.ReloadWith(ctx, ReloadOptions{asked: &request}) // which logs how it went
		}
	}
}

func (e *Engine) readFiles() (files []*config.Channel, r Reload, err error) {
	if e.options.Load == nil {
		return nil, r, refuse(ErrInvalid, "this server's channels are built in, and have no files to read again")
	}
	files, r.Findings = e.options.Load()
	if r.Findings != nil {
		return nil, r, refuse(ErrFailed, "nothing has changed, since the channel files have mistakes; the first is %s", r.Findings[0])
	}
	return files, r, nil
}

func (e *Engine) previewReload(ctx context.Context, o ReloadOptions) (Reload, error) {
	files, r, err := e.readFiles()
	if err != nil {
		return r, err
	}
	_, r, err = e.planReload(ctx, files, o)
	return r, err
}

// planReload returns a plan that is assessed and confirmed, and its preview.
func (e *Engine) planReload(ctx context.Context, files []*config.Channel, o ReloadOptions) (p *plan, r Reload, err error) {
	if p, err = e.newPlan(ctx, files); err != nil {
		return nil, r, err
	}
	assessment := e.newAssessment(p)
	if err := assessment.all(ctx, o.AllNodes); err != nil {
		return nil, r, err
	}
	var differing []*plannedChannel
	for _, c := range p.channels {
		switch {
		case c.unchanged:
			r.Unchanged = append(r.Unchanged, c.file.Name)
			continue
		case c.old == nil && !slices.ContainsFunc(p.removed, func(old *channel) bool { return p.corrects(c, old) }):
			r.Added = append(r.Added, c.file.Name)
		default:
			r.Changed = append(r.Changed, c.file.Name)
		}
		differing = append(differing, c)
	}
	for _, old := range p.removed {
		if !slices.ContainsFunc(p.channels, func(c *plannedChannel) bool { return p.corrects(c, old) }) {
			r.Removed = append(r.Removed, old.Name)
		}
	}
	stranded, err := assessment.stranded(ctx, differing)
	if err != nil {
		return nil, r, err
	}
	risks := p.risks()
	for _, s := range stranded {
		if !slices.ContainsFunc(risks, func(h hazard) bool { return h.queue == s.queue && h.point == s.point }) {
			r.Warnings = append(r.Warnings, s.String())
		}
	}
	r.Renamed, r.Risks, r.Plan = p.renames(), textsOf(risks), e.previewID(p).String()
	return p, r, e.confirm(p, o)
}

func (e *Engine) reload(ctx context.Context, o ReloadOptions) (*plan, Reload, error) {
	files, r, err := e.readFiles()
	if err != nil {
		return nil, r, err
	}
	if e.running != nil && e.running.Err() != nil {
		return nil, r, refuse(ErrUnavailable, "the server is stopping")
	}
	ctx, cancel := context.WithTimeout(repository.AsWork(ctx), time.Minute)
	defer cancel()
	p, r, err := e.switchTo(ctx, files, o)
	if err != nil {
		return nil, r, err
	}
	r.Risks = textsOf(slices.DeleteFunc(slices.Clone(p.hazards), func(h hazard) bool { return !h.present || !slices.Contains(p.confirmed, h.key) }))
	for _, risk := range r.Risks {
		e.options.Log.Warn("a risk was confirmed: "+risk, "event", "reload.confirmed")
	}
	for _, warning := range r.Warnings {
		e.warnStranded(warning)
	}
	for _, c := range e.loaded().channels {
		if edit := c.unconfirmed.Load(); edit != nil {
			r.Warnings = append(r.Warnings, "the channel "+c.Name+" stays stopped, since "+edit.reason())
		}
	}
	r.Warnings = append(r.Warnings, e.replaceAll(p)...)
	return p, r, nil
}

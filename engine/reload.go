package engine

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// maxCauses is how many mistakes or risks a refusal names.
const maxCauses = 20

// ReloadOptions say how to reload.
type ReloadOptions struct {
	// DryRun only says what would happen. It opens no device.
	DryRun bool
	// Force confirms the risks: those that Plan's preview listed, or any if there is no Plan.
	Force bool
	// Plan is from a preview, or empty. The reload is refused if it would do anything else.
	Plan string
	// AllNodes asks the other nodes to reload their own files, once this node has succeeded.
	AllNodes bool

	// request is set if another node has asked for the reload.
	request *plan.Request
}

func (o ReloadOptions) confirmation() plan.Confirmation {
	return plan.Confirmation{Force: o.Force, Plan: o.Plan, AllNodes: o.AllNodes}
}

// A Reload is what reading the channel files again has changed, or would change.
type Reload struct {
	plan.Summary
	// Findings are the mistakes in the files. With any, nothing has changed, and there is an error too.
	Findings config.Findings
	// OtherNodes is how many nodes were asked to reload.
	OtherNodes int
}

// Reload is [Engine.ReloadWith] for this node, with nothing confirmed.
func (e *Engine) Reload(ctx context.Context) (Reload, error) {
	return e.ReloadWith(ctx, ReloadOptions{})
}

// ReloadWith reads this node's channel files again, and replaces the channels
// that differ. It returns when their old versions have drained. Once the change
// has begun, the end of ctx does not stop it.
//
// After an error nothing has changed, unless the error says that the other nodes
// could not be asked. With [errs.ErrConflict], the result is a new preview.
func (e *Engine) ReloadWith(ctx context.Context, o ReloadOptions) (Reload, error) {
	r := reloader{engine: e, options: o, log: e.options.Log}
	if o.DryRun {
		err := r.preview(ctx)
		return r.result, err
	}
	e.reloadMu.Lock()
	defer e.reloadMu.Unlock()
	if err := r.reload(ctx); err != nil {
		r.recordRefusal(err)
		return r.result, err
	}
	r.recordSuccess()
	if !o.AllNodes {
		return r.result, nil
	}
	err := r.askOtherNodes(ctx)
	return r.result, err
}

// reloadWhenAsked serves the requests of other nodes.
func (e *Engine) reloadWhenAsked(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.reloadAsked:
		}
		var request plan.Request
		err := e.database.Retry(ctx, func() error { return cluster.ReadReloadRequest(ctx, e.db, &request) })
		if err == nil {
			_, _ = e.ReloadWith(ctx, ReloadOptions{request: &request}) // it logs the result
		}
	}
}

// A reloader carries out one reload or preview.
type reloader struct {
	engine  *Engine
	options ReloadOptions
	log     *slog.Logger

	files []*config.Channel
	// plan is the latest one. It is made again whenever what it was made from may have changed.
	plan   *plan.Plan
	result Reload
}

func (r *reloader) preview(ctx context.Context) error {
	if err := r.readFiles(); err != nil {
		return err
	}
	return r.makePlan(ctx)
}

func (r *reloader) readFiles() error {
	load := r.engine.options.Load
	if load == nil {
		return errs.New(errs.ErrInvalid, "this server's channels are built in, and have no files to read again")
	}
	r.files, r.result.Findings = load()
	if r.result.Findings != nil {
		return errs.New(errs.ErrFailed, "nothing has changed, since the channel files have mistakes; the first is %s", r.result.Findings[0])
	}
	return nil
}

// makePlan makes a plan, finds its risks, and accepts those that are confirmed.
func (r *reloader) makePlan(ctx context.Context) (err error) {
	e := r.engine
	r.result = Reload{}
	r.plan, err = plan.New(ctx, e.db, e.options.Node, e.Snapshot().ForPlan(), r.files)
	if err != nil {
		return err
	}
	if err := r.plan.Assess(ctx, r.options.AllNodes); err != nil {
		return err
	}
	r.result.Summary, err = r.plan.Summarize(ctx)
	if err != nil {
		return err
	}
	if request := r.options.request; request != nil {
		return r.plan.CheckRequest(*request)
	}
	return r.plan.Check(r.options.confirmation())
}

// reload is called with reloadMu held.
func (r *reloader) reload(ctx context.Context) error {
	e := r.engine
	if err := r.readFiles(); err != nil {
		return err
	}
	if e.running != nil && e.running.Err() != nil {
		return errs.New(errs.ErrUnavailable, "the server is stopping")
	}
	ctx, cancel := context.WithTimeout(repository.AsWork(ctx), time.Minute)
	defer cancel()
	before := e.Snapshot()
	if err := r.switchChannels(ctx); err != nil {
		return err
	}

	result := &r.result
	result.Risks = r.plan.ConfirmedRisks()
	for _, risk := range result.Risks {
		r.log.Warn("a risk was confirmed: "+risk, "event", "reload.confirmed")
	}
	for _, warning := range result.Warnings {
		r.log.Warn(warning, "event", "messages.stranded")
	}
	for _, c := range e.Snapshot().Channels {
		if edit := c.Unconfirmed(); edit != nil {
			result.Warnings = append(result.Warnings, "the channel "+c.Name+" stays stopped, since "+edit.Reason())
		}
	}
	result.Warnings = append(result.Warnings, r.replaceAll(before, e.Snapshot())...)
	return nil
}

// recordRefusal logs a refusal, and tells the lease manager to publish it to the other nodes.
func (r *reloader) recordRefusal(err error) {
	cause := err.Error()
	if findings := r.result.Findings; findings != nil {
		cause = findings[:min(len(findings), maxCauses)].String()
	}
	r.log.Error("the reload was refused, and the channels run as before", "event", "reload.refused", "cause", cause)
	r.engine.refusedReload.Store(&cluster.RefusedReload{At: time.Now(), Cause: record.ValidText(cause)})
	wake.Signal(r.engine.heartbeatNow)
}

func (r *reloader) recordSuccess() {
	done := r.result
	r.log.Info("the channel files have been reloaded", "event", "reload.done",
		"added", len(done.Added), "changed", len(done.Changed), "removed", len(done.Removed), "unchanged", len(done.Unchanged))
	r.engine.refusedReload.Store(nil)
	wake.Signal(r.engine.heartbeatNow)
}

func (r *reloader) askOtherNodes(ctx context.Context) (err error) {
	request, _ := json.Marshal(r.plan.Request(r.options.confirmation())) // strings and booleans always encode
	r.result.OtherNodes, err = cluster.RequestReload(ctx, r.engine.db, request)
	if err != nil {
		return errs.New(errs.ErrUnavailable, "this node has reloaded, but could not ask the others: %s", repository.Cause(err))
	}
	return nil
}

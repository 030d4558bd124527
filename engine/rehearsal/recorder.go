package rehearsal

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A recorder replaces the external systems during one message's rehearsal. Devices get it from their call's
// context.
type recorder struct {
	reply   func(device string, call int, s devices.Sending) devices.StandIn
	secrets *redact.Redactor
	// extraAttempt is the next call's [Sent.ExtraAttempt].
	extraAttempt bool

	mu      sync.Mutex
	calls   map[string]int
	sent    []Sent
	fetched []stage.Successor
	opaque  []string
}

type recorderKey struct{}

func recorderFrom(ctx context.Context) *recorder { return ctx.Value(recorderKey{}).(*recorder) }

// send records what a device would send, and returns the simulated reply.
func (r *recorder) send(device string, s devices.Sending) devices.StandIn {
	masked := devices.Sending{Target: r.secrets.String(s.Target), Headers: maps.Clone(s.Headers), Body: r.secrets.Bytes(s.Body), Charset: s.Charset}
	for name, value := range s.Headers {
		masked.Headers[name] = r.secrets.String(value)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, Sent{Device: device, ExtraAttempt: r.extraAttempt, Sending: masked})
	r.calls[device]++
	if r.reply == nil {
		return devices.StandIn{}
	}
	return r.reply(device, r.calls[device], masked)
}

// storeFetched implements [stage.Stage.Store].
func storeFetched(ctx context.Context, to, _ string, _ *devices.Message, messages []*devices.Message) []devices.Verdict {
	r := recorderFrom(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range messages {
		r.fetched = append(r.fetched, stage.Successor{To: to, Message: m})
	}
	return make([]devices.Verdict, len(messages))
}

// opaque replaces the named device, which cannot be rehearsed. It passes, and fetches nothing.
type opaque string

func (o opaque) Process(ctx context.Context, m *devices.Message) devices.Result {
	r := recorderFrom(ctx)
	if !slices.Contains(r.opaque, string(o)) {
		r.opaque = append(r.opaque, string(o))
	}
	m.Log(slog.LevelInfo, "the device cannot be rehearsed, and is taken to pass")
	return devices.Pass()
}

func (o opaque) Expand(ctx context.Context, m *devices.Message, _ devices.Emit) devices.Result {
	return o.Process(ctx, m)
}

func (opaque) Fetches() {}

// noReceipts keeps no receipt.
type noReceipts struct{}

func (noReceipts) Keep(context.Context, string, []devices.Receipt) error { return nil }
func (noReceipts) Dropped(context.Context, []string) ([]string, error)   { return nil, nil }
func (noReceipts) Finish(context.Context, string, []string) error        { return nil }

func (noReceipts) Find(_ context.Context, _ string, sourceIDs []string) ([]devices.Receipt, error) {
	receipts := make([]devices.Receipt, len(sourceIDs))
	for i, id := range sourceIDs {
		receipts[i].SourceID = id
	}
	return receipts, nil
}

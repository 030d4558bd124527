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

// A run is the outside of one message's rehearsal. Devices reach it through their call's context.
type run struct {
	reply   func(device string, try int, s devices.Sending) devices.StandIn
	secrets *redact.Redactor
	// extraTry is the next call's [Sent.ExtraTry].
	extraTry bool

	mu      sync.Mutex
	tries   map[string]int
	sent    []Sent
	fetched []stage.Successor
	opaque  []string
}

type runKey struct{}

func runOf(ctx context.Context) *run { return ctx.Value(runKey{}).(*run) }

// send notes what a device would send, and returns its stand-in.
func (r *run) send(device string, s devices.Sending) devices.StandIn {
	masked := devices.Sending{Target: r.secrets.String(s.Target), Headers: maps.Clone(s.Headers), Body: r.secrets.Bytes(s.Body)}
	for name, value := range s.Headers {
		masked.Headers[name] = r.secrets.String(value)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, Sent{device, r.extraTry, masked})
	if r.tries[device]++; r.reply == nil {
		return devices.StandIn{}
	}
	return r.reply(device, r.tries[device], masked)
}

// storeFetched implements [stage.Stage.Store].
func storeFetched(ctx context.Context, to, _ string, _ *devices.Message, messages []*devices.Message) []devices.Verdict {
	r := runOf(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range messages {
		r.fetched = append(r.fetched, stage.Successor{To: to, Message: m})
	}
	return make([]devices.Verdict, len(messages))
}

// opaque takes the place of the named device, which cannot be rehearsed. It passes, and fetches nothing.
type opaque string

func (o opaque) Process(ctx context.Context, m *devices.Message) devices.Result {
	if r := runOf(ctx); !slices.Contains(r.opaque, string(o)) {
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

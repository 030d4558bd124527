package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// A RefusedReload is a node's last reload, which has left it running what it had before.
type RefusedReload struct {
	Node string
	At   time.Time
	// Cause is empty under [WithoutContent].
	Cause string
}

// refusedReloads reads from the event log which of the nodes have neither
// reloaded nor started since they refused a reload. They are sorted by name.
func (e *Engine) refusedReloads(ctx context.Context, nodes []repository.Node) (refused []RefusedReload, err error) {
	for i, n := range nodes {
		if i > 0 && nodes[i-1].Name == n.Name {
			continue
		}
		r, err := e.refusedReload(ctx, n.Name)
		if err != nil {
			return nil, err
		}
		if r != nil {
			refused = append(refused, *r)
		}
	}
	return refused, nil
}

func (e *Engine) refusedReload(ctx context.Context, node string) (*RefusedReload, error) {
	newest := func(kind string, since time.Time) ([]repository.Event, error) {
		page, err := e.Events(ctx, EventListing{EventFilter: repository.EventFilter{Node: node, Kind: kind, Since: since}, Limit: 1})
		return page.Events, err
	}
	refusals, err := newest("reload.refused", time.Time{})
	if len(refusals) == 0 {
		return nil, err
	}
	last := refusals[0]
	for _, kind := range []string{"reload.done", "node.started"} {
		if later, err := newest(kind, last.At); err != nil || len(later) > 0 {
			return nil, err
		}
	}
	return &RefusedReload{node, last.At, last.Attributes["cause"]}, nil
}

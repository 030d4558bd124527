package inspect

import (
	"context"

	"github.com/sluice-engine/sluice/engine/plan"
)

// StrandedQuickly is [Inspector.Stranded] for a page that refreshes itself: see [plan.Plan.StrandedQuickly].
func (in *Inspector) StrandedQuickly(ctx context.Context) ([]plan.Stranded, error) {
	p, err := plan.Unchanged(ctx, in.db, in.options.Node, in.snapshot().ForPlan())
	if err != nil {
		return nil, err
	}
	return p.StrandedQuickly(ctx)
}

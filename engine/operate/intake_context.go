package operate

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

// IntakeContext returns the context for a request that brings messages. Every statement of that request uses
// the working connections, including the check of its token and its audit entry. A flood of messages therefore
// cannot use up the console pool.
func IntakeContext(ctx context.Context) context.Context { return repository.AsWork(ctx) }

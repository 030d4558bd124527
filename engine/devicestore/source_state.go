package devicestore

import (
	"context"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

// sourceState implements [devices.State] for a channel's source.
type sourceState struct {
	*Store
	queue record.QueueID
}

func (s sourceState) Load(ctx context.Context) (value string, err error) {
	err = s.database.Retry(ctx, func() (err error) {
		value, err = devicestate.SourceState(ctx, s.db, s.queue)
		return err
	})
	return value, err
}

func (s sourceState) Save(ctx context.Context, value string) error {
	return s.database.Retry(ctx, func() error { return devicestate.SaveSourceState(ctx, s.db, s.queue, value) })
}

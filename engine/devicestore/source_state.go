package devicestore

import (
	"context"
	"errors"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

// sourceState implements [devices.State] for a channel's source.
type sourceState struct {
	*Store
	queue record.QueueID
	epoch func() int64
}

func (s sourceState) Load(ctx context.Context) (value string, err error) {
	err = s.database.Retry(ctx, func() (err error) {
		value, err = devicestate.SourceState(ctx, s.db, s.queue)
		return err
	})
	return value, err
}

func (s sourceState) CompareAndSet(ctx context.Context, old, value string) error {
	lease := repository.Lease{Queue: s.queue, Epoch: s.epoch()}
	isSet := false
	err := s.database.Retry(ctx, func() (err error) {
		isSet, err = devicestate.SetSourceState(ctx, s.db, lease, old, value)
		return err
	})
	if errors.Is(err, repository.ErrNotOwner) || (err == nil && !isSet) {
		return devices.ErrStateChanged
	}
	return err
}

package queue

import (
	"context"

	"github.com/sluice-engine/sluice/engine/record"
)

// grantable returns a message that has an operator's wish and is in no lane, or 0.
// While there is one no lane starts anything, so it stays out of them until the wish is granted.
func (d *dispatcher) grantable() int64 {
	for _, id := range d.control.Wishes {
		if e := d.window.entries[id]; e == nil || !e.running {
			return id
		}
	}
	return 0
}

func (d *dispatcher) grant(ctx context.Context, id int64) error {
	revision, err := d.DB.Grant(ctx, d.lease, id, record.WithoutQuotes)
	if err == nil {
		d.update(func() { d.announced = max(d.announced, revision) })
		d.line.free()
		d.Server.free()
	}
	return err
}

package queue

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

// verdicts are one lane's part of a commit.
type verdicts struct {
	settlements []*repository.Settlement
	size        int
	// revision and err are the commit's.
	revision int64
	err      error
}

func (v *verdicts) add(s *repository.Settlement) {
	v.settlements = append(v.settlements, s)
	v.size += int(s.Weight())
}

// settle returns true once the verdicts are durable. It outlasts an outage,
// and gives up only when the lease is lost or ctx ends.
func (d *dispatcher) settle(ctx context.Context, v *verdicts) bool {
	for failures := 1; len(v.settlements) > 0; failures++ {
		if d.settler.do(v, v.size); v.err == nil {
			break
		}
		if !d.failed(ctx, v.err, failures) {
			return false
		}
	}
	return true
}

func (d *dispatcher) commit(ctx context.Context, all []*verdicts) {
	var settlements []*repository.Settlement
	for _, v := range all {
		settlements = append(settlements, v.settlements...)
	}
	revision, err := d.DB.Settle(ctx, d.lease, settlements)
	if err == nil {
		d.Trouble(nil)
	}
	for _, v := range all {
		v.revision, v.err = revision, err
	}
}

package plan

import (
	"context"
	"slices"
)

// A Summary is what a plan changes, for an operator.
type Summary struct {
	// These are names of channels. A renamed channel is among the changed.
	Added, Changed, Removed, Unchanged []string
	// Renamed has an entry "old to new" for each renamed channel and device.
	Renamed []string
	// Risks say which waiting messages would be stranded or overtaken, which messages would skip or repeat
	// a device, and which pauses, holds and remembered ids would be dropped. They need a confirmation.
	Risks []string
	// Warnings name other messages that are left without their queue or device.
	Warnings []string
	// Plan identifies all of this, for [Confirmation.Plan].
	Plan string
}

// Summarize describes a plan that has been assessed.
func (p *Plan) Summarize(ctx context.Context) (Summary, error) {
	risks := p.Risks()
	s := Summary{Renamed: p.renames(), Risks: Descriptions(risks), Plan: p.previewID().String()}
	var differing []*Channel
	for _, c := range p.Channels {
		if c.Unchanged {
			s.Unchanged = append(s.Unchanged, c.File.Name)
			continue
		}
		differing = append(differing, c)
		corrects := slices.ContainsFunc(p.Removed, func(old *Loaded) bool { return p.corrects(c, old) })
		if c.old == nil && !corrects {
			s.Added = append(s.Added, c.File.Name)
		} else {
			s.Changed = append(s.Changed, c.File.Name)
		}
	}
	for _, old := range p.Removed {
		corrected := slices.ContainsFunc(p.Channels, func(c *Channel) bool { return p.corrects(c, old) })
		if !corrected {
			s.Removed = append(s.Removed, old.Name)
		}
	}
	stranded, err := assessment{p}.stranded(ctx, differing)
	if err != nil {
		return Summary{}, err
	}
	for _, group := range stranded {
		isRisk := slices.ContainsFunc(risks, func(h Hazard) bool { return h.queue == group.queue && h.point == group.point })
		if !isRisk {
			s.Warnings = append(s.Warnings, group.String())
		}
	}
	return s, nil
}

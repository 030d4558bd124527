package stage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// branch makes one successor for each queue that a matching route leads to.
func (s *Stage) branch(ctx context.Context, attempt *Attempt, b *config.Branch) (successors []Successor, result devices.Result) {
	var targets []string
	for _, route := range b.Routes {
		if route.When != nil {
			matches, err := route.When.Test(ctx, attempt.Message)
			if err != nil {
				return nil, devices.Fail(fmt.Errorf("the route to %s: %w", route.To, err))
			}
			if !matches {
				continue
			}
		}
		if !slices.Contains(targets, route.To) {
			targets = append(targets, route.To)
		}
		if b.Match == config.MatchFirst {
			break
		}
	}
	switch {
	case targets == nil && b.Otherwise == config.OtherwiseContinue:
		return nil, devices.Pass()
	case targets == nil && b.Otherwise == config.OtherwiseFiltered:
		return nil, devices.Filter("no route fits")
	case targets == nil:
		return nil, failPermanently("no route fits")
	case attempt.Hops >= s.MaxHops:
		const format = "the message has come through %d branches, which is the hop limit; look for a loop that leads to %s"
		return nil, failPermanently(format, attempt.Hops, targets[0])
	}
	for n, to := range targets {
		successors = append(successors, attempt.successor(to, n))
		successors[n].Hops++
	}
	failure, ok := s.setLoopFanOut(attempt, successors)
	if !ok {
		return nil, failure
	}
	return successors, passWithReason("handed over to " + strings.Join(targets, ", "))
}

package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// Branch is the settings of the branch device. A message that takes a route
// ends there as processed, and a copy of it starts in the route's queue.
type Branch struct {
	Routes    []Route `yaml:"routes" required:"true" doc:"Where a message can go."`
	Match     string  `yaml:"match" enum:"all,first" doc:"Whether a message takes every route that fits, or the first."`
	Otherwise string  `yaml:"otherwise" enum:"errored,filtered,continue" doc:"What happens to a message that matches no route. A device other than a queue can follow a branch only with continue, and with a when on every route."`
}

// The values of [Branch.Match] and [Branch.Otherwise].
const (
	MatchAll   = "all"
	MatchFirst = "first"

	OtherwiseErrored  = "errored"
	OtherwiseFiltered = "filtered"
	OtherwiseContinue = "continue"
)

// A Route is a condition, and the queue that matching messages go to.
type Route struct {
	When devices.Expression `yaml:"when" doc:"The condition. Without one the route always fits."`
	To   string             `yaml:"to" required:"true" doc:"The target, as channel/queue. It must not be synchronous. Cycles are allowed, up to the server's --max-hops."`
}

// DefaultBranch returns the settings of a branch that sets none.
func DefaultBranch() Branch { return Branch{Match: MatchAll, Otherwise: OtherwiseErrored} }

// Describe implements [devices.Describer].
func (b *Branch) Describe() string {
	var targets []string
	for _, route := range b.Routes {
		if !slices.Contains(targets, route.To) {
			targets = append(targets, route.To)
		}
	}
	if b.Match == MatchFirst {
		return "to " + strings.Join(targets, " or ")
	}
	return "to " + strings.Join(targets, ", ")
}

// Validate implements [devices.Validator].
func (b *Branch) Validate() []devices.Problem {
	i := b.catchAll()
	return require(b.Match != MatchFirst || i < 0 || i == len(b.Routes)-1,
		"can never be taken, since match is first and the route before it has no when; put that one last", "routes", strconv.Itoa(i+1))
}

// catchAll returns the index of the first route without a condition, or -1. It
// skips routes without a target, because those could not be decoded.
func (b *Branch) catchAll() int {
	return slices.IndexFunc(b.Routes, func(r Route) bool { return r.When == nil && r.To != "" })
}

// Target returns the two names in To.
func (r Route) Target() (channel, queue string) {
	channel, queue, _ = strings.Cut(r.To, "/")
	return channel, queue
}

// Validate implements [devices.Validator].
func (r Route) Validate() []devices.Problem {
	channel, queue := r.Target()
	return require(checkName(channel, "-_") == nil && checkName(queue, "-_") == nil,
		"write the names of a channel and of its queue, as in orders/store", "to")
}

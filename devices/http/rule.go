package http

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/onreply"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// A Rule says what a reply means.
type Rule struct {
	Status []string           `yaml:"status" single:"true" doc:"A code such as 409, or a class such as 5xx. Without it the rule is for 2xx."`
	When   devices.Expression `yaml:"when" jq:"reply" doc:"A condition on the reply. If it fails, later rules are skipped: a 2xx errors the message, and any other status has its usual outcome."`
	Then   string             `yaml:"then" required:"true" enum:"pass,filter,retry,wait,error" doc:"What happens to the message. retry errors it after 3 tries, or those of the retry setting. wait retries without limit, as in an outage. Both obey Retry-After."`
	Reason devices.Template   `yaml:"reason" jq:"reply" doc:"The reason to record. Its placeholders read the reply. If it fails or is empty, the status and the start of the reply are recorded."`
	Value  devices.Expression `yaml:"value" jq:"reply" doc:"With pass, what to keep in place of the reply: a default, or a part of it."`
}

var statusPattern = regexp.MustCompile(`^[2-5](\d\d|(?i:xx))$`)

// Validate implements [devices.Validator].
func (r Rule) Validate() []devices.Problem {
	problems := slices.Concat(
		onreply.Problems(r.Status, r.When, r.Then, r.Reason, r.Value),
		devices.Require(r.Status != nil || !query.Reads(r.When, "$status"),
			"without status this rule sees only 2xx replies: add the codes that it is for, such as status: [2xx, 4xx]", "when"),
	)
	for i, status := range r.Status {
		problems = append(problems, devices.Require(statusPattern.MatchString(status),
			"write a code from 200 to 599, a class such as 5xx, or a list such as [404, 410]", "status", strconv.Itoa(i))...)
	}
	return problems
}

// appliesTo reports whether the rule is for replies with this status.
func (r Rule) appliesTo(status int) bool {
	if r.Status == nil {
		return status/100 == 2
	}
	code := strconv.Itoa(status)
	return slices.ContainsFunc(r.Status, func(s string) bool { return s == code || strings.EqualFold(s, code[:1]+"xx") })
}

// rulesFor returns the indexes of the rules that a reply with this status can
// reach, in order.
func (c SendConfig) rulesFor(status int) (indexes []int) {
	for i, rule := range c.OnReply {
		if !rule.appliesTo(status) {
			continue
		}
		indexes = append(indexes, i)
		if rule.When == nil {
			break
		}
	}
	return indexes
}

// ruleProblems finds the rules that conflict with other rules or settings.
func (c SendConfig) ruleProblems() (problems []devices.Problem) {
	reached := make([]bool, len(c.OnReply))
	for status := 200; status < 600; status++ {
		for _, i := range c.rulesFor(status) {
			reached[i] = true
		}
	}
	wellFormed := true
	for i, rule := range c.OnReply {
		index := strconv.Itoa(i)
		if rule.Validate() != nil {
			wellFormed = false
		}
		problems = slices.Concat(problems,
			devices.Require(reached[i] || !wellFormed, "this rule is never used, since the rules above take all of its replies: move it up", "on_reply", index),
			devices.Require(rule.Value == nil || c.target() != "", "the value has nowhere to go: set into", "on_reply", index, "value"),
		)
	}
	return problems
}

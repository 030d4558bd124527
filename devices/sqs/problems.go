package sqs

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// problems collects the mistakes in a device's settings.
type problems []devices.Problem

func (p *problems) add(key, format string, args ...any) {
	*p = append(*p, devices.Problem{Key: []string{key}, Text: fmt.Sprintf(format, args...)})
}

// checkSeconds adds a problem unless d is from low to high and is whole
// seconds, which is SQS's only unit.
func (p *problems) checkSeconds(key string, d, low, high time.Duration) {
	if d < low || d > high || d%time.Second != 0 {
		p.add(key, "%s must be whole seconds from %ds to %ds", key, seconds(low), seconds(high))
	}
}

func seconds(d time.Duration) int32 { return int32(d / time.Second) }

func (t Target) problems() problems {
	var p problems
	switch {
	case strings.HasPrefix(t.Queue, "arn:"):
		p.add("queue", "queue is an ARN; give the queue's name or URL")
	case strings.Contains(t.Queue, "/") && (t.url() == nil || !queueNamePattern.MatchString(t.name())):
		p.add("queue", "queue is not a queue's URL; write it like https://sqs.eu-west-1.amazonaws.com/123456789012/orders")
	case !queueNamePattern.MatchString(t.name()):
		p.add("queue", "a queue's name is 1 to 80 letters, digits, hyphens and underscores, and may end in .fifo")
	}
	p.checkEndpoint("endpoint", t.Endpoint)
	inURL := t.urlRegion()
	switch {
	case t.Region == "":
	case !regionPattern.MatchString(t.Region):
		p.add("region", "region must be a name such as eu-west-1")
	case inURL != "" && inURL != t.Region:
		p.add("region", "region is %s, but the queue's URL is in %s; leave region out", t.Region, inURL)
	}
	return append(p, t.roleProblems()...)
}

func (p *problems) checkEndpoint(key, endpoint string) {
	if endpoint != "" && parseHTTP(endpoint) == nil {
		p.add(key, "%s must be an http or https URL with no user or query, such as http://127.0.0.1:9324", key)
	}
}

func (a Access) roleProblems() problems {
	var p problems
	switch {
	case a.RoleARN == "" && a.ExternalID != "":
		p.add("external_id", "external_id is for assuming a role; add role_arn, or remove it")
	case a.RoleARN == "" && a.RoleSessionName != "":
		p.add("role_session_name", "role_session_name is for assuming a role; add role_arn, or remove it")
	case a.RoleARN != "" && !rolePattern.MatchString(a.RoleARN):
		p.add("role_arn", "role_arn must be a role's ARN, such as arn:aws:iam::123456789012:role/orders")
	}
	if a.ExternalID != "" && !externalIDPattern.MatchString(string(a.ExternalID)) {
		p.add("external_id", "external_id is at least 2 letters, digits and characters of _+=,.@:/-")
	}
	if a.RoleSessionName != "" && !sessionNamePattern.MatchString(a.RoleSessionName) {
		p.add("role_session_name", "role_session_name is 2 to 64 letters, digits and characters of _+=,.@-")
	}
	return p
}

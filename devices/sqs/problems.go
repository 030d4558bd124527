package sqs

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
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
	p = append(p, awsconfig.EndpointProblems("endpoint", t.Endpoint)...)
	regionProblems := awsconfig.RegionProblems("region", t.Region)
	p = append(p, regionProblems...)
	inURL := t.urlRegion()
	if regionProblems == nil && t.Region != "" && inURL != "" && inURL != t.Region {
		p.add("region", "region is %s, but the queue's URL is in %s; leave region out", t.Region, inURL)
	}
	return append(p, awsconfig.IdentityProblems(t.Identity)...)
}

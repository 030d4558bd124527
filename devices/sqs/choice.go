package sqs

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

var (
	namePartPattern = regexp.MustCompile(`^[\w.-]*$`)
	// A URL's host is whole once a slash follows it.
	wholeHostPattern = regexp.MustCompile(`^[^/]*://[^/]+/`)
)

// Choice holds the settings of a device whose queue may differ for each
// message. Embed it in place of [Target], start Validate with its problems,
// and reach the queues through [newPool].
type Choice struct {
	Queue devices.Template `yaml:"queue" required:"true" doc:"The queue's name or URL. Placeholders choose a queue for each message, and cannot change the host."`
	Access
}

// literals returns the text around the placeholders. A queue that did not load is empty.
func (c Choice) literals() []string {
	if c.Queue == nil {
		return []string{""}
	}
	return c.Queue.Literals()
}

// fixed reports whether all messages have the same queue.
func (c Choice) fixed() bool { return len(c.literals()) == 1 }

// sample returns the queue with a letter for each placeholder. Its host is that of every queue.
func (c Choice) sample() Target {
	return Target{Queue: strings.Join(c.literals(), "x"), Access: c.Access}
}

// name returns the queue's name for Describe, with an ellipsis for each placeholder.
func (c Choice) name() string {
	text := strings.Join(c.literals(), "…")
	return text[strings.LastIndexByte(text, '/')+1:]
}

// fifo reports whether every queue that can be chosen is a FIFO queue.
func (c Choice) fifo() bool { return c.sample().fifo() }

// standard reports whether no queue that can be chosen is a FIFO queue.
func (c Choice) standard() bool {
	// The last placeholder could give the start of the suffix.
	literals, suffix := c.literals(), ".fifo"
	return !c.fifo() && (c.fixed() || !strings.HasSuffix(suffix, literals[len(literals)-1]))
}

func (c Choice) problems() problems {
	if t := c.sample(); !c.fixed() && strings.Contains(t.Queue, "/") && !wholeHostPattern.MatchString(c.literals()[0]) {
		p := Target{Queue: "x", Access: c.Access}.problems()
		p.add("queue", "a placeholder cannot stand in the scheme or the host; write them out, as in https://sqs.eu-west-1.amazonaws.com/123456789012/{{ .queue }}")
		return p
	}
	return c.sample().problems()
}

// render returns the queue that m chooses.
func (c Choice) render(ctx context.Context, m *devices.Message) (Target, error) {
	// A template that is one placeholder may give a whole URL.
	whole, escape := c.literals(), devices.Escape(escapeInQueue)
	if len(whole) == 2 && whole[0] == "" && whole[1] == "" {
		escape = nil
	}
	text, err := c.Queue.Render(ctx, m, escape)
	if err != nil {
		return Target{}, fmt.Errorf("queue: %w", err)
	}
	t := Target{Queue: text, Access: c.Access}
	switch {
	case !queueNamePattern.MatchString(t.name()):
		err = fmt.Errorf("queue: %.100q names no queue; a name is 1 to 80 letters, digits, hyphens and underscores, and may end in .fifo", text)
	case escape == nil && t.url() != nil && !t.onNamedHost():
		err = fmt.Errorf("queue: %.100q is not on the host of the device's endpoint or region; set one of them, since a message cannot choose a host", text)
	}
	return t, devices.Permanent(err)
}

func escapeInQueue(_, value string) (string, error) {
	if !namePartPattern.MatchString(value) {
		return "", fmt.Errorf("%.100q cannot be part of a queue's name, which has letters, digits, hyphens and underscores", value)
	}
	return value, nil
}

// onNamedHost reports whether the queue's URL is at the endpoint, or is a public one in the region.
func (t Target) onNamedHost() bool {
	u, endpoint := t.url(), parseHTTP(t.Endpoint)
	return endpoint != nil && strings.EqualFold(u.Host, endpoint.Host) ||
		t.Region != "" && t.Region == t.urlRegion() && isPublicAWS(u.Hostname())
}

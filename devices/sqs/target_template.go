package sqs

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
)

var (
	namePartPattern = regexp.MustCompile(`^[\w.-]*$`)
	// A URL's host is complete once a slash follows it.
	wholeHostPattern = regexp.MustCompile(`^[^/]*://[^/]+/`)
)

// TargetTemplate holds the settings of a device whose queue may differ for each
// message. A config struct embeds it in place of [Target], and the device gets
// its clients from a [clientPool].
type TargetTemplate struct {
	Queue devices.Template `yaml:"queue" required:"true" placeholder:"name-or-url" doc:"The queue's name or URL. Placeholders choose a queue for each message, and cannot change the host. An invalid name errors the message, and up to 1,000 queue URLs are cached."`
	Access
}

// literals returns the text around the placeholders. It is empty if the
// template failed to load.
func (c TargetTemplate) literals() []string {
	if c.Queue == nil {
		return []string{""}
	}
	return c.Queue.Literals()
}

// isFixed reports whether all messages have the same queue.
func (c TargetTemplate) isFixed() bool { return len(c.literals()) == 1 }

// sample returns an example target, with "x" for each placeholder. Every real
// target has the same host.
func (c TargetTemplate) sample() Target {
	return Target{Queue: strings.Join(c.literals(), "x"), Access: c.Access}
}

// name returns the queue's name for Describe, with an ellipsis for each placeholder.
func (c TargetTemplate) name() string {
	text := strings.Join(c.literals(), "…")
	return text[strings.LastIndexByte(text, '/')+1:]
}

// alwaysFIFO reports whether the template can give only FIFO queues.
func (c TargetTemplate) alwaysFIFO() bool { return c.sample().fifo() }

// neverFIFO reports whether the template can give only neverFIFO queues.
func (c TargetTemplate) neverFIFO() bool {
	// The last placeholder could supply the start of ".fifo".
	literals := c.literals()
	suffix := ".fifo"
	return !c.alwaysFIFO() && (c.isFixed() || !strings.HasSuffix(suffix, literals[len(literals)-1]))
}

func (c TargetTemplate) problems() problems {
	hasPath := strings.Contains(c.sample().Queue, "/")
	if !c.isFixed() && hasPath && !wholeHostPattern.MatchString(c.literals()[0]) {
		p := Target{Queue: "x", Access: c.Access}.problems()
		p.add("queue", "a placeholder cannot be used in the scheme or the host; write them out, as in https://sqs.eu-west-1.amazonaws.com/123456789012/{{ .queue }}")
		return p
	}
	return c.sample().problems()
}

// render returns the queue for m.
func (c TargetTemplate) render(ctx context.Context, m *devices.Message) (Target, error) {
	// A template that is one placeholder may give a whole URL.
	whole := c.literals()
	escape := devices.Escape(escapeInQueue)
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
		err = fmt.Errorf("queue: %.100q is not a queue's name; a name is 1 to 80 letters, digits, hyphens and underscores, and may end in .fifo", text)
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

// onNamedHost reports whether the queue's URL is on the configured endpoint, or
// on AWS's public host for the configured region.
func (t Target) onNamedHost() bool {
	u := t.url()
	endpoint := awsconfig.ParseURL(t.Endpoint)
	if endpoint != nil && strings.EqualFold(u.Host, endpoint.Host) {
		return true
	}
	return t.Region != "" && t.Region == t.urlRegion() && isPublicAWS(u.Hostname())
}

package devices

import (
	"context"
	"errors"
	"fmt"
)

// A Sending is what a device would send to the outside.
type Sending struct {
	// Target is where it would go, such as "POST https://erp/orders/1", an SQS
	// queue, a file's path or an SQL statement.
	Target string
	// Headers are its headers, attributes or parameters. It is nil for a device that can have none.
	Headers map[string]string
	Body    []byte
}

// A StandIn is the answer that stands in for the outside. The zero value is plain success.
type StandIn struct {
	// Status is an HTTP status, for a device that speaks HTTP.
	Status  int
	Body    []byte
	Headers map[string]string
	// Outage, if set, is why the outside cannot be reached.
	Outage string
	// Refusal, if set, is why the outside turns the message down.
	Refusal string
}

// Err reads the answer for a partner that does not speak HTTP. It is nil for success,
// and [Permanent] for a refusal. A status from 500 up is an outage, and one from 300 a refusal.
func (s StandIn) Err() error {
	switch {
	case s.Outage != "":
		return errors.New(s.Outage)
	case s.Refusal != "":
		return Permanent(errors.New(s.Refusal))
	case s.Status >= 500:
		return fmt.Errorf("the stand-in answered %d", s.Status)
	case s.Status >= 300:
		return Permanent(fmt.Errorf("the stand-in answered %d", s.Status))
	}
	return nil
}

// Outside takes the place of a device's partner in a rehearsal. ctx is that of the device's call.
type Outside func(ctx context.Context, s Sending) StandIn

// A Rehearser is the config of a destination or expander that can be tried
// with no outside effect, as in `sluice test` and `sluice replay`.
type Rehearser interface {
	// Rehearse is called in place of [Kind.Open], and returns the same sort of
	// device. That device hands outside what it would send, and judges the
	// answer as it would its partner's. It touches no network, database or file.
	Rehearse(env Env, outside Outside) (any, error)
}

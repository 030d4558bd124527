package devices

import (
	"context"
	"errors"
	"fmt"
)

// A Sending is what a device would have sent to its partner, in a rehearsal.
type Sending struct {
	// Target is where it would go, such as "POST https://erp/orders/1", an SQS
	// queue, a file's path or an SQL statement.
	Target string
	// Headers are the headers, attributes or parameters. It is nil for a device
	// that never has any.
	Headers map[string]string
	Body    []byte
	// Charset is that of Body, if neither the body nor a header shows it.
	Charset string
}

// A StandIn is a simulated answer of the partner, in a rehearsal. The zero
// value means success.
type StandIn struct {
	// Status is an HTTP status, for a device that speaks HTTP.
	Status  int
	Body    []byte
	Headers map[string]string
	// Outage, if set, is the reason why the partner cannot be reached.
	Outage string
	// Refusal, if set, is the reason why the partner refuses the message.
	Refusal string
}

// Err converts the answer for a device that does not use HTTP. It returns nil
// for success, and a [Permanent] error for a refusal. A status of 500 or more
// is an outage, and one from 300 to 499 is a refusal.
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

// Outside is a mock function that a device calls instead of its partner in a
// rehearsal. ctx is the context of the device's call.
type Outside func(ctx context.Context, s Sending) StandIn

// A Rehearser is the config struct of a destination or expander that can run
// with no outside effect, as in `sluice test` and `sluice replay`.
type Rehearser interface {
	// Rehearse is called instead of [Kind.Open], and returns the same sort of
	// device. That device passes what it would send to outside, and treats the
	// answer as it would treat its partner's. It must not use the network, a
	// database or files.
	Rehearse(env Env, outside Outside) (any, error)
}

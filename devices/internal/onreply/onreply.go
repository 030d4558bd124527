// Package onreply has what the setting on_reply means in every device that has it.
package onreply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// The choices of then, besides error.
const (
	Pass   = "pass"
	Filter = "filter"
	Retry  = "retry"
	Wait   = "wait"
)

// Problems checks the settings of one rule, apart from what its statuses are.
func Problems(status []string, when devices.Expression, then string, reason devices.Template, value devices.Expression) []devices.Problem {
	return slices.Concat(
		devices.Require(status != nil || when != nil, "a rule needs status, when or both"),
		devices.Require(status == nil || len(status) > 0, "an empty list matches no reply: give a code, or remove status", "status"),
		devices.Require(reason == nil || then != Pass, "a message that passes has no reason: remove this", "reason"),
		devices.Require(value == nil || then == Pass, "only a message that passes keeps a value: remove this, or write then: pass", "value"),
	)
}

// Context returns the context for the work on a reply that has been received. The device's own
// time-out does not apply to that work, because a time-out there would make the engine send the message again.
func Context(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
}

// Result returns the result of a rule that does not pass the message.
func Result(then, reason string) devices.Result {
	switch then {
	case Filter:
		return devices.Filter(reason)
	case Retry:
		return devices.Fail(devices.Transient(errors.New(reason)))
	case Wait:
		return devices.Cancel(errors.New(reason))
	}
	return devices.Fail(devices.Permanent(errors.New(reason)))
}

// Error names the setting of a rule that has failed.
func Error(index int, key string, err error) error {
	return fmt.Errorf("%s in rule %d of on_reply failed: %w", key, index+1, err)
}

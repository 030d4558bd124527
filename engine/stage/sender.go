package stage

import (
	"context"
	"errors"

	"github.com/sluice-engine/sluice/devices"
)

type nodeWorkKey struct{}

// WithSender marks ctx as that of a sender who waits for an answer. nodeWork ends when the node interrupts its devices.
// If ctx ends before that, the sender has given up.
func WithSender(ctx, nodeWork context.Context) context.Context {
	return context.WithValue(ctx, nodeWorkKey{}, nodeWork)
}

// senderGaveUp reports whether ctx, which has ended, was ended by its sender and not by the node.
func senderGaveUp(ctx context.Context) bool {
	nodeWork, hasSender := ctx.Value(nodeWorkKey{}).(context.Context)
	return hasSender && nodeWork.Err() == nil
}

// abandoned is the result of a call that ended because its sender gave up.
func abandoned(d *Device) devices.Result {
	if d.Sends {
		return devices.Cancel(errors.New("the partner did not answer before the sender gave up"))
	}
	return devices.Cancel(errors.New("the device did not finish before the sender gave up"))
}

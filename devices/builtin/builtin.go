// Package builtin lists the kinds of device that come with Sluice.
package builtin

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/codec"
	"github.com/sluice-engine/sluice/devices/convert"
	"github.com/sluice-engine/sluice/devices/delay"
	"github.com/sluice-engine/sluice/devices/file"
	"github.com/sluice-engine/sluice/devices/filter"
	"github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/devices/log"
	"github.com/sluice-engine/sluice/devices/mail"
	"github.com/sluice-engine/sluice/devices/mllp"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/devices/remote"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/devices/timer"
	"github.com/sluice-engine/sluice/devices/transform"
)

// Kinds returns the built-in kinds, in a slice that the caller owns. The queue
// and the branch are not included, because they are part of the engine.
func Kinds() []devices.Kind {
	return []devices.Kind{
		sqs.ListenKind(),
		sqs.ReceiveKind(),
		timer.Kind(),
		file.ReadKind(),
		http.ListenKind(),
		mllp.ListenKind(),
		postgres.PollKind(),
		http.PollKind(),
		filter.Kind(),
		transform.Kind(),
		script.Kind(),
		delay.Kind(),
		split.Kind(),
		convert.Kind(),
		codec.Kind(),
		log.Kind(),
		http.SendKind(),
		mllp.SendKind(),
		mail.SendKind(),
		remote.Kind(),
		file.WriteKind(),
		postgres.Kind(),
		sqs.SendKind(),
		sqs.DeleteKind(),
	}
}
